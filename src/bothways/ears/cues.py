"""What the backbone is told about the sound: frames of cues. The real ear and the simulated one share this."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Literal

from bothways.clock import FRAMES_PER_BLOCK, TICKS_PER_BLOCK

RECENT = 8
STEPS = {
    "quiet": (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30, 38, 48, 64),
    "voiced": (1, 2, 4, 6, 9, 13, 20, 40),
    "unread": (1, 4),
    "steady": (1, 2, 4, 8),
    "talking": (1, 8, 12, 16, 24, 36),
    "listening": (1, 4, 12, 40),
    "faint": (3, 6, 9, 14),
    "ending": (1, 2, 3, 4, 5, 6),
}
"""Each count reaches the backbone as the number of these steps that it has passed."""
ENDING_ODDS = (-2.5, -1.2, 0, 1.2, 2.5)
Senses = Literal["all", "voicing", "words"]
UNSENSED: dict[Senses, tuple[str, ...]] = {
    "all": (),
    "voicing": ("faint", "ending"),
    "words": ("faint", "ending", "quiet", "voiced", "unread"),
}
"""The counts that are withheld, to show what they add."""
USED_CUES = 4 + RECENT + sum(map(len, STEPS.values()))
_FIRST_CUES = accumulate(map(len, STEPS.values()), initial=3 + RECENT)
_STEP_CUES = {name: bytes(range(*span)) for name, span in zip(STEPS, pairwise(_FIRST_CUES), strict=True)}
CUES = 128
"""Rows in the table of cue embeddings. Those past the last cue are zero, and free for new ones."""
LONG_AGO = 1000
SILENT_DB = -200.0


@dataclass
class Cues:
    """Counts, in ticks unless said otherwise."""

    senses: Senses = "all"
    recent: list[bool] = field(default_factory=lambda: [False] * (RECENT + TICKS_PER_BLOCK))
    quiet: int = LONG_AGO
    voiced: int = 0
    """Voiced ticks since the open words began."""
    unread: int = 0
    """Voiced ticks that came after the latest reading."""
    steady: int = LONG_AGO
    """Blocks since the reading changed."""
    talking: int = 0
    """How long the assistant has been sounding."""
    listening: int = LONG_AGO
    ending: int = 0
    """How final the voice sounded before this quiet, from 1 to 6. It is 0 while the voice goes on."""
    reading: str = ""
    _level_db: float = SILENT_DB
    _answered_db: float = SILENT_DB
    _read_ago: int = 0
    _read_quiet: int = LONG_AGO
    _quiet_by_tick: list[int] = field(default_factory=list)

    def hear(self, voiced: Sequence[bool], levels_db: Sequence[float], talking: bool) -> None:
        """Take in one block."""
        self._level_db = self._level_db if self.voiced else SILENT_DB
        if any(voiced):
            self.ending = 0
            self._level_db = max(self._level_db, *(db for db, tick in zip(levels_db, voiced, strict=True) if tick))
        self.recent = [*self.recent[TICKS_PER_BLOCK:], *voiced]
        self._quiet_by_tick = []
        for tick in voiced:
            self.quiet = 0 if tick else self.quiet + 1
            self._quiet_by_tick.append(self.quiet)
        self.voiced = self.voiced + sum(voiced) if self.reading or self.quiet < 25 else 0
        self.unread += sum(voiced)
        self.talking = self.talking + TICKS_PER_BLOCK if talking else 0
        self.listening = 0 if talking else self.listening + TICKS_PER_BLOCK
        self.steady += 1
        self._read_ago += 1

    @property
    def faint(self) -> float:
        """By how many decibels the open words are softer than the last that were answered."""
        return self._answered_db - self._level_db if self.voiced and self._level_db > SILENT_DB else 0

    @property
    def wants_reading(self) -> bool:
        """Every other block while a voice goes on, in every block as it falls quiet, and not at all in silence."""
        if self.quiet == 0:
            return self._read_ago >= 2 and self.unread >= 3
        return self.unread > 0 or self._read_quiet < 3

    def read(self, reading: str, finality: float | None = None) -> None:
        self.ending = 0 if finality is None else 1 + bisect(ENDING_ODDS, finality)
        if reading != self.reading:
            self.reading, self.steady = reading, 0
        self.unread, self._read_ago, self._read_quiet = 0, 0, self.quiet

    def settle(self, answered: bool) -> None:
        """The open words have been dealt with."""
        if answered and self.voiced:
            self._answered_db = self._level_db
        self.ending = 0
        self.reading, self.voiced, self._read_quiet = "", self.unread, LONG_AGO

    def frames(self) -> tuple[bytes, ...]:
        """The block's user frames, each as the numbers of the cues that hold at its end."""
        frames = []
        for index in range(FRAMES_PER_BLOCK):
            end = (index + 1) * TICKS_PER_BLOCK // FRAMES_PER_BLOCK
            counts = {name: getattr(self, name) for name in STEPS} | {"quiet": self._quiet_by_tick[end - 1]}
            counts |= dict.fromkeys(UNSENSED[self.senses], 0)
            deaf = self.senses == "words"
            flags = index == 0, index == 1, self.reading, *(() if deaf else self.recent[end : end + RECENT])
            passed = [cues[: bisect(STEPS[name], counts[name])] for name, cues in _STEP_CUES.items()]
            held = bytes([cue for cue, flag in enumerate(flags) if flag])
            frames.append(b"".join([held, *passed, bytes([USED_CUES - 1] * deaf)]))
        return tuple(frames)
