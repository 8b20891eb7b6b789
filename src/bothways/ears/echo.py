"""Takes the assistant's own sound out of what the microphone heard, with WebRTC's AEC3.

AEC3 assumes an echo until it has learned otherwise, and meanwhile mutes a user who speaks over the reply. So it runs
only while an echo of what was played is found in the input. At all other times the input passes untouched.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pywebrtc_audio import EchoCanceller

from bothways.clock import EAR_BLOCK, EAR_RATE, Audio

LONGEST_DELAY = round(0.8 * EAR_RATE)
FOUND_ABOVE = 8.0
"""The correlation's peak over its surroundings. Unrelated voices stay under 6, and an echo 9 to 24."""
LOST_AFTER = 16
"""Blocks of our own sound with no echo, as when headphones are plugged in."""
_IDLE_AFTER = 8
_REPLAYED = 3
"""Earlier blocks from which a new canceller learns."""
_LEAD = round(0.04 * EAR_RATE)
"""AEC3 finds short delays fastest and long ones never, so it is given our sound this much before the echo."""
_SIZE, _HOP, _AROUND = 16384, 160, 400
_BAND = np.abs(np.fft.rfftfreq(_SIZE, 1 / EAR_RATE) - 3600) < 3450
_WINDOW = np.sqrt(np.hanning(2 * _HOP + 1)[:-1], dtype=np.float32)
_HISS = np.random.default_rng(0).normal(0, 2e-4, EAR_BLOCK).astype(np.float32)
"""Added for the search alone: a scrap of sound amid digital silence would match any click."""


class Canceller:
    """One call's state."""

    def __init__(self) -> None:
        self.delay: int | None = None
        """The echo's delay in samples, while there is one."""
        self._heard = np.zeros((_REPLAYED + 1) * EAR_BLOCK, np.float32)
        self._played = np.zeros(len(self._heard) + LONGEST_DELAY, np.float32)
        self._flat = np.zeros(_SIZE, np.float32)
        self._match = np.zeros(LONGEST_DELAY, np.float32)
        self._aec: EchoCanceller | None = None
        self._idle, self._missed = _IDLE_AFTER, 0

    def clean(self, heard: Audio, played: Audio) -> Audio:
        """One block of each, for the same stretch of time. While an echo is removed, the result is 8 ms late."""
        self._idle = 0 if played.any() else self._idle + 1
        if self._idle > _IDLE_AFTER:
            return heard
        self._heard, self._played = _shifted(self._heard, heard), _shifted(self._played, played)
        self._follow(self._correlate(heard, played))
        return self._aec.process(self._heard[-EAR_BLOCK:], self._source(1)) if self._aec else heard

    def _correlate(self, heard: Audio, played: Audio) -> int | None:
        """The delay at which the last few blocks hold an echo, by cross-correlation with the phase transform."""
        self._flat = _shifted(self._flat, _flattened(played))
        cross = np.fft.rfft(self._flat) * np.fft.rfft(_flattened(heard + _HISS), _SIZE).conj()
        by_delay = np.fft.irfft(cross * (_BAND / (np.abs(cross) + 1e-9)))[_SIZE - EAR_BLOCK :: -1]
        self._match = 0.7 * self._match + by_delay[:LONGEST_DELAY]
        peak = int(np.abs(self._match).argmax())
        around = self._match[max(0, peak - _AROUND) : peak + _AROUND]
        return peak if abs(self._match[peak]) > FOUND_ABOVE * around.std() + 0.01 else None

    def _follow(self, found: int | None) -> None:
        if found is None:
            self._missed += bool(self._aec and self._source(1).std() > 0.01)
            if self._missed >= LOST_AFTER:
                self.delay = self._aec = None
            return
        self._missed = 0
        # A drifting clock moves the peak a little, and a room has several.
        near = self._match[max(0, (self.delay or 0) - _HOP) : (self.delay or 0) + _HOP]
        if self.delay is None or abs(self._match[found]) > 1.5 * np.abs(near).max():
            self.delay, self._aec = found, EchoCanceller(EAR_RATE)
            self._aec.process(self._heard[:-EAR_BLOCK], self._source(_REPLAYED + 1)[:-EAR_BLOCK])

    def _source(self, blocks: int) -> Audio:
        """What was played just before the echo in the last blocks."""
        end = len(self._played) - max(0, (self.delay or 0) - _LEAD)
        return self._played[end - blocks * EAR_BLOCK : end]


def _shifted(history: Audio, block: Audio) -> Audio:
    return np.concatenate([history[len(block) :], block], dtype=np.float32)


def _flattened(block: Audio) -> Audio:
    """With the same level at every pitch and moment, so that the onsets of two voices do not look alike."""
    spectra = np.fft.rfft(sliding_window_view(np.pad(block, _HOP), 2 * _HOP)[::_HOP] * _WINDOW)
    frames = np.fft.irfft(spectra / (np.abs(spectra) + 1e-3)) * _WINDOW
    return (frames[:-1, _HOP:] + frames[1:, :_HOP]).ravel().astype(np.float32)
