"""Rooms, microphones and noise for training audio."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import soxr
from scipy.signal import fftconvolve, lfilter

from bothways.clock import EAR_RATE, EAR_TICK, Audio
from bothways.data.corpus import Clip


def tick_levels_db(audio: Audio) -> Audio:
    ticks = audio[: len(audio) // EAR_TICK * EAR_TICK].reshape(-1, EAR_TICK)
    return 10 * np.log10(np.mean(np.diff(ticks, axis=1) ** 2 + 0.1 * ticks[:, 1:] ** 2, axis=1) + 1e-12)


def voiced_ticks(clean: Audio) -> np.ndarray:
    """Which ticks of a clean recording hold speech, by level. Closures inside words count as speech."""
    levels = tick_levels_db(clean)
    floor, peak = np.percentile(levels, 5), np.percentile(levels, 97)
    voiced = levels > np.clip(floor + 9, peak - 33, peak - 18)
    spoken = np.flatnonzero(voiced)
    for left, right in pairwise(spoken):
        if right - left <= 3:
            voiced[left:right] = True
    return voiced


class Acoustics:
    def __init__(self, noises: Sequence[Clip], rng: np.random.Generator) -> None:
        self.rng = rng
        self.noises = [sound for clip in noises if (sound := clip.load()).any()]

    def noise(self, samples: int) -> Audio:
        """A recorded noise, coloured noise or a hum, at unit power."""
        rng = self.rng
        kind = rng.random()
        if kind < 0.6 and self.noises:
            sound = self.noises[rng.integers(len(self.noises))]
            sound = np.resize(np.roll(sound, rng.integers(len(sound))), samples)
        elif kind < 0.88:
            sound = lfilter([1], [1, -rng.choice([0, 0.5, 0.9, 0.98, 0.997])], rng.standard_normal(samples))
        else:
            pitch = rng.choice([50, 60, 100, 120, rng.uniform(40, 2000)])
            phase = (2 * np.pi * pitch / EAR_RATE * np.arange(samples)).astype(np.float32)
            sound = np.sum([rng.random() / k * np.sin(k * phase) for k in range(1, rng.integers(2, 8))], axis=0)
            sound += rng.standard_normal(samples) * 10 ** rng.uniform(-4, -1)
        return (sound / (np.sqrt(np.mean(sound**2)) + 1e-6)).astype(np.float32)

    def event(self, samples: int) -> Audio:
        """A recorded noise that breaks a silence, from one of its louder moments."""
        rng, sound = self.rng, self.noises[self.rng.integers(len(self.noises))]
        rises = np.diff(tick_levels_db(np.pad(sound, (EAR_TICK, EAR_TICK)))).clip(0, 20) ** 3 + 1e-6
        start = max(0, rng.choice(len(rises), p=rises / rises.sum()) - 1) * EAR_TICK
        burst = np.pad(
            sound[start : start + rng.integers(samples // 4, samples)], (int(rng.integers(6 * EAR_TICK)), samples)
        )
        return self.degrade(burst[:samples], 0.5, 15)

    def degrade(self, speech: Audio, chance: float, lowest_snr_db: float) -> Audio:
        """`speech` as a worse room and microphone give it, in step with the original."""
        rng = self.rng
        power = np.sqrt(np.percentile(speech**2, 90)) + 1e-4
        if rng.random() < chance * 0.5:
            taps = int(rng.uniform(0.1, 0.6) * EAR_RATE)
            room = rng.standard_normal(taps) * np.exp(-6.9 * np.arange(taps) / taps)
            room *= rng.uniform(0.1, 0.8) / np.linalg.norm(room)
            room[0] = 1
            speech = fftconvolve(speech, room.astype(np.float32))[: len(speech)]
        if rng.random() < chance * 0.5:
            speech = lfilter([1, rng.uniform(-0.7, 0.9)], [1], speech)
        if rng.random() < chance:
            speech = speech + self.noise(len(speech)) * power * 10 ** (-rng.uniform(lowest_snr_db, 45) / 20)
        if rng.random() < 0.1:
            narrow = soxr.resample(soxr.resample(speech, EAR_RATE, 8000), 8000, EAR_RATE)
            speech = np.pad(narrow, (0, 2))[: len(speech)]
        return speech.astype(np.float32)
