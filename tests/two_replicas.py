"""A local Ray cluster with two replicas of the scripted model, one of which is killed."""

import json
import logging
import os
import signal
import socket
import time
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

import httpx2
import pytest
import ray
from ray import serve
from scripted_call import ScriptedModel
from test_server import PATIENT, START, answer, dial, until
from websockets.exceptions import ConnectionClosed, InvalidStatus

from bothways.server import cluster
from bothways.server.app import create_app

KEY = {"Authorization": "Bearer secret"}


@contextmanager
def scripted():
    """Its voice is named after its process."""
    model = ScriptedModel()
    model.voices = {str(os.getpid()): None}
    yield create_app(model, key="secret", calls=1, limits=PATIENT)


def call(stack, url):
    """The connection, and its replica's process or else the code of its refusal."""
    connection = stack.enter_context(dial(url, additional_headers=KEY))
    try:
        connection.send(json.dumps(START))
    except ConnectionClosed:
        assert connection.close_code == 1013
    event = json.loads(connection.recv(60))
    return connection, event["error"]["code"] if "error" in event else int(event["session"]["audio"]["output"]["voice"])


def check(stack, url):
    (first, doomed), (second, survivor) = call(stack, url), call(stack, url)
    assert doomed != survivor and [answer(first, 500), answer(second, 900)] == [" 500 hertz", " 900 hertz"]
    assert call(stack, url)[1] == "server_busy"
    assert "<title>bothways" in httpx2.get(url).text and httpx2.get(f"{url}/v1/settings").status_code == 403
    for options in ({}, {"additional_headers": KEY, "origin": "https://elsewhere.example"}):
        with pytest.raises(InvalidStatus, match="403"), dial(url, **options):
            pass

    os.kill(doomed, signal.SIGKILL)
    with pytest.raises(ConnectionClosed):
        until(first, "never")
    assert answer(second, 700) == " 700 hertz"
    while (third := call(stack, url))[1] == "server_busy":
        time.sleep(1)
    assert third[1] not in (doomed, survivor) and answer(third[0], 300) == " 300 hertz"


if __name__ == "__main__":
    assert os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0", "run this in `private_environment`"
    with pytest.raises(ValueError, match="api_key"):
        cluster.Arguments(api_key="secret")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:
        quiet = {"include_dashboard": False, "logging_level": logging.ERROR, "log_to_driver": False}
        folder = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        ray.init("local", num_cpus=2, num_gpus=0, object_store_memory=1 << 27, _temp_dir=folder, **quiet)
        stack.callback(ray.shutdown)
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(cluster.application(scripted, cluster.Arguments(replicas=2, cpus=1, calls=1)))
        check(stack, f"http://127.0.0.1:{port}")
    print("replaced")
