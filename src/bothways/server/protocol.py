"""The client events of OpenAI's Live protocol that we accept. Fields that do not concern us are let through."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from bothways.audio import RATES
from bothways.clock import VOICE_RATE
from bothways.engine.call import Eagerness


class Format(BaseModel):
    type: Literal["audio/pcm"] = "audio/pcm"
    rate: int = Field(default=VOICE_RATE, ge=RATES[0], le=RATES[-1])


class Sound(BaseModel):
    format: Format = Format()


class Part(BaseModel):
    text: str


class Message(BaseModel):
    type: Literal["message"] = "message"
    role: Literal["developer", "system", "user", "assistant"]
    content: list[Part] | str

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else " ".join(part.text for part in self.content)


class Responses(BaseModel):
    tools: list[dict[str, Any]] | None = None


class Delegation(BaseModel):
    responses: Responses | None = None


class Config(BaseModel):
    instructions: str | None = None
    input: list[Message] = Field(default=[], max_length=128)
    audio: Sound = Sound()
    speech_eagerness: Eagerness = "medium"
    delegation: Delegation | None = None
    bothways_events: bool = False
    """Ours: also send the engine's own events, the open words and the home's state."""

    @property
    def tools(self) -> list[dict[str, Any]] | None:
        return self.delegation.responses.tools if self.delegation and self.delegation.responses else None


class Start(BaseModel):
    type: Literal["session.start"]
    session: Config


class Append(BaseModel):
    type: Literal["session.input_audio.append"]
    audio: str


class Text(BaseModel):
    type: Literal["session.instructions.append", "session.thinking.append", "session.commentary.append"]
    content: str


class CallOutput(BaseModel):
    type: Literal["function_call_output"]
    call_id: str
    output: str


class Item(BaseModel):
    type: Literal["response.item.create"]
    item: CallOutput | Message


class Bare(BaseModel):
    type: Literal["session.input_audio.mute", "session.input_audio.unmute", "response.create", "session.close"]


ClientEvent = Start | Append | Text | Item | Bare
CLIENT_EVENTS: TypeAdapter[ClientEvent] = TypeAdapter(Annotated[ClientEvent, Field(discriminator="type")])
