"""What the two protocols have in common. Fields that do not concern us are let through."""

import base64
import json
import uuid
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, PlainValidator, PrivateAttr, RootModel, model_validator
from pydantic_core import from_json

from bothways.engine.call import Event
from bothways.engine.floor import Release
from bothways.tools.tool import Tool, parse_tools

Reply = dict[str, Any]
Id = Annotated[str, Field(max_length=512)]
ToolChoice = Literal["auto", "none"]
NO_TOKENS = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}


class Refusal(ValueError):
    """What an `error` event says."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code, self.param = code, param


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def function_call(event: Event) -> Reply:
    """The item for one of the engine's `call` events."""
    details = {"call_id": event["id"], "name": event["name"], "arguments": json.dumps(event["arguments"])}
    return {"type": "function_call", "id": new_id("fc"), "status": "completed", **details}


def _decoded(text: object) -> bytes:
    if not isinstance(text, str):
        raise ValueError("audio must be a base64 string")
    return base64.b64decode(text, validate=True)


def _refused(value: object) -> None:
    if value:
        raise ValueError("this server does not support it")


Base64 = Annotated[bytes, PlainValidator(_decoded)]
Unsupported = Annotated[None, PlainValidator(_refused), Field(exclude=True)]
"""A field that may be absent or empty, since ignoring it would change what the client meant."""


class Sparse(BaseModel):
    """Settings of which an update names only those that change."""


Settings = TypeVar("Settings", bound=Sparse)


def merged(old: Settings, new: Settings) -> Settings:
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in new.model_fields_set}
    return old.model_copy(
        update={name: merged(a, b) if isinstance(a, Sparse) and b else b for name, (a, b) in pairs.items()}
    )


class Ours(Sparse):
    """The settings that we add to both protocols."""

    bothways_events: bool = False
    """Also send the engine's own events, the open words, the home's state and each reply's gap."""
    bothways_pronunciations: dict[str, str] | None = None
    bothways_seed: int = Field(default=0, ge=0, lt=2**32)


class Voice(BaseModel):
    id: str


class Output(Sparse):
    voice: str | Voice | None = None

    @property
    def voice_name(self) -> str | None:
        return self.voice.id if isinstance(self.voice, Voice) else self.voice


class Tools(RootModel[list[dict[str, Any]]]):
    """Compiling schemas is slow, so it is done here, away from the engine's thread."""

    _parsed: list[Tool] = PrivateAttr()

    @model_validator(mode="after")
    def _parse(self) -> Self:
        if any(entry.get("type") not in (None, "function") for entry in self.root):
            raise ValueError("only function tools are supported: a client cannot name MCP servers or hosted tools")
        self._parsed = parse_tools(self.root)
        return self

    @property
    def parsed(self) -> list[Tool]:
        return self._parsed


class Part(BaseModel):
    type: Literal["input_text", "output_text", "text"] = "input_text"
    text: str


class Message(BaseModel):
    id: Id | None = None
    type: Literal["message"] = "message"
    role: Literal["developer", "system", "user", "assistant"]
    content: list[Part]

    @model_validator(mode="before")
    @classmethod
    def _listed(cls, raw: Any) -> Any:
        is_bare = isinstance(raw, dict) and isinstance(raw.get("content"), str)
        return raw | {"content": [{"text": raw["content"]}]} if is_bare else raw

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.content)


class CallOutput(BaseModel):
    id: Id | None = None
    type: Literal["function_call_output"]
    call_id: Id
    output: str

    @property
    def value(self) -> Any:
        with suppress(ValueError):
            return from_json(self.output, allow_inf_nan=False)
        return self.output


def item_type(item: Any) -> str | None:
    """A message may leave its type out."""
    kind = item.get("type", "message") if isinstance(item, dict) else None
    return kind if isinstance(kind, str) else None


class Say(BaseModel):
    type: Literal["bothways.say"]
    text: str
    interruptible: bool = True


class Button(BaseModel):
    type: Literal["bothways.press", "bothways.release"]
    then: Release = "respond"
