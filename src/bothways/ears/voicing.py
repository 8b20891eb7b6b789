"""How much each 40 ms tick sounds like a voice. It is a cue that the backbone reads, and decides nothing."""

from collections.abc import Mapping

import numpy as np

from bothways.ears.mel import BANDS, Mel
from bothways.weights import Matrix

ROWS_PER_TICK = 4
FEATURES = 2 * BANDS
WIDTH = 96
PEAK_FALL = 0.01
"""In bels a tick, which is 2.5 dB a second."""


class Scaler:
    """Measures each tick against the recent peak, so that loud and quiet recordings look alike."""

    def __init__(self) -> None:
        self.peak = -6.0

    def features(self, mel: Mel) -> Matrix:
        ticks = mel.reshape(-1, 2, ROWS_PER_TICK // 2, BANDS).mean(2).reshape(-1, FEATURES)
        for tick in ticks:
            self.peak = max(float(tick.max()), self.peak - PEAK_FALL, -6.0)
            tick -= self.peak
        return np.maximum(ticks, -7) / 2 + 2


class Voicing:
    """One call's filter: a linear layer, a GRU and a logistic output."""

    def __init__(self, weights: Mapping[str, Matrix]) -> None:
        self._weights = weights
        self._scaler = Scaler()
        self._state = np.zeros(WIDTH, np.float32)

    def push(self, mel: Mel) -> list[float]:
        return [self._step(tick) for tick in self._scaler.features(mel)]

    def _step(self, tick: Matrix) -> float:
        w = self._weights
        x = np.maximum(w["enter.weight"] @ tick + w["enter.bias"], 0)
        new = (w["memory.weight_ih_l0"] @ x + w["memory.bias_ih_l0"]).reshape(3, WIDTH)
        old = (w["memory.weight_hh_l0"] @ self._state + w["memory.bias_hh_l0"]).reshape(3, WIDTH)
        reset, keep = _sigmoid(new[:2] + old[:2])
        self._state = keep * self._state + (1 - keep) * np.tanh(new[2] + reset * old[2])
        return float(_sigmoid(w["leave.weight"] @ self._state + w["leave.bias"])[0])


def _sigmoid(x: Matrix) -> Matrix:
    return (1 + np.tanh(x / 2)) / 2
