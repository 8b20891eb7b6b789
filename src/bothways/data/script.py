"""A conversation as text, before it is given any timing."""

from dataclasses import dataclass
from typing import Any, Literal

from bothways.dialogue import CHECKING, ON_IT, Action, Delegates, Trace
from bothways.tools.delegate import ACKNOWLEDGEMENT, DELEGATE

Room = Literal["quiet", "company", "television", "echo"]


@dataclass(frozen=True)
class ToolUse:
    """One call and what came back."""

    plan: str
    name: str
    arguments: dict[str, Any]
    ok: bool
    output: Any
    after_words: int | None = None
    """How many of the user's words complete this request, if others follow it in the same turn."""
    chained: bool = False
    """Made unprompted once the result of the call before it is in, because it needs a value from there."""

    def action(self, t: float, due: float | None = None) -> Action:
        return Action(t, self.name, self.arguments, self.plan, due)


@dataclass(frozen=True)
class Exchange:
    """What the user says, and the answer. With calls, `reply` is spoken once their results are in."""

    user: str
    reply: str
    calls: tuple[ToolUse, ...] = ()
    asks: bool = False
    """Whether the calls look something up, rather than change it."""
    channel: Literal["speech", "typed", "prompt"] = "speech"
    """A prompt comes from the application, and asks the assistant to speak."""
    unfinished: bool = False
    """The user trails off, and is answered only after a long wait."""
    barges_in: bool = False
    """Spoken over the first seconds of the previous reply. Other exchanges are by chance."""
    trace: Trace | None = None

    @property
    def is_chat(self) -> bool:
        return (
            self.channel == "speech" and not (self.calls or self.barges_in or self.unfinished) and len(self.reply) < 90
        )

    @property
    def delegated(self) -> bool:
        return bool(self.calls) and self.calls[0].name == DELEGATE.name

    @property
    def acknowledgement(self) -> str:
        """What is said while the calls run. It claims nothing."""
        return ACKNOWLEDGEMENT if self.delegated else CHECKING if self.asks else ON_IT


@dataclass(frozen=True)
class Script:
    exchanges: tuple[Exchange, ...]
    instructions: str = ""
    tools: tuple[str, ...] = ()
    """Signatures of the tools that replace the built-in ones."""
    backend: Delegates | None = None
    hushed: bool = False
    """The user asks for quiet during the last reply."""
    room: Room | None = None
    """What else is heard. None leaves it to chance."""
