"""Pipecat and LiveKit wrap some texts in English meant for a large model. This takes the texts back out."""

import re
from contextlib import suppress
from typing import Literal

from pydantic import TypeAdapter

from bothways.server.protocol import Message

_ASK = re.compile(
    r"(?P<lead>Immediately follow the instruction below|Reply to the caller now[^.]*)\. "
    r"Do not wait for the caller to speak first\.[^\n]*\s*(?P<text>.*)",
    re.DOTALL,
)
_SAVED = "This is a previously saved conversation."
_TOOL_RECORD = re.compile(r"Called tool \S+ with |Tool \S+ (returned|failed with) ")


def commentary(text: str) -> tuple[Literal["prompt", "typed"], str]:
    """LiveKit's `generate_reply` carries an instruction, the user's typed words, or nothing."""
    if not (match := _ASK.match(text)):
        return "prompt", text
    return "typed" if match["lead"].startswith("Reply") else "prompt", match["text"]


def history(message: Message) -> list[Message]:
    """Pipecat sends the turns before a Realtime call as JSON inside one message."""
    text = message.text
    if not text.lstrip().startswith(_SAVED):
        return [message]
    turns = []
    for entry in TypeAdapter(list[object]).validate_json(text[text.find("[") : text.rfind("]") + 1]):
        with suppress(ValueError):  # Tool calls and their results are left out.
            turns.append(Message.model_validate(entry))
    return turns


def is_tool_record(message: Message) -> bool:
    """LiveKit replays earlier tool calls as developer messages, which would otherwise become lasting rules."""
    return message.role == "developer" and bool(_TOOL_RECORD.match(message.text))
