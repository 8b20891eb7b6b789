"""An ear with no transcript: the first codebook of Kyutai's Mimi, which is causal and gives 12.5 codes a second."""

from pathlib import Path

import numpy as np
import onnxruntime as ort

from bothways import bases, compiled
from bothways.audio import Resampler
from bothways.clock import EAR_RATE, Audio
from bothways.weights import Matrix

FRAME = 1280
"""Samples at 16 kHz for one code."""
_RATE = 24_000
_MOST_FRAMES = 20
"""In one run, so that memory does not grow with the length of a recording."""


class Mimi:
    def __init__(self, folder: Path, options: ort.SessionOptions) -> None:
        self.encoder = ort.InferenceSession(folder / "encoder.onnx", options, providers=["CPUExecutionProvider"])
        with np.load(folder / "tables.npz") as tables:
            self.projection, self.codebook = tables["projection"], tables["codebook"]
            self.window, self.frequencies = int(tables["window"]), tables["frequencies"]
        self._norms = (self.codebook**2).sum(1)

    def open(self) -> "Listening":
        return Listening(self)

    def distances(self, latents: Matrix) -> Matrix:
        """From each frame to each code: squared, and less a constant of the frame."""
        distances: Matrix = self._norms - 2 * latents @ self.codebook.T
        return distances


class Listening:
    """One call's state. The codes do not depend on how the sound is cut into whole frames."""

    def __init__(self, mimi: Mimi) -> None:
        self._mimi, self._resampler = mimi, Resampler(EAR_RATE, _RATE)
        pasts = [value for value in mimi.encoder.get_inputs() if value.name.startswith("past")]
        self._past = {value.name: np.zeros(value.shape, np.float32) for value in pasts}
        self._before: Matrix | None = None
        self._steps = 0

    def hear(self, audio: Audio) -> list[int]:
        codes: list[int] = self._mimi.distances(self.latents(audio)).argmin(1).tolist()
        return codes

    def latents(self, audio: Audio) -> Matrix:
        size = _MOST_FRAMES * FRAME
        return np.concatenate([self._encode(audio[start : start + size]) for start in range(0, len(audio), size)])

    def _encode(self, audio: Audio) -> Matrix:
        """The encoder takes two steps a frame, and a code reads four."""
        mimi, count = self._mimi, 2 * len(audio) // FRAME
        steps = np.arange(self._steps - mimi.window, self._steps + count)
        age, angles = steps[-count:, None] - steps, np.tile(np.outer(steps[-count:], mimi.frequencies), 2)
        inputs = {
            "audio": self._resampler.push(audio)[:, None],
            "cos": np.cos(angles).astype(np.float32),
            "sin": np.sin(angles).astype(np.float32),
            "bias": np.where((steps >= 0) & (age >= 0) & (age < mimi.window), np.float32(0), np.float32(-1e30)),
        }
        *past, hidden = mimi.encoder.run(None, inputs | self._past)
        before = np.repeat(hidden[:1], 2, 0) if self._before is None else self._before
        self._past, self._before, self._steps = (
            dict(zip(self._past, past, strict=True)),
            hidden[-2:],
            self._steps + count,
        )
        pairs = np.concatenate([before, hidden]).reshape(count // 2 + 1, -1)
        latents: Matrix = np.hstack([pairs[:-1], pairs[1:]]) @ mimi.projection
        return latents


def load_mimi(name: str, options: ort.SessionOptions) -> Mimi:
    """By its name on the hub, or as a folder."""
    base = Path(name) if Path(name).is_dir() else bases.Base(name, ("config.json", "model.safetensors")).folder()

    def build(out: Path) -> None:
        from bothways.ears.mimi_compile import compile_mimi

        compile_mimi(base, out)

    return Mimi(compiled._cached("mimi", base, None, build), options)
