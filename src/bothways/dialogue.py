"""A conversation on a clock: the record that synthesis, training and scoring share. Times are in seconds."""

from dataclasses import dataclass, field
from typing import Any, Literal

FORMAT = 1
NoteKind = Literal["instructions", "context", "typed", "prompt", "result"]
Delegates = Literal["hard", "all"]
"""Which answers a back end gives."""
Trace = list[tuple[list[bool], str]]
"""What the real ear made of each block of a recording: its voiced ticks, and the reading."""
ON_IT, CHECKING = "Okay.", "Let me check."
"""What the default model says while a call changes something, or looks something up."""


@dataclass
class Word:
    text: str
    start: float
    end: float


@dataclass
class Speech:
    """A stretch of the user's speech. With no words it is a noise that sounds like one."""

    start: float
    end: float
    words: list[Word]
    trace: Trace | None = None
    level_db: float = 0.0
    """Against the user's usual level."""
    finished: bool = True
    """Whether its last word sounds like a last word."""


@dataclass
class Reply:
    """What the assistant set out to say. It sounds from its first word until its last, or until `stop`.

    A reply may start or stop later than it should have. `due` and `stop_due` say since when that was right, so that a
    model also learns what to do once it has missed the moment. They are None if it was never right.
    """

    words: list[Word]
    due: float | None
    stop: float | None = None
    stop_due: float | None = None
    dictated: bool = False
    """Only its timing is the model's to learn: its words come from a back end, or a recording cut them off."""

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end if self.stop is None else self.stop


@dataclass
class Action:
    """A label, or a call with its plan. `t` is when it joins the action channel's queue."""

    t: float
    name: str
    arguments: dict[str, Any] | None = None
    """None for a label."""
    plan: str = ""
    due: float | None = None


@dataclass
class Note:
    """Text that reaches the model from the application or a tool. A `prompt` asks it to speak."""

    t: float
    kind: NoteKind
    text: str


@dataclass
class Dialogue:
    seconds: float = 0.0
    user: list[Speech] = field(default_factory=list)
    assistant: list[Reply] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    """Signatures of the tools that replace the built-in ones."""
    backend: Delegates | None = None
    format: int = FORMAT
