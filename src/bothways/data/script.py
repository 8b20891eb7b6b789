"""A conversation as text, before it is given any timing."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ToolUse:
    """One call and what came back."""

    plan: str
    name: str
    arguments: dict[str, Any]
    ok: bool
    output: Any


@dataclass(frozen=True)
class Exchange:
    """What the user says, and the answer. With calls, `reply` is spoken once their results are in."""

    user: str
    reply: str
    calls: tuple[ToolUse, ...] = ()
    asks: bool = False
    """Whether the calls look something up, rather than change it."""


@dataclass(frozen=True)
class Script:
    exchanges: tuple[Exchange, ...]
    instructions: str = ""
    tools: tuple[str, ...] = ()
    """Signatures of the tools that replace the built-in ones."""
