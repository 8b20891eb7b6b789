"""One caller, whatever the protocol. It knows no socket: requests are posted to it, and the engine gives it turns."""

import json
import logging
import time
import traceback
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from bothways.batching import hurry
from bothways.clock import EAR_RATE, Audio
from bothways.engine.call import Call, Event
from bothways.server.formats import Decoder, Encoder, Format
from bothways.server.line import Action, Line
from bothways.server.protocol import Message, Ours, Refusal, Reply, Say, ToolChoice, Tools, new_id
from bothways.server.service import LARGEST_MESSAGE, LONGEST_CALL_S, LONGEST_TEXT, Service, log

Reason = Literal["close_requested", "expired", "connection_lost", "shutdown", "failed"]
CLOSE_CODES: dict[Reason, int] = {"shutdown": 1012, "failed": 1011, "connection_lost": 1008}
LONGEST_GAP_S = 10
"""A reply that comes later than this after the user's words is no answer to them."""


@dataclass(frozen=True)
class Request:
    event: Any
    """One of the protocol's client events, or the `Refusal` of a message that is none."""
    id: str | None = None
    size: int = 0


class Session(ABC):
    """`send` is given each server event as text, and at last the code to close the socket with."""

    PROTOCOL: ClassVar[str]
    EVENTS: ClassVar[TypeAdapter[Any]]
    CAUSE: ClassVar[str]
    """The field of an error that names the client's event."""

    def __init__(
        self, service: Service, send: Callable[[str | int], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.service, self._send, self.clock = service, send, clock
        self.id, self._expires_at = new_id("sess"), int(time.time()) + LONGEST_CALL_S
        self.inbox: deque[tuple[Request, float]] = deque()
        self.ending: Reason | None = None
        self.closed = False
        self._open: tuple[Call, Line] | None = None
        self._options: dict[str, Any] = {}
        self._decoder, self._encoder = Decoder(Format()), Encoder(Format())
        self._opened_at = self._arrived_at = clock()
        self._cause: str | None = None
        self._is_watched = self._is_behind = self._is_replying = False
        self._shown: Reply = {}
        self._last_word: float | None = None
        self._origin = 0.0
        """The wall clock's time less the call's, as of this block."""

    # Any thread.

    @classmethod
    def parse(cls, message: str | bytes) -> Request:
        cause = None
        try:
            if len(message) > LARGEST_MESSAGE:
                raise Refusal("message_too_large", f"a message may have at most {LARGEST_MESSAGE} bytes")
            raw = from_json(message, allow_inf_nan=False)
            if isinstance(raw, dict) and isinstance(raw.get("event_id"), str):
                cause = raw["event_id"][:512]
            event = cls.EVENTS.validate_python(raw)
            if len(message) > LONGEST_TEXT and not type(event).model_fields.keys() & {"audio", "session"}:
                raise Refusal("message_too_large", f"this event may have at most {LONGEST_TEXT} characters")
        except ValidationError as problem:
            first = problem.errors()[0]
            param = ".".join(map(str, first["loc"][1:])) or "type"
            event = Refusal("invalid_event", f"{param}: {first['msg'].removeprefix('Value error, ')}", param)
        except ValueError as problem:
            event = problem if isinstance(problem, Refusal) else Refusal("invalid_json", f"not JSON: {problem}")
        return Request(event, cause, len(message))

    def post(self, request: Request) -> None:
        self.inbox.append((request, self.clock()))

    def end(self, reason: Reason) -> None:
        self.ending = self.ending or reason

    def emit(self, kind: str, /, **fields: Any) -> None:
        self._send(json.dumps({"type": kind, "event_id": new_id("event"), **fields}, default=str))

    def error(self, code: str, message: str, param: str | None = None) -> None:
        kind = "server_error" if code.startswith("server_") else "invalid_request_error"
        self.service.metrics.errors.labels(code).inc()
        details = {"type": kind, "code": code, "message": message[:500], "param": param and param[:200]}
        self.emit("error", error=details | ({self.CAUSE: self._cause} if self._cause else {}))

    # The engine's thread.

    def ready_at(self, spare: bool) -> float:
        """When it next wants a turn. `spare` says that no other caller is being served."""
        return 0 if self.inbox or self.ending else min(self._deadline, self._block_at(spare))

    def turn(self, spare: bool = True) -> None:
        """The requests that have come, and a block if one is due. Whatever goes wrong stays with this caller."""
        try:
            for _ in range(len(self.inbox)):
                request, self._arrived_at = self.inbox.popleft()
                if not self.ending:
                    self._attempt(partial(self._receive, request.event), request.id)
                self._act()
            self._act()
            if self.clock() >= self._deadline:
                self.end("expired")
            if not self.ending and self.clock() >= self._block_at(spare):
                self._step()
            if self.ending:
                self._finish(self.ending)
        except Exception as failure:
            self.fail(failure)

    def fail(self, failure: Exception) -> None:
        """The exception's message is not logged, since it may quote the conversation."""
        place = traceback.format_tb(failure.__traceback__)
        log("call_failed", logging.ERROR, call=self.id, error=type(failure).__name__, traceback=place)
        with suppress(Exception):
            self.call.close()
        self._cause = None
        self.error("server_error", "the server failed, and this call has ended")
        self._close("failed")

    def _act(self) -> None:
        while not self.ending and self._open and (action := self.line.action()):
            action()

    def _block_at(self, spare: bool) -> float:
        return self.line.ready_at(spare or self.call.speaking) if self._open else float("inf")

    @property
    def _deadline(self) -> float:
        return min(self._arrived_at + self.service.limits.idle_s, self._opened_at + LONGEST_CALL_S)

    def _attempt(self, action: Action, cause: str | None) -> None:
        outer, self._cause = self._cause, cause
        try:
            action()
        except Refusal as refusal:
            self.error(refusal.code, str(refusal), refusal.param)
        except ValueError as problem:
            self.error("invalid_value", str(problem))
        self._cause = outer

    def _receive(self, event: Any) -> None:
        if isinstance(event, Refusal):
            raise event
        self._handle(event)

    def _step(self) -> None:
        call, line, metrics, now = self.call, self.line, self.service.metrics, self.clock()
        metrics.dropped.inc(line.shed(now - self.service.limits.backlog_s))
        block = line.take(now)
        self._watch_backlog(late := max(0, now - block.due))
        self._origin = now - late - (call.blocks + 1) * call.block_s
        # A late block in the middle of a reply is heard as a gap.
        hurry(call.speaking)
        for piece in call.stream(block.audio):
            if isinstance(piece, dict):
                self._report(piece)
            else:
                hurry(False)
                self._sound(piece)
                if self._is_replying and self._last_word is not None:
                    self._report_gap(self._last_word)
        self._after_block()
        if self._is_watched:
            state = {"hearing": call.hearing, "home": call.home.state() if call.home else None}
            if state != self._shown:
                self._shown = state
                self.emit("bothways.state", **state)
        metrics.block.observe(self.clock() - now)

    def _watch_backlog(self, late: float) -> None:
        most = self.service.limits.backlog_s
        self.service.metrics.backlog.observe(late)
        if self._is_behind != (is_behind := late > (most / 5 if self._is_behind else most / 3)):
            self._is_behind, code = is_behind, "overloaded" if is_behind else "recovered"
            log(code, logging.WARNING if is_behind else logging.INFO, call=self.id, backlog_s=round(late, 2))
            self.notify(code, f"the server is {late:.1f} s behind, and drops audio that is {most:g} s late")

    def _report(self, event: Event) -> None:
        if event["type"] == "heard" and not self._is_replying:
            self._last_word = self._origin + ({"end": event["t"]} | event)["end"]
        elif event["type"] == "reply":
            self._is_replying = self.call.speaking
            if event["status"] != "started":
                self.service.metrics.replies.labels(event["status"]).inc()
        if self.service.log_transcripts:
            log("transcript", call=self.id, entry=event)
        if self._is_watched:
            self.emit("bothways.event", event=event)
        self._translate(event)

    def _report_gap(self, last_word: float) -> None:
        self._last_word = None
        if (gap := self.clock() - last_word) < LONGEST_GAP_S:
            self.service.metrics.gap.observe(gap)
            if self._is_watched:
                self.emit("bothways.gap", seconds=round(gap, 3))

    def _finish(self, reason: Reason) -> None:
        for event in self.call.close() if self._open else ():
            self._report(event)
        self._farewell(reason)
        self._close(reason)

    def _close(self, reason: Reason) -> None:
        log("call_ended", call=self.id, reason=reason, seconds=round(self.clock() - self._opened_at, 1))
        self.service.metrics.ended.labels(self.PROTOCOL, reason).inc()
        self.ending, self.closed, self._open = reason, True, None
        self._send(CLOSE_CODES.get(reason, 1000))

    # What adapters use.

    @property
    def call(self) -> Call:
        return self._started()[0]

    @property
    def line(self) -> Line:
        return self._started()[1]

    @property
    def _now_ms(self) -> int:
        return round(1000 * self.call.blocks * self.call.block_s) if self._open else 0

    @property
    def _has_own_tools(self) -> bool:
        """Whether the client runs the tools."""
        return bool(self._options.get("remote_tools"))

    def _started(self) -> tuple[Call, Line]:
        if not self._open:
            raise Refusal("session_not_started", "send session.start first")
        return self._open

    def _configure(
        self, ours: Ours, formats: tuple[Format, Format], tools: Tools | None, choice: ToolChoice | None, **options: Any
    ) -> None:
        """Open the call, or change what differs. `options` are those of `Call.update`."""
        options["pronunciations"] = ours.bothways_pronunciations or {}
        own = tools.parsed if tools else []
        if own or choice == "none" or "tools" in self._options:
            options |= {"tools": [] if choice == "none" else own, "remote_tools": True}
        if self._open:
            self.call.update(**{name: value for name, value in options.items() if value != self._options.get(name)})
        else:
            service = self.service
            chosen: dict[str, Any] = {"tools": service.tools} | options
            call = service.model.call(backend=service.backend, rate=EAR_RATE, seed=ours.bothways_seed, **chosen)
            self._open = call, Line(call.block_s, service.model.block_s, self.clock())
        self._options, self._is_watched = options, ours.bothways_events
        if formats[0] != self._decoder.form:
            self._decoder = Decoder(formats[0])
        if formats[1] != self._encoder.form:
            self._encoder = Encoder(formats[1])

    def _hear(self, audio: Audio) -> None:
        call, line, most = self.call, self.line, self.service.limits.ahead_s
        if line.waiting_s + len(audio) / EAR_RATE > most:
            raise Refusal("audio_too_fast", f"at most {most:g} s of audio may wait, so this piece was dropped")
        line.hear(audio, self._arrived_at)
        if call.speaking and not call.hearing:
            line.catch_up(self.clock())

    def _after_audio(self, action: Action) -> None:
        """Most requests take effect at once. This is for those that mean something only in their place in the audio."""
        self.line.then(partial(self._attempt, action, self._cause))

    def _remember(self, message: Message) -> None:
        if message.role in ("user", "assistant"):
            self.call.recall(message.role, message.text)
        else:
            self.call.instruct(message.text)

    def _say(self, say: Say) -> None:
        self._acknowledge("bothways.say.queued", reply_id=self.call.say(say.text, say.interruptible))

    def _acknowledge(self, kind: str, **fields: Any) -> None:
        self.emit(kind, **fields, **({"client_event_id": self._cause} if self._cause else {}))

    # What adapters provide.

    @abstractmethod
    def greet(self) -> None:
        """The caller has been admitted."""

    @abstractmethod
    def notify(self, code: str, message: str) -> None:
        """Tell the client something that is no error."""

    @abstractmethod
    def _handle(self, event: Any) -> None:
        """A client event. ValueError refuses it."""

    @abstractmethod
    def _translate(self, event: Event) -> None: ...

    @abstractmethod
    def _sound(self, sound: Audio) -> None: ...

    @abstractmethod
    def _after_block(self) -> None: ...

    @abstractmethod
    def _farewell(self, reason: Reason) -> None: ...
