"""How much each 40 ms tick sounds like the nearest voice. It is a cue that the backbone reads, and decides nothing."""

from collections import deque
from collections.abc import Mapping

import numpy as np

from bothways.ears.mel import BANDS, Mel
from bothways.weights import Matrix

ROWS_PER_TICK = 4
FEATURES = 2 * BANDS + 2
WIDTH = 96
PEAK_FALL = 0.01
"""In bels a tick, which is 2.5 dB a second."""
PHRASE_TICKS, LULL_TICKS = 25, 750


class Scaler:
    """Measures each tick against the recent peak, so that loud and quiet recordings look alike.

    Two more features follow the spectrum: the loudest tick of the last second, and the least that this has been in
    the last thirty. That lull is the level of whatever goes on behind the user, such as a television.
    """

    def __init__(self) -> None:
        self.peak = -6.0
        self._levels: deque[float] = deque(maxlen=PHRASE_TICKS)
        self._phrases: deque[float] = deque(maxlen=LULL_TICKS)

    def features(self, mel: Mel) -> Matrix:
        ticks = mel.reshape(-1, 2, ROWS_PER_TICK // 2, BANDS).mean(2).reshape(-1, 2 * BANDS)
        ticks = np.pad(ticks, ((0, 0), (0, 2)))
        for tick in ticks:
            self._levels.append(float(tick[:-2].max()))
            self.peak, phrase = max(self._levels[-1], self.peak - PEAK_FALL, -6.0), max(self._levels)
            if len(self._levels) == PHRASE_TICKS:
                self._phrases.append(phrase)
            tick[-2:] = phrase, min(self._phrases, default=phrase)
            tick -= self.peak
        ticks[:, -2:] *= 3
        return np.maximum(ticks, -7) / 2 + 2


def widened(weights: Mapping[str, Matrix]) -> dict[str, Matrix]:
    """A filter of format 1 reads only the spectrum."""
    enter = weights["enter.weight"]
    return {**weights, "enter.weight": np.pad(enter, ((0, 0), (0, FEATURES - enter.shape[1])))}


class Voicing:
    """One call's filter: a linear layer, a GRU and a logistic output."""

    def __init__(self, weights: Mapping[str, Matrix]) -> None:
        self._weights = widened(weights)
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
