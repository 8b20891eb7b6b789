"""DuplexSLA's own ear: causal features and no words. The backbone writes the transcript.

Log-mel rows go through two convolutions over frequency and a stack of causal convolutions over 40 ms ticks. Two ticks
make a frame, which stands in for a token's embedding. `train/sla_ear.py` holds the same network in PyTorch.
"""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bothways.batching import Batched
from bothways.clock import Audio
from bothways.ears.mel import BANDS, HISTORY, log_mel
from bothways.weights import Matrix

Levels = NDArray[np.uint8]
"""Log-mel rows in steps of half a decibel. Zero is silence."""
FLOOR, STEP = -10.0, 0.05
ROWS_PER_TICK, TICKS_PER_FRAME = 4, 2
SPAN, STRIDE = 5, 2
"""Of the convolutions over frequency."""
KERNEL = 7
EPSILON = 1e-5


def levels(audio: Audio, before: Audio | None = None) -> Levels:
    return np.rint((log_mel(audio, before) - FLOOR) / STEP).clip(0, 255).astype(np.uint8)


def levelled(windows: Any) -> Any:
    """Two ticks of levels in the last two axes, with most of their loudness taken out. For NumPy and PyTorch."""
    return (windows - 0.8 * windows.mean((-2, -1))[..., None, None] - 20) / 24


def reach(depth: int) -> int:
    """An even number of ticks, beyond which earlier sound does not matter."""
    return depth * (KERNEL - 1) + 2


def ear_shape(weights: Mapping[str, Sized]) -> tuple[int, int]:
    """Width and depth."""
    return len(weights["enter.bias"]), sum(name.endswith(".mix.weight") for name in weights)


class FeatureEar:
    def __init__(self, weights: Mapping[str, Matrix]) -> None:
        self._weights = weights
        width, depth = ear_shape(weights)
        blank: list[np.ndarray] = [np.zeros((ROWS_PER_TICK, BANDS), np.uint8)]
        blank += [np.zeros((KERNEL - 1, width), np.float32)] * depth
        self.run = Batched(self._run)
        self.after_silence = self._run([(np.zeros((reach(depth) * ROWS_PER_TICK, BANDS), np.uint8), blank)])[0][1]

    def open(self) -> "FeatureHearing":
        return FeatureHearing(self)

    def _run(self, questions: Sequence[tuple[Levels, list[np.ndarray]]]) -> list[tuple[Matrix, list[np.ndarray]]]:
        """Equally long sounds, each with what every layer last saw of its call."""
        pasts = (np.stack(layer) for layer in zip(*(past for _, past in questions), strict=True))
        rows = np.concatenate([next(pasts), np.stack([sound for sound, _ in questions])], 1)
        kept = [rows[:, -ROWS_PER_TICK:]]
        x = levelled(sliding_window_view(rows.astype(np.float32), 2 * ROWS_PER_TICK, 1)[:, ::ROWS_PER_TICK])
        for name in ("bands.0", "bands.2"):
            x = sliding_window_view(x, SPAN, 2)[:, :, ::STRIDE]
            x = np.maximum(self._linear(name, x.reshape(*x.shape[:3], -1)), 0)
        x = self._norm("entered", self._linear("enter", x.swapaxes(2, 3).reshape(*x.shape[:2], -1)))
        for index, past in enumerate(pasts):
            layer = f"layers.{index}."
            seen = np.concatenate([past, x], 1)
            kept.append(seen[:, 1 - KERNEL :])
            mixed = np.einsum(
                "btck,ck->btc", sliding_window_view(seen, KERNEL, 1), self._weights[layer + "mix.weight"][:, 0]
            )
            values, gates = np.split(self._linear(layer + "up", self._norm(layer + "norm", mixed)), 2, -1)
            x = x + self._linear(layer + "down", values * np.maximum(gates, 0))
        frames = self._linear("leave", self._norm("norm", x).reshape(len(x), -1, TICKS_PER_FRAME * x.shape[2]))
        return [(frames[call], [layer[call] for layer in kept]) for call in range(len(frames))]

    def _linear(self, name: str, x: np.ndarray) -> np.ndarray:
        weight = self._weights[name + ".weight"]
        return x @ weight.reshape(len(weight), -1).T + self._weights[name + ".bias"]

    def _norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON)
        return x * self._weights[name + ".weight"] + self._weights[name + ".bias"]


class FeatureHearing:
    """One call's ear, which begins as if after a long silence."""

    def __init__(self, ear: FeatureEar) -> None:
        self._ear, self._past, self._before = ear, ear.after_silence, np.zeros(HISTORY, np.float32)

    def hear(self, audio: Audio) -> list[Matrix]:
        frames, self._past = self._ear.run((levels(audio, self._before), self._past))
        self._before = audio[-HISTORY:]
        return list(frames)
