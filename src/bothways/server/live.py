"""One Live session: client events in, server events out. It knows no socket, and runs on the engine's thread."""

import base64
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import ValidationError
from pydantic_core import from_json

from bothways.audio import Resampler, as_int16
from bothways.clock import BLOCK_S, VOICE_RATE
from bothways.engine.call import Call, Event
from bothways.model import Model
from bothways.server import protocol
from bothways.tools.backend import Backend
from bothways.tools.tool import Tool, parse_tools

Reply = dict[str, Any]
LONGEST_TEXT = 100_000
"""Characters in any message but audio and the opening one."""


def event(kind: str, **fields: Any) -> Reply:
    return {"type": kind, "event_id": f"event_{uuid.uuid4().hex[:20]}", **fields}


def error(code: str, message: str, cause: object = None, kind: str = "invalid_request_error") -> Reply:
    details = {"type": kind, "code": code, "message": message[:500]}
    return event("error", error=details | ({"client_event_id": cause} if isinstance(cause, str) else {}))


class Session:
    def __init__(self, model: Model, tools: Sequence[Tool] | None, backend: Backend | None = None) -> None:
        self._model, self._tools, self._backend = model, tools, backend
        self.call: Call | None = None
        self.closed = False
        self.received = 0
        """Messages that started the session or carried audio."""
        self._config = protocol.Config()
        self._described: Reply = {}
        self._muted = False
        self._odd_byte = b""
        self._delegation = ""
        self._shown: Reply = {}

    def receive(self, message: str | bytes) -> Iterator[Reply]:
        """Whatever is wrong with a message, the answer is an error event and the session goes on."""
        cause = None
        try:
            raw = from_json(message, allow_inf_nan=False)
            cause = raw.get("event_id") if isinstance(raw, dict) else None
            parsed = protocol.CLIENT_EVENTS.validate_python(raw)
            if isinstance(parsed, protocol.Append):
                yield from self._audio(base64.b64decode(parsed.audio, validate=True))
                self.received += 1
                return
            if len(message) > LONGEST_TEXT and not isinstance(parsed, protocol.Start):
                raise ValueError(f"the message is longer than {LONGEST_TEXT} characters")
            for reply in self._start(parsed.session, raw) if isinstance(parsed, protocol.Start) else self._do(parsed):
                yield reply | ({"client_event_id": cause} if isinstance(cause, str) else {})
        except ValidationError as problem:
            first = problem.errors()[0]
            yield error("invalid_event", f"{'.'.join(map(str, first['loc'][1:])) or 'type'}: {first['msg']}", cause)
        except ValueError as problem:
            yield error("invalid_value", str(problem), cause)

    def silence(self) -> Iterator[Reply]:
        """A block with no sound, for when the client sends none."""
        return self._audio(bytes(2 * round(BLOCK_S * self._config.audio.format.rate)))

    def close(self, reason: str) -> Reply:
        self.closed = True
        seconds = round(self.call.blocks * BLOCK_S) if self.call else 0
        return event("session.closed", reason=reason, session=self._described, usage={"seconds": seconds})

    def _started(self) -> Call:
        if not self.call:
            raise ValueError("send session.start first")
        return self.call

    def _start(self, config: protocol.Config, raw: dict[str, Any]) -> Iterator[Reply]:
        if self.call:
            raise ValueError("the session has already started")
        rate, remote = config.audio.format.rate, bool(config.tools)
        call = self._model.call(
            parse_tools(config.tools) if remote else self._tools,
            instructions=config.instructions or "",
            rate=rate,
            eagerness=config.speech_eagerness,
            backend=self._backend,
            remote_tools=remote,
            seed=uuid.uuid4().int % 2**32,
        )
        for message in config.input:
            if message.role in ("user", "assistant"):
                call.recall(message.role, message.text)
            else:
                call.instruct(message.text)
        self.call, self._config, self._resampler = call, config, Resampler(VOICE_RATE, rate)
        resolved = {"id": f"sess_{uuid.uuid4().hex[:20]}", "status": "active", "expires_at": int(time.time()) + 86400}
        audio = (raw["session"].get("audio") or {}) | config.audio.model_dump()
        self._described = {"model": "bothways"} | raw["session"] | resolved | {"audio": audio}
        self.received += 1
        yield event("session.started", session=self._described)

    def _do(self, parsed: protocol.Text | protocol.Item | protocol.Bare) -> Iterator[Reply]:
        if parsed.type == "session.close":
            yield self.close("close_requested")
            return
        call = self._started()
        now = round(1000 * call.blocks * BLOCK_S)
        if isinstance(parsed, protocol.Text):
            ways = {"instructions": call.instruct, "thinking": call.inform, "commentary": call.prompt}
            ways[parsed.type.split(".")[1]](parsed.content)
            yield event(parsed.type + "ed", start_ms=now, end_ms=now)
        elif isinstance(parsed, protocol.Item):
            if isinstance(item := parsed.item, protocol.CallOutput):
                output: Any = item.output
                with suppress(ValueError):
                    output = from_json(item.output, allow_inf_nan=False)
                call.resolve(item.call_id, output)
            else:
                (call.type if item.role == "user" else call.inform)(item.text)
        elif parsed.type == "response.create":
            # Results reach the model as they come, so there is nothing left to do; but clients wait for this pair.
            yield from self._response([])
        else:
            self._muted = parsed.type == "session.input_audio.mute"
            yield event(parsed.type + "d")

    def _audio(self, data: bytes) -> Iterator[Reply]:
        call, data = self._started(), self._odd_byte + data
        samples, self._odd_byte = np.frombuffer(data, "<i2", len(data) // 2), data[len(data) // 2 * 2 :]
        blocks = call.blocks
        for piece in call.stream(np.zeros_like(samples) if self._muted else samples):
            if isinstance(piece, dict):
                yield from self._translate(piece)
            else:
                pcm = as_int16(self._resampler.push(piece)).tobytes()
                yield {"type": "session.output_audio.delta", "delta": base64.b64encode(pcm).decode()}
        if self._config.bothways_events and call.blocks != blocks:
            state = {"hearing": call.hearing, "home": call.home.state() if call.home else None}
            if state != self._shown:
                self._shown = state
                yield event("bothways.state", **state)

    def _translate(self, happened: Event) -> Iterator[Reply]:
        if self._config.bothways_events:
            yield event("bothways.event", event=happened)
        if happened["type"] in ("heard", "said"):
            span = {"start": happened["t"], "end": happened["t"] + BLOCK_S} | happened
            side = "input" if happened["type"] == "heard" else "output"
            times = {f"{edge}_ms": round(1000 * span[edge]) for edge in ("start", "end")}
            yield event(f"session.{side}_transcript.delta", delta=" " + happened["text"], **times)
        elif happened["type"] == "call" and self._config.tools:
            self._delegation = f"delegation_{happened['id']}"
            delegation = {"id": self._delegation, "type": "delegation", "target": "responses"}
            yield event("session.delegation.created", offset_ms=round(1000 * happened["t"]), delegation=delegation)
            item = {"type": "function_call", "id": f"fc_{happened['id']}", "status": "completed"}
            details = {
                "call_id": happened["id"],
                "name": happened["name"],
                "arguments": json.dumps(happened["arguments"]),
            }
            yield from self._response([item | details])

    def _response(self, items: list[Reply]) -> Iterator[Reply]:
        response = {"id": f"resp_{uuid.uuid4().hex[:20]}", "model": "bothways", "output": []}
        usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
        for inner in (
            {"type": "response.created", "response": response | {"status": "in_progress"}},
            *({"type": "response.output_item.done", "output_index": 0, "item": item} for item in items),
            {"type": "response.completed", "response": response | {"status": "completed", "usage": usage}},
        ):
            yield event("response.event", delegation_id=self._delegation or None, event=inner)
