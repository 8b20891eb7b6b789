"""The parts of a model that decodes in a paper's linear order. Each is shared by all calls, and opens one's state."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from bothways.backbone.sequence import Input, Stream
from bothways.clock import Audio
from bothways.dialogue import NoteKind
from bothways.engine.floor import Eagerness, Floor

if TYPE_CHECKING:
    from bothways.engine.errands import Errands
    from bothways.tools.tool import Tool
    from bothways.voices.piper import PiperVoice
    from bothways.voices.pronunciations import Pronunciations


class Hearing(Protocol):
    def hear(self, audio: Audio) -> Sequence[Input]:
        """The next whole frames of 80 ms at 16 kHz, as one code (from 0) or one embedding row each."""


class Ear(Protocol):
    def open(self) -> Hearing: ...


class Vocoding(Protocol):
    """One reply. Its sound is at 24 kHz."""

    def push(self, codes: Sequence[int]) -> Audio:
        """With these, all but the last `lag_s` of the codes' sound has come out."""

    def flush(self) -> Audio:
        """The rest."""


class Vocoder(Protocol):
    """A voice for speech codes (from 0) that the backbone chooses."""

    lag_s: float

    def open(self, seed: int) -> Vocoding: ...


class Text(Protocol):
    def encode(self, text: str) -> list[int]:
        """Text that spells a special token stays text."""

    def decode(self, tokens: Sequence[int]) -> str:
        """A character that is cut short reads as U+FFFD."""


@dataclass
class Stage:
    """What one call gives its script. The application may change its settings between blocks."""

    stream: Stream
    event: Callable[..., dict[str, Any]]
    """From a type and fields. It is stamped with the block's end, unless there is a `t`."""
    seed: int
    eagerness: Eagerness
    tools: "Sequence[Tool]"
    result_blocks: int | None
    remote_tools: bool
    floor: Floor = field(default_factory=Floor)
    voice: "PiperVoice | None" = None
    pronunciations: "Pronunciations | None" = None

    @property
    def is_asked(self) -> bool:
        """Whether the application wants a reply to begin."""
        return bool(self.floor.queue) and not self.floor.is_users

    @property
    def is_held(self) -> bool:
        """Whether only the application may begin one."""
        return self.floor.push_to_talk


class Script(Protocol):
    """One call's way through a layout."""

    @property
    def errands(self) -> "Errands | None":
        """None if the layout has no calls."""

    @property
    def hearing(self) -> str:
        """The user's words that are not final yet, if the layout transcribes."""

    @property
    def idle(self) -> bool:
        """Whether nothing is being said or written, so that this is a good time to shorten the history."""

    def step(self, heard: Sequence[Input], block: int) -> Iterator[Audio | dict[str, Any]]:
        """One block: events, and once the sound of the whole next block.

        A reply is a `reply` event with the status `started`, `said` events, and a `reply` event with `done` or
        `interrupted`. The conversation adds ids and text, and holds each event back until its `t`.
        """

    def pinned(self) -> Sequence[Input]:
        """What comes before the oldest block: fed when the call opens, and again when old blocks are dropped."""

    def tell(self, kind: NoteKind, text: str) -> None:
        """Text from the application, for the next block. Raises ValueError if the layout has no place for it."""

    def hush(self) -> None:
        """End the reply at the application's wish. The conversation has reported that, and faded the sound."""

    def close(self) -> Iterator[dict[str, Any]]: ...


class Order(Protocol):
    """A layout with its voice."""

    name: str
    block_s: float
    """A multiple of 160 ms."""
    longest_block: int
    """In positions."""
    has_tools: bool

    def open(self, stage: Stage) -> Script: ...
