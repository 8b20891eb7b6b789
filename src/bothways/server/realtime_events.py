"""The client events of OpenAI's Realtime protocol that we accept."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag

from bothways.engine.floor import Eagerness
from bothways.server import protocol
from bothways.server.formats import Format
from bothways.server.protocol import CallOutput, Id, Message, Sparse, Unsupported

Modalities = list[Literal["audio", "text"]]
SPOKEN: Modalities = ["audio"]


class TurnDetection(BaseModel):
    """The backbone takes the turns, so a detector's thresholds are only echoed."""

    model_config = ConfigDict(extra="allow")
    type: Literal["server_vad", "semantic_vad"] = "semantic_vad"
    eagerness: Eagerness | Literal["auto"] | None = None
    create_response: bool | None = None


class Input(Sparse):
    format: Format = Format()
    transcription: dict[str, Any] | None = None
    turn_detection: TurnDetection | None = TurnDetection()


class Output(protocol.Output):
    format: Format = Format()


class Sound(Sparse):
    input: Input = Input()
    output: Output = Output()


class Config(protocol.Ours):
    type: Literal["realtime"] = "realtime"
    model: str | None = "bothways"
    instructions: str | None = ""
    output_modalities: Modalities | None = Field(default=SPOKEN)
    audio: Sound = Sound()
    tools: protocol.Tools | None = protocol.Tools([])
    tool_choice: protocol.ToolChoice | None = "auto"
    prompt: Unsupported = None
    # The beta's names. Were they ignored, telephone audio would be read as PCM.
    input_audio_format: Unsupported = None
    output_audio_format: Unsupported = None


class Configure(BaseModel):
    type: Literal["session.update"]
    session: Config


class Append(BaseModel):
    type: Literal["input_audio_buffer.append"]
    audio: protocol.Base64


class Buffer(BaseModel):
    type: Literal["input_audio_buffer.commit", "input_audio_buffer.clear"]


class PastCall(BaseModel):
    id: Id | None = None
    type: Literal["function_call"]
    call_id: Id
    name: str
    arguments: str


class Create(BaseModel):
    type: Literal["conversation.item.create"]
    item: Annotated[
        Annotated[CallOutput, Tag("function_call_output")]
        | Annotated[PastCall, Tag("function_call")]
        | Annotated[Message, Tag("message")],
        Discriminator(protocol.item_type),
    ]


class Lookup(BaseModel):
    type: Literal["conversation.item.delete", "conversation.item.retrieve"]
    item_id: Id


class Truncate(BaseModel):
    type: Literal["conversation.item.truncate"]
    item_id: Id
    content_index: int = 0
    audio_end_ms: int = Field(ge=0, lt=2**31)


class Wishes(BaseModel):
    instructions: str | None = None
    output_modalities: Modalities | None = None
    metadata: dict[str, str] | None = Field(default=None, max_length=16)
    conversation: Literal["auto"] | None = None
    input: Unsupported = None
    prompt: Unsupported = None


class Respond(BaseModel):
    type: Literal["response.create"]
    response: Wishes | None = None


class Cancel(BaseModel):
    type: Literal["response.cancel"]
    response_id: Id | None = None


ClientEvent = Configure | Append | Buffer | Create | Lookup | Truncate | Respond | Cancel | protocol.Say
