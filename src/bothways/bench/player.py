"""A user who can wait for the assistant, and what is scored from its sound."""

import time

import numpy as np

from bothways.clock import BLOCK_S, VOICE_BLOCK, VOICE_RATE, Audio
from bothways.engine.call import Call, Event

AUDIBLE = 0.01


class Player:
    """Plays sound to a call one block at a time, and keeps what comes back."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.events: list[Event] = []
        self.block_s: list[float] = []
        """The compute time of each block."""
        self.first_sound_s: list[float] = []
        """For each block, the compute time until its sound was out."""
        self.sounds: list[Audio] = []

    @property
    def now(self) -> float:
        return len(self.sounds) * BLOCK_S

    @property
    def is_speaking(self) -> bool:
        return any(sound.any() for sound in self.sounds[-4:])

    def play(self, audio: Audio) -> None:
        for block in np.pad(audio, (0, -len(audio) % VOICE_BLOCK)).reshape(-1, VOICE_BLOCK):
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
        for _ in range(round(seconds / BLOCK_S)):
            if self.is_speaking == until_speaking:
                return
            self.play(np.zeros(VOICE_BLOCK, np.float32))

    def answer(self, longest: float = 60) -> None:
        """Let it answer."""
        self.wait(3.5, until_speaking=True)
        self.wait(longest, until_speaking=False)

    def text(self, kind: str, since: float = 0) -> str:
        return " ".join(event["text"] for event in self.events if event["type"] == kind and event["t"] >= since)

    def spans(self) -> list[tuple[float, float]]:
        """When the assistant was audible, on the input's clock. Pauses under 0.45 s do not count."""
        loud = np.flatnonzero(np.abs(np.concatenate(self.sounds)) > AUDIBLE) / VOICE_RATE + BLOCK_S
        runs = np.split(loud, np.flatnonzero(np.diff(loud) > 0.45) + 1)
        return [(float(run[0]), float(run[-1])) for run in runs if len(run)]
