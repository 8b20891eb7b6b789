"""OpenAI-compatible servers on loopback: a scripted one, and a real one with a small model."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bothways import bases

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HANG, DROP = object(), object()


def tool_call(name, arguments, index=0, call_id="call_0"):
    """The deltas of one call, with its arguments in two pieces."""
    first = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": arguments[:3]}}
    return [{"tool_calls": [first]}, {"tool_calls": [{"index": index, "function": {"arguments": arguments[3:]}}]}]


class Scripted(ThreadingHTTPServer):
    """Plays one round a request, and the last one from then on.

    A round is an HTTP status, or a list of: text, a delta, raw bytes, an event to wait for, HANG or DROP.
    """

    def __init__(self, *rounds):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.rounds, self.bodies, self.headers = rounds, [], []
        self.hanging, self.hung_up = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._begin(200 if self.path == "/v1/models" else 404, "application/json")
        self.wfile.write(json.dumps({"object": "list", "data": [{"id": "first"}, {"id": "second"}]}).encode())

    def do_POST(self):
        server = self.server
        server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        steps = server.rounds[min(len(server.bodies), len(server.rounds)) - 1]
        if isinstance(steps, int):
            self._begin(steps, "application/json")
            self.wfile.write(json.dumps({"error": {"message": f"no, {self.headers['Authorization']}"}}).encode())
            return
        self._begin(200, "text/event-stream", length=10**6 if DROP in steps else None)
        with suppress(ConnectionError):
            for step in [{"role": "assistant", "content": ""}, *steps, b"[DONE]"]:
                if step is HANG:
                    server.hanging.set()
                    with suppress(ConnectionError):
                        self.rfile.read(1)
                    server.hung_up.set()
                if step in (HANG, DROP):
                    return
                if isinstance(step, threading.Event):
                    step.wait()
                    continue
                if not isinstance(step, bytes):
                    delta = {"content": step} if isinstance(step, str) else step
                    step = json.dumps({"choices": [{"index": 0, "delta": delta}]}).encode()
                self.wfile.write(b"data: " + step + b"\n\n")

    def _begin(self, status, kind, length=None):
        self.server.headers.append(self.headers)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if length:
            self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, *_):
        pass


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(command, port):
    """A process, once it accepts connections on `port`."""
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            while True:
                assert process.poll() is None, "the server did not start"
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()


@contextmanager
def real_server():
    """The address of `transformers serve` with a small model. It needs `transformers[serving]`."""
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "float32", "--log-level", "error"]
    folder = bases.Base(SMALL_MODEL, (*bases.transformer(SMALL_MODEL).files, "tokenizer_config.json")).folder()
    with listening([sys.executable, "-m", "transformers.cli.transformers", "serve", folder, *options], port):
        yield f"http://127.0.0.1:{port}/v1"
