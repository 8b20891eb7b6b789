"""The server on real sockets, on loopback."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import numpy as np
import pytest
from conftest import of_type, quiet
from scripted_call import WEATHER, Client, ScriptedModel, encoded, samples, tone
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.uri import parse_uri

from bothways.server import guard, host
from bothways.server.app import create_app
from bothways.server.live import Live
from bothways.server.service import Limits

LIVE, REALTIME = "/v1/live/sessions", "/v1/realtime"
PATIENT = Limits(backlog_s=100, patience_s=100)
START = {"type": "session.start", "session": {}}


@contextmanager
def serving(model=None, limits=PATIENT, **options):
    app, listener = create_app(model or ScriptedModel(), limits=limits, **options), host.listen("127.0.0.1", 0)
    url, server = f"http://127.0.0.1:{listener.getsockname()[1]}", host.server(app)
    (thread := threading.Thread(target=server.run, args=[[listener]])).start()
    try:
        yield url, app.state.engine
    finally:
        server.should_exit = True
        thread.join()


def dial(url, path=LIVE, **options):
    return connect(url.replace("http", "ws") + path, max_queue=None, **options)


def until(connection, kind):
    """The events up to the first of that type."""
    events = [json.loads(connection.recv(60))]
    while events[-1]["type"] != kind:
        events.append(json.loads(connection.recv(60)))
    return events


def appended(sound):
    return {"type": "session.input_audio.append", "audio": encoded(sound)}


@contextmanager
def started(url, **options):
    with dial(url, **options) as connection:
        connection.send(json.dumps(START))
        until(connection, "session.started")
        yield connection


def answer(connection, hertz):
    connection.send(json.dumps(appended(np.concatenate([tone(0.32, hertz), quiet(0.32)]))))
    return until(connection, "session.input_transcript.delta")[-1]["delta"]


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Bare:
    """A client that reads its handshake and nothing more, so it answers no ping."""

    def __init__(self, url):
        self._protocol = ClientProtocol(uri := parse_uri(url.replace("http", "ws") + LIVE))
        self.socket = socket.create_connection((uri.host, uri.port), 60)
        self._protocol.send_request(self._protocol.connect())
        self.socket.sendall(b"".join(self._protocol.data_to_send()))
        while not self._protocol.events_received():
            self._protocol.receive_data(self.socket.recv(1))
        self.send(START)
        self.socket.recv(1)  # It has been admitted.

    def send(self, event):
        self._protocol.send_text(json.dumps(event).encode())
        self.socket.sendall(b"".join(self._protocol.data_to_send()))


def test_callers_get_their_own_answers_and_the_next_is_told_that_it_is_busy():
    with serving(calls=4) as (url, engine):
        for _ in range(2):
            with ExitStack() as stack:
                callers = [stack.enter_context(started(url)) for _ in range(4)]
                for path in (LIVE, REALTIME):
                    with dial(url, path) as late:
                        assert json.loads(late.recv(60))["error"]["code"] == "server_busy"
                        with pytest.raises(ConnectionClosed, match="1013"):
                            late.recv(60)
                assert [answer(caller, 300 + 100 * n) for n, caller in enumerate(callers)] == [
                    f" {hertz} hertz" for hertz in (300, 400, 500, 600)
                ]
                assert (httpx2.get(f"{url}/ready").text, httpx2.get(f"{url}/health").status_code) == ("busy", 200)
            eventually(lambda: not engine.calls)
        assert httpx2.get(f"{url}/ready").status_code == 200
        metrics = httpx2.get(f"{url}/metrics").text
        assert 'bothways_calls_refused_total{reason="busy"} 4.0' in metrics and "bothways_capacity 4.0" in metrics


def test_callers_share_a_run_of_the_network_on_one_thread():
    batches, threads = [], set()

    def slowly(calls):
        batches.append(len(calls))
        threads.add(threading.current_thread())
        time.sleep(0.2)

    with serving(ScriptedModel(on_block=slowly), calls=3) as (url, _), started(url), started(url), started(url):
        eventually(lambda: 3 in batches)
    assert len(threads) == 1


def test_one_callers_failure_is_theirs_alone():
    def fail_the_first(calls):
        if model.calls[0] in calls and len(model.calls) > 1:
            raise RuntimeError

    model = ScriptedModel(on_block=fail_the_first)
    with serving(model) as (url, _), started(url) as unlucky, started(url) as other:
        assert until(unlucky, "error")[-1]["error"]["code"] == "server_error"
        assert answer(other, 500) == " 500 hertz"


def test_hang_ups_in_mid_reply_free_their_slots_and_spare_a_neighbour():
    model, random = ScriptedModel(reply_blocks=10_000), np.random.default_rng(0)
    greeting = {"type": "session.commentary.append", "content": "Greet the user."}
    with serving(model, calls=2) as (url, engine), started(url) as neighbour:
        neighbour.send(json.dumps(greeting))
        for number in range(100):
            with started(url) as caller:
                for event in (greeting, appended(quiet(0.16))):
                    caller.send(json.dumps(event))
                until(caller, "session.output_transcript.delta")
                time.sleep(random.uniform(0, 0.02))
                if number % 2:
                    caller.socket.shutdown(socket.SHUT_RDWR)
            eventually(lambda: engine.calls == 1)
        neighbour.send('{"type": "session.close"}')
        deltas = of_type(until(neighbour, "session.closed"), "session.output_audio.delta")
    sound = samples(event["delta"] for event in deltas)
    sound = sound[np.flatnonzero(sound)[0] - 1 :]
    np.testing.assert_allclose(sound, tone(len(sound) / 24_000), atol=1e-4)
    assert len(model.calls) == 101 and all(call.closed for call in model.calls)
    eventually(lambda: "engine" not in [thread.name for thread in threading.enumerate()])


@pytest.mark.parametrize("keeps_sending", [False, True], ids=["dead", "never reads"])
def test_a_peer_that_reads_nothing_loses_its_slot(keeps_sending, monkeypatch):
    monkeypatch.setattr(host, "UNREAD_S", 1)
    with serving(limits=Limits(patience_s=0.5)) as (url, engine), (deaf := Bare(url)).socket:

        def is_dropped():
            with suppress(OSError):
                if keeps_sending:
                    deaf.send(appended(quiet(0.01)))
            return not engine.calls

        eventually(is_dropped)
        ended = 'bothways_calls_ended_total{protocol="live",reason="connection_lost"} 1.0'
        eventually(lambda: ended in httpx2.get(f"{url}/metrics").text)


def test_a_flood_of_unread_answers_is_not_kept(monkeypatch):
    monkeypatch.setattr(host, "UNREAD_S", 1000)
    with serving(limits=Limits(patience_s=1)) as (url, engine), (deaf := Bare(url)).socket:
        deaf.send({"type": "session.update", "session": {"model": "x" * 500_000}})
        with suppress(OSError):
            while engine.calls:
                deaf.send({"type": "session.update", "session": {}})
                time.sleep(0.005)
        eventually(lambda: not engine.calls)


def test_bad_frames_hurt_only_their_sender():
    with serving() as (url, _), started(url) as rude, started(url) as other:
        for frame, code in [("", "invalid_json"), (b"\xff", "invalid_json"), (" " * (5 << 20), "message_too_large")]:
            rude.send(frame)
            assert until(rude, "error")[-1]["error"]["code"] == code
        assert answer(rude, 300) == " 300 hertz"
        with pytest.raises(ConnectionClosed):
            rude.send(" " * (17 << 20))
            until(rude, "error")
        assert answer(other, 500) == " 500 hertz"


def test_a_new_caller_in_a_used_slot_gets_what_a_first_caller_does(model, say):
    def call(sound, **session):
        client = Client(Live, model)
        client.send("session.start", session=session | {"bothways_events": True})
        client.append(np.concatenate([sound, quiet(1)]))
        client.wait(0.5)
        return [event.get("event") or event.get("delta") or event.get("home") for event in client.events]

    def has(kind, parts):
        return any(isinstance(part, dict) and part.get("type") == kind for part in parts)

    # Tools run on the wall clock, so the calls that are compared make none. The home's state is among their events.
    question = say("What is your name?")
    first = call(question)
    assert has("call", call(say("Turn on the kitchen lights.")))
    call(question, instructions="You are Ada.")
    assert call(question) == first and has("said", first)


def test_the_model_takes_a_clients_tools_in_mid_call(model):
    client = Client(Live, model)
    client.send("session.start", session={})
    client.send("session.update", session={"delegation": {"responses": {"tools": [WEATHER]}}})
    client.send("response.item.create", item={"role": "user", "content": "What's the weather in Paris?"})
    client.wait(1)
    (item,) = [event["event"]["item"] for event in client.of("response.event") if "item" in event["event"]]
    output = {"type": "function_call_output", "call_id": item["call_id"], "output": "14"}
    assert not client.send("response.item.create", item=output) and not client.of("error")


def test_sigterm_turns_new_callers_away_and_lets_the_others_finish():
    program = (
        "from scripted_call import ScriptedModel; from bothways.server import app, host, service;"
        "made = app.create_app(ScriptedModel(), limits=service.Limits(patience_s=100));"
        "host.serve(made, '127.0.0.1', 0, lambda url: print(url, flush=True), 600)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=Path(__file__).parent, stdout=subprocess.PIPE
    ) as process:
        try:
            url = process.stdout.readline().decode().strip()
            with started(url) as caller:
                process.terminate()
                assert until(caller, "info")[-1]["code"] == "draining"
                assert httpx2.get(f"{url}/ready").status_code == 503
                with dial(url) as late:
                    assert json.loads(late.recv(60))["error"]["code"] == "server_draining"
                assert answer(caller, 500) == " 500 hertz"
            assert process.wait(60) == -signal.SIGTERM
        finally:
            process.kill()


def test_calls_that_outlast_the_drain_are_closed_cleanly():
    with ExitStack() as stack:
        with serving() as (url, _):
            caller = stack.enter_context(started(url))
        assert until(caller, "session.closed")[-1]["reason"] == "expired"
        with pytest.raises(ConnectionClosed, match="1012"):
            caller.recv(60)


def test_it_can_be_mounted_in_another_application():
    outer = Starlette(routes=[Mount("/voice", create_app(ScriptedModel(), key="k"))])
    with TestClient(outer, headers={"authorization": "Bearer k"}) as client:
        assert client.get("/voice/v1/settings").json()["voices"] == ["first", "second"]
        assert "<html" in client.get("/voice/").text
        with client.websocket_connect(f"/voice{REALTIME}") as connection:
            assert connection.receive_json()["type"] == "session.created"


def test_other_sites_and_names_are_refused():
    with serving() as (url, _):
        for path in (LIVE, REALTIME):
            with pytest.raises(InvalidStatus, match="403"), dial(url, path, origin="http://other.example"):
                pass
        for path in ("/", "/metrics", "/v1/settings"):
            assert httpx2.get(url + path, headers={"host": "other.example"}).status_code == 403


def test_a_key_guards_calls_and_metrics():
    with serving(key="k") as (url, _):
        codes = [httpx2.get(url + path).status_code for path in ("/", "/health", "/ready", "/metrics", "/v1/settings")]
        assert codes == [200, 200, 200, 403, 403]
        with pytest.raises(InvalidStatus, match="403"), dial(url):
            pass
        with dial(url, REALTIME, subprotocols=["realtime", "openai-insecure-api-key.k"]) as connection:
            assert connection.subprotocol == "realtime" and until(connection, "session.created")


@pytest.mark.parametrize(
    ("headers", "key", "allowed"),
    [
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, None, True),
        ({"host": "[::1]:8000"}, None, True),
        ({"host": "localhost:8000", "origin": "http://localhost:9000"}, None, False),
        ({"host": "localhost:8000", "origin": "null"}, None, False),
        ({"host": "localhost:8000", "origin": "https://app.example"}, None, True),
        ({"host": "other.example:8000", "origin": "http://other.example:8000"}, None, False),
        ({"host": "[bad"}, None, False),
        ({"host": "localhost:8000"}, "k", False),
        ({"authorization": "Bearer wrong"}, "k", False),
        ({"authorization": "Bearer k"}, "k", True),
        ({"authorization": "Bearer k", "host": "voice.example", "origin": "https://voice.example"}, "k", True),
        ({"authorization": "Bearer k", "host": "voice.example", "origin": "https://other.example"}, "k", False),
        ({"sec-websocket-protocol": "live, openai-insecure-api-key.k"}, "k", True),
    ],
)
def test_who_may_talk(headers, key, allowed):
    assert guard.may_talk(headers, key, [guard.origin("https://App.example:443/")]) == allowed


def test_another_machine_needs_a_key_whatever_host_it_names():
    assert not guard.may_talk({"host": "localhost"}, None, peer="192.0.2.1")
    with pytest.raises(ValueError, match="one site"):
        guard.origin("*")


def test_a_hung_engine_fails_the_health_check(monkeypatch):
    released = threading.Event()
    with serving(ScriptedModel(on_block=lambda _: released.wait(60) and None)) as (url, engine), started(url):
        assert httpx2.get(f"{url}/health").status_code == 200
        monkeypatch.setattr("bothways.server.engine.STUCK_S", 0.2)
        eventually(lambda: httpx2.get(f"{url}/health").status_code == 503)
        released.set()
        eventually(lambda: not engine.is_stuck)
