"""The benchmark's users: text in seeded voices that training never hears, with the time of each word."""

import random
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.signal import fftconvolve

from bothways.clock import Audio
from bothways.corpus.voices import Utterance, kept, samples

Split = Literal["dev", "test"]
VOICES = ("en_US-john-medium", "en_GB-cori-high")
VARIANTS = 60
"""Speakers in all. Every third one belongs to `dev`."""


@dataclass(frozen=True)
class Speaker:
    voice: str
    speed: float = 1
    pitch: float = 1
    level: float = 0.06
    """The root mean square of the speech."""
    room_s: float = 0.2
    """How long the room rings."""
    floor_db: float = -45
    """The noise floor, against the speech."""
    seed: int = 0

    def say(self, text: str, pause: tuple[int, float] | None = None) -> Utterance:
        """From the first sound to the end of the room's ring, without the floor. `pause` is as for `paused`."""
        dry = kept(self.voice, text).varied(self.speed, self.pitch)
        spoken = Utterance(dry.sound * np.float32(self.level / dry.sound.std()), dry.words)
        if pause:
            spoken = spoken.paused(*pause)
        taps = samples(self.room_s)
        room = np.random.default_rng(self.seed).standard_normal(taps) * np.exp(-6.9 * np.arange(taps) / taps)
        room *= 0.2 / np.linalg.norm(room)
        room[0] = 1
        return Utterance(fftconvolve(spoken.sound, room).astype(np.float32), spoken.words)

    def floor(self, count: int) -> Audio:
        """The microphone's own noise, to lay under a whole case."""
        noise = np.random.default_rng(self.seed).standard_normal(count, np.float32)
        return noise * np.float32(self.level * 10 ** (self.floor_db / 20))


def speaker(key: object, split: Split = "test") -> Speaker:
    """The same key gives the same speaker."""
    number = random.Random(f"speaker {key}").choice([n for n in range(VARIANTS) if (n % 3 == 0) == (split == "dev")])
    rng = random.Random(f"variant {number}")
    speed, pitch, level = rng.uniform(0.9, 1.15), rng.uniform(0.9, 1.12), 10 ** (rng.uniform(-30, -20) / 20)
    # The second voice takes four times as long to synthesise, so it has a third of the variants.
    return Speaker(VOICES[number % 9 >= 6], speed, pitch, level, rng.uniform(0.1, 0.35), rng.uniform(-50, -35), number)
