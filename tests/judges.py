"""An OpenAI-compatible server on loopback, whose answers a test chooses."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


def verdict(value):
    return json.dumps({"analysis": "Because.", "verdict": value})


@contextmanager
def judge(answer):
    """`answer` takes the material, and gives a text or a status. Yields the address and the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            material = json.loads(body["messages"][-1]["content"])
            requests.append({"path": self.path, "key": self.headers["Authorization"], "material": material, **body})
            text = answer(material)
            self.send_response(text if isinstance(text, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant", "content": text}}]}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
