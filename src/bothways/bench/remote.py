"""Any server that speaks the Live protocol, called in real time and heard as a client with no buffer would play it."""

import base64
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from pydantic_core import to_json
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from bothways.audio import as_float, as_int16
from bothways.bench.agents import Agent, Setup, on_offer
from bothways.clock import VOICE_RATE, Audio
from bothways.engine.call import Event
from bothways.tools.tool import Tool

START_WITHIN_S, CLOSE_WITHIN_S = 30, 10
_STEP_S = 0.02
_TRANSCRIPTS = {"session.input_transcript.delta": "heard", "session.output_transcript.delta": "said"}


def socket_url(url: str) -> str:
    """From a server's address, its `/v1` base or the socket's own."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https", "ws", "wss") or not parts.hostname or parts.username or parts.query:
        raise ValueError("--url must be like http://127.0.0.1:8000/v1, with no query, and any key in --api-key")
    base = parts.path.rstrip("/").removesuffix("/live/sessions") or "/v1"
    return f"{parts.scheme.replace('http', 'ws')}://{parts.netloc}{base}/live/sessions"


class Remote(Agent):
    block = round(_STEP_S * VOICE_RATE)
    real_time = True

    def __init__(self, url: str, key: str | None, model: str, backend: str) -> None:
        self.url, self.key, self.model, self.backend = socket_url(url), key, model, backend
        self.name = urlsplit(url).netloc

    def open(self, setup: Setup) -> "RemoteLine":
        return RemoteLine(self, setup)


def _session(remote: Remote, setup: Setup, tools: Sequence[Tool]) -> dict[str, Any]:
    parts = {"user": "input_text", "assistant": "output_text"}
    offered = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools
    ]
    return {
        "model": remote.model,
        "audio": {"format": {"type": "audio/pcm", "rate": VOICE_RATE}},
        "input": [{"role": role, "content": [{"type": parts[role], "text": text}]} for role, text in setup.history],
        "delegation": {"type": "responses", "responses": {"model": remote.backend, "tools": offered}},
    } | ({"instructions": setup.instructions} if setup.instructions else {})


class RemoteLine:
    def __init__(self, remote: Remote, setup: Setup) -> None:
        tools = on_offer(setup.tools)
        self._url, self._tools = remote.url, {tool.name: tool for tool in tools}
        self._sound, self._steps, self._owes_response = bytearray(), 0, False
        headers = {"Authorization": f"Bearer {remote.key}"} if remote.key else {}
        with self._named(), ExitStack() as stack:
            self._socket = stack.enter_context(connect(self._url, additional_headers=headers, compression=None))
            self._send("session.start", session=_session(remote, setup, tools))
            self._await("session.started", START_WITHIN_S)
            self._stack = stack.pop_all()
        self._began = time.monotonic()

    def stream(self, audio: Audio, /) -> Iterator[Audio | Event]:
        """Waits until a microphone would have finished this block."""
        self._steps += 1
        with self._named():
            while message := self._receive(self._began + self._steps * _STEP_S):
                yield from self._handle(message)
            self._send("session.input_audio.append", audio=base64.b64encode(as_int16(audio).tobytes()).decode())
        count = min(len(audio), len(self._sound) // 2)
        sound = as_float(np.frombuffer(self._sound[: 2 * count], "<i2"))
        del self._sound[: 2 * count]
        yield np.pad(sound, (0, len(audio) - count))

    def close(self) -> list[Event]:
        with self._stack, suppress(WebSocketException, OSError, ValueError):
            self._send("session.close")
            self._await("session.closed", CLOSE_WITHIN_S)
        return []

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except (WebSocketException, OSError, ValueError) as error:
            raise ValueError(f"{self._url}: {' '.join(str(error).split())[:300]}") from error
        except (KeyError, TypeError) as error:
            raise ValueError(f"{self._url}: the server sent an event that is not of the Live protocol") from error

    def _send(self, kind: str, **fields: Any) -> None:
        self._socket.send(json.dumps({"type": kind, **fields}))

    def _receive(self, deadline: float) -> dict[str, Any] | None:
        try:
            message: dict[str, Any] = json.loads(self._socket.recv(max(0, deadline - time.monotonic())))
        except TimeoutError:
            return None
        if message["type"] == "error":
            raise ValueError(f"the server reported an error: {message['error']['message']}")
        return message

    def _await(self, kind: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and (message := self._receive(deadline)):
            if message["type"] == kind:
                return
        raise ValueError(f"no {kind} within {seconds} s")

    def _handle(self, message: dict[str, Any]) -> Iterator[Event]:
        t = round(self._steps * _STEP_S, 3)
        if message["type"] == "session.output_audio.delta":
            self._sound += base64.b64decode(message["delta"])
        elif message["type"] in _TRANSCRIPTS:
            yield {"t": t, "type": _TRANSCRIPTS[message["type"]], "text": str(message["delta"]).strip()}
        elif message["type"] == "response.event":
            inner = message["event"]
            if inner["type"] == "response.output_item.done" and inner["item"]["type"] == "function_call":
                yield from self._call(t, inner["item"])
            elif inner["type"] == "response.completed" and self._owes_response:
                self._owes_response = False
                self._send("response.create")

    def _call(self, t: float, item: dict[str, Any]) -> Iterator[Event]:
        """A call that is malformed or fails is the agent's mistake, and is reported back to it."""
        arguments, ok = {"unreadable": item["arguments"]}, True
        with suppress(ValueError):
            arguments = json.loads(item["arguments"])
        yield {"t": t, "type": "call", "id": item["call_id"], "name": item["name"], "arguments": arguments}
        try:
            output = self._tools[item["name"]].run(arguments)
        except Exception as error:
            output, ok = {"error": str(error)}, False
        text = to_json(output, fallback=str).decode()
        self._send(
            "response.item.create", item={"type": "function_call_output", "call_id": item["call_id"], "output": text}
        )
        self._owes_response = True
        yield {"t": t, "type": "result", "id": item["call_id"], "ok": ok, "output": json.loads(text)}
