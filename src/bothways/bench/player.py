"""A user who can wait for the assistant, and what is scored from its sound."""

import time
from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from bothways.clock import VOICE_BLOCK, VOICE_RATE, Audio
from bothways.corpus.voices import AUDIBLE
from bothways.engine.call import Event

BREAK_S = 0.45
"""A shorter silence is a pause within speech."""
Span = tuple[float, float]


class Line(Protocol):
    """One conversation with any voice agent. `Call` is one."""

    def stream(self, audio: Audio, /) -> Iterator[Audio | Event]:
        """For one block of 24 kHz sound: the block that is heard next, and any events, each as soon as it exists."""

    def close(self) -> list[Event]: ...


AnyLine = TypeVar("AnyLine", bound=Line)


def audible(sound: Audio, offset_s: float = 0, starts: Sequence[float] = ()) -> list[Span]:
    """The stretches of speech. A short silence ends one only if a new reply is known to start in it."""
    loud = np.flatnonzero(np.abs(sound) > AUDIBLE) / VOICE_RATE + offset_s
    gaps = np.diff(loud)
    restarts = [i for i in np.flatnonzero(gaps > 0.05) if any(loud[i] < t <= loud[i + 1] + 1e-3 for t in starts)]
    runs = np.split(loud, np.union1d(np.flatnonzero(gaps > BREAK_S), restarts).astype(int) + 1)
    return [(float(run[0]), float(run[-1])) for run in runs if len(run)]


class Player(Generic[AnyLine]):
    """Plays sound to a call one block at a time, and keeps what comes back."""

    def __init__(self, call: AnyLine, block: int = VOICE_BLOCK) -> None:
        self.call, self.block = call, block
        self.events: list[Event] = []
        self.block_s: list[float] = []
        """The compute time of each block."""
        self.first_sound_s: list[float] = []
        """For each block, the compute time until its sound was out."""
        self.sounds: list[Audio] = []

    @property
    def now(self) -> float:
        return len(self.sounds) * self.block / VOICE_RATE

    @property
    def is_speaking(self) -> bool:
        return any(sound.any() for sound in self.sounds[-4 * VOICE_BLOCK // self.block :])

    def play(self, audio: Audio) -> None:
        for block in np.pad(audio, (0, -len(audio) % self.block)).reshape(-1, self.block):
            began = time.perf_counter()
            for piece in self.call.stream(block):
                if isinstance(piece, dict):
                    self.events.append(piece)
                else:
                    self.first_sound_s.append(time.perf_counter() - began)
                    self.sounds.append(piece)
            self.block_s.append(time.perf_counter() - began)

    def wait(self, seconds: float, until_speaking: bool | None = None) -> None:
        """Keep quiet for `seconds`, or until the assistant is, or is not, speaking."""
        for _ in range(round(seconds * VOICE_RATE / self.block)):
            if self.is_speaking == until_speaking:
                return
            self.play(np.zeros(self.block, np.float32))

    def answer(self, longest: float = 60) -> None:
        """Let it answer."""
        self.wait(3.5, until_speaking=True)
        self.wait(longest, until_speaking=False)

    def text(self, kind: str, since: float = 0) -> str:
        return " ".join(event["text"] for event in self.events if event["type"] == kind and event["t"] >= since)

    def spans(self) -> list[Span]:
        """When the assistant was audible, on the input's clock."""
        return audible(np.concatenate(self.sounds), self.block / VOICE_RATE)


def backlog(block_s: Sequence[float] | np.ndarray, period_s: float) -> np.ndarray:
    """How far behind the clock an engine is when each block arrives, given the compute time of each."""
    behind = np.cumsum(np.append(0, np.subtract(block_s, period_s)))[:-1]
    return behind - np.minimum.accumulate(behind)
