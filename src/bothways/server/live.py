"""OpenAI's Live protocol: one continuous timeline, as the model itself has."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Discriminator, Field, Tag, TypeAdapter

from bothways.clock import Audio
from bothways.engine.call import Event
from bothways.engine.floor import Eagerness
from bothways.server import protocol, wrappers
from bothways.server.formats import Format
from bothways.server.protocol import CallOutput, Message, Refusal, Reply, Sparse, Unsupported, new_id
from bothways.server.session import Reason, Session

USAGE_EVERY_S = 15
_REASONS: dict[Reason, str] = {"shutdown": "expired"}


class Output(protocol.Output):
    gain_db: float = Field(default=0, ge=-12, le=12)


class Sound(Sparse):
    format: Format = Format()
    output: Output = Output()


class Responses(Sparse):
    model: str | None = None
    tools: protocol.Tools | None = None
    tool_choice: protocol.ToolChoice | None = None


class Delegation(Sparse):
    type: Literal["client", "responses"] = "responses"
    responses: Responses | None = None


class Config(protocol.Ours):
    model: str = "bothways"
    instructions: str | None = None
    input: list[Message] | None = Field(default=None, max_length=128)
    audio: Sound = Sound()
    speech_eagerness: Eagerness | None = "medium"
    delegation: Delegation | None = None
    store: Unsupported = None
    triggers: Unsupported = None
    bothways_push_to_talk: bool = False


class Configure(BaseModel):
    type: Literal["session.start", "session.update"]
    session: Config


class Append(BaseModel):
    type: Literal["session.input_audio.append"]
    audio: protocol.Base64


class Text(BaseModel):
    type: Literal["session.instructions.append", "session.thinking.append", "session.commentary.append"]
    content: str


class Item(BaseModel):
    type: Literal["response.item.create"]
    item: Annotated[
        Annotated[CallOutput, Tag("function_call_output")] | Annotated[Message, Tag("message")],
        Discriminator(protocol.item_type),
    ]


class Bare(BaseModel):
    type: Literal[
        "session.input_audio.mute", "session.input_audio.unmute", "response.create", "session.close", "bothways.cancel"
    ]


ClientEvent = Configure | Append | Text | Item | Bare | protocol.Say | protocol.Button


class Live(Session):
    PROTOCOL, CAUSE = "live", "client_event_id"
    EVENTS = TypeAdapter(Annotated[ClientEvent, Field(discriminator="type")])
    _config = Config()
    _muted = False
    _delegation: str | None = None
    """The last one whose call the client has yet to follow with `response.create`."""
    _usage_s = 0

    def greet(self) -> None:
        """The client speaks first."""

    def notify(self, code: str, message: str) -> None:
        self.emit("info", code=code, message=message)

    def _handle(self, event: ClientEvent) -> None:
        if event.type == "session.close":
            return self.end("close_requested")
        if isinstance(event, Configure):
            return (self._start if event.type == "session.start" else self._update)(event.session)
        call = self.call
        match event:
            case Append():
                audio = self._decoder.push(event.audio)
                self._hear(np.zeros_like(audio) if self._muted else audio)
            case Text():
                ways = {"instructions": call.instruct, "thinking": call.inform, "commentary": self._comment}
                ways[event.type.split(".")[1]](event.content)
                self._acknowledge(event.type + "ed", start_ms=self._now_ms, end_ms=self._now_ms)
            case Item(item=CallOutput() as item):
                call.resolve(item.call_id, item.value)
            case Item(item=Message() as message):
                (call.type if message.role == "user" else call.inform)(message.text)
            case protocol.Say():
                self._say(event)
            case protocol.Button(type="bothways.press"):
                self._after_audio(call.press)
            case protocol.Button(then=then):
                self.line.flush(self.clock())
                self._after_audio(lambda: call.release(then))
            case Bare(type="bothways.cancel"):
                call.cancel()
            case Bare(type="response.create"):
                # Results reach the model as they come, so there is nothing left to do; but clients wait for this pair.
                self._response(self._delegation or self._delegate(), [])
                self._delegation = None
            case Bare():
                self._muted = event.type == "session.input_audio.mute"
                self._acknowledge(event.type + "d")

    def _start(self, config: Config) -> None:
        if self._open:
            raise Refusal("session_already_started", "the session has already started")
        self._apply(config)
        try:
            for message in config.input or ():
                if not wrappers.is_tool_record(message):
                    self._remember(message)
        except ValueError:
            self.call.close()
            self._open, self._options = None, {}
            raise
        self._acknowledge("session.started", session=self._described())

    def _update(self, change: Config) -> None:
        self._started()
        if "input" in change.model_fields_set:
            raise Refusal("invalid_value", "history can be given only in session.start", "session.input")
        self._apply(protocol.merged(self._config, change))
        self._acknowledge("session.updated", session=self._described())

    def _apply(self, config: Config) -> None:
        responses = (config.delegation and config.delegation.responses) or Responses()
        self._configure(
            config,
            (config.audio.format, config.audio.format),
            responses.tools,
            responses.tool_choice,
            instructions=config.instructions or "",
            eagerness=config.speech_eagerness or "medium",
            voice=self.service.voice(config.audio.output.voice_name),
            push_to_talk=config.bothways_push_to_talk,
        )
        self._config = config

    def _described(self) -> Reply:
        described = self._config.model_dump(exclude_none=True)
        described["audio"]["output"]["voice"] = self._options.get("voice")
        return described | {"id": self.id, "status": "active", "expires_at": self._expires_at}

    def _comment(self, wrapped: str) -> None:
        kind, text = wrappers.commentary(wrapped)
        if text:
            (self.call.type if kind == "typed" else self.call.prompt)(text)
        elif wrapped:
            self.call.respond()

    def _sound(self, sound: Audio) -> None:
        gain = np.float32(10 ** (self._config.audio.output.gain_db / 20))
        if delta := self._encoder.push(self.line.pace(sound, self.clock()) * gain):
            self.emit("session.output_audio.delta", delta=delta)

    def _translate(self, event: Event) -> None:
        if event["type"] in ("heard", "said"):
            span = {"start": event["t"], "end": event["t"] + self.call.block_s} | event
            side = "input" if event["type"] == "heard" else "output"
            times = {f"{edge}_ms": round(1000 * span[edge]) for edge in ("start", "end")}
            self.emit(f"session.{side}_transcript.delta", delta=" " + event["text"], **times)
        elif event["type"] == "call" and self._has_own_tools:
            self._delegation = self._delegate()
            item = protocol.function_call(event)
            self._response(self._delegation, [item])

    def _delegate(self) -> str:
        delegation = {"id": new_id("delegation"), "type": "delegation", "target": "responses"}
        self._acknowledge("session.delegation.created", offset_ms=self._now_ms, delegation=delegation)
        return delegation["id"]

    def _response(self, delegation: str, items: list[Reply]) -> None:
        response: dict[str, Any] = {"id": new_id("resp"), "model": "bothways", "output": []}
        for inner in (
            {"type": "response.created", "response": response | {"status": "in_progress"}},
            *({"type": "response.output_item.done", "output_index": 0, "item": item} for item in items),
            {"type": "response.completed", "response": response | {"status": "completed", "usage": protocol.NO_TOKENS}},
        ):
            self._acknowledge("response.event", delegation_id=delegation, event=inner)

    def _after_block(self) -> None:
        if (seconds := self._now_ms // 1000) >= self._usage_s + USAGE_EVERY_S:
            self._usage_s = seconds
            self.emit("session.usage.updated", usage={"seconds": seconds})

    def _farewell(self, reason: Reason) -> None:
        usage = {"seconds": round(self._now_ms / 1000)}
        self.emit("session.closed", reason=_REASONS.get(reason, reason), session=self._described(), usage=usage)
