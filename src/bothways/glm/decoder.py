"""Speech codes to sound at 22,050 Hz, as they arrive.

Every ten codes, the flow draws the reply's last 2.4 s again, with the mel that is already fixed as its prompt. The
newest frames were drawn knowing nothing of what follows, so they are held back and faded into the next drawing.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from bothways.backbone.graphs import Graphed
from bothways.batching import Batched, together
from bothways.clock import Audio
from bothways.glm.flow import Flow, load_flow
from bothways.glm.hift import Hift, load_hift
from bothways.glm.sizes import BANDS, FRAME, RATE, frames_of, read_sizes
from bothways.glm.tensors import half_precision

STEP_CODES = 10
WINDOW_CODES = 30
HELD_FRAMES = 34
"""The overlap that the decoder's makers stream with."""
LAG_S = (HELD_FRAMES + 1) * FRAME / RATE
"""Codes end within a frame, which adds one."""
_VOCODED_FRAMES = 128
"""The held and the new frames, and more before them than the vocoder can see."""
_BATCHES = (1, 2, 4, 8, 16, 24, 32)

Arrays = tuple[np.ndarray, ...]


class Decoder:
    """The networks that all calls share."""

    def __init__(self, flow: Flow, hift: Hift, device: str | torch.device = "cpu") -> None:
        self.device, self.sizes = torch.device(device), hift.sizes
        self.flow, self.hift = (
            each.to(self.device, torch.float32).eval().requires_grad_(False) for each in (flow, hift)
        )
        estimator = Graphed(flow.estimator.to(half_precision(self.device)))
        self.draw = Batched(partial(self._run, lambda *inputs: (flow(*inputs, estimator),)), gathers=True)
        self.vocode = Batched(partial(self._run, hift), gathers=True)

    @classmethod
    def load(cls, folder: Path, device: str | torch.device = "cpu") -> "Decoder":
        sizes = read_sizes(folder / "config.yaml")
        return cls(load_flow(folder / "flow.pt", sizes), load_hift(folder / "hift.pt", sizes), device)

    def open(self, seed: int) -> "Decoding":
        return Decoding(self, seed)

    def warm(self, calls: int) -> None:
        """On a GPU, record the graphs that this many calls can need, so that none of them waits for it."""
        if self.device.type == "cuda":
            for size in reversed(_BATCHES[: _BATCHES.index(_batch(calls)) + 1]):
                together([lambda: self.open(0).push([0] * WINDOW_CODES)] * size)

    def _run(self, network: Callable[..., Sequence[Tensor]], questions: list[Arrays]) -> list[Arrays]:
        """Both networks normalise or attend over time, so only windows of one length share a run.

        A reply's first two windows are short, and all later ones alike. Spare rows repeat the first.
        """
        answers: dict[int, Arrays] = {}
        lengths = [question[0].shape[-1] for question in questions]
        for _, group in groupby(sorted(range(len(lengths)), key=lengths.__getitem__), lengths.__getitem__):
            alike = list(group)
            for at in range(0, len(alike), _BATCHES[-1]):
                rows = alike[at : at + _BATCHES[-1]]
                spare = rows[:1] * (_batch(len(rows)) - len(rows)) if self.device.type == "cuda" else []
                outputs = self._stacked(network, [questions[row] for row in rows + spare])
                answers |= {row: tuple(output[index] for output in outputs) for index, row in enumerate(rows)}
        return [answers[row] for row in range(len(questions))]

    def _stacked(self, network: Callable[..., Sequence[Tensor]], questions: list[Arrays]) -> Arrays:
        inputs = [torch.from_numpy(np.stack(column)).to(self.device) for column in zip(*questions, strict=True)]
        # cuDNN's attention would compile a kernel for every shape.
        backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        with torch.inference_mode(), sdpa_kernel(backends):
            return tuple(output.cpu().numpy() for output in network(*inputs))


def _batch(rows: int) -> int:
    return next((size for size in _BATCHES if size >= rows), _BATCHES[-1])


class Decoding:
    """One reply. Its arrays end at the newest frame, and a frame keeps its noise however often it is drawn."""

    def __init__(self, decoder: Decoder, seed: int) -> None:
        self._decoder = decoder
        self._for_mel, self._for_sound = np.random.default_rng(seed).spawn(2)
        self._offsets = np.append(0, self._for_sound.random(decoder.sizes.overtones)).astype(np.float32)
        self._codes: list[int] = []
        self._count, self._phase = 0, 0.0
        self._mel, self._noise = np.zeros((2, 0, BANDS), np.float32)
        self._hiss, self._tail = np.zeros((2, 0), np.float32)

    def push(self, codes: Sequence[int]) -> Audio:
        """The sound that these codes fix: all of the reply so far but its last HELD_FRAMES."""
        if not all(0 <= code < self._decoder.sizes.codes for code in codes):
            raise ValueError(f"a speech code must be between 0 and {self._decoder.sizes.codes - 1}")
        pieces = [self._tail[:0]]
        while len(codes):
            room = STEP_CODES - self._count % STEP_CODES
            pieces.append(self._advance(codes[:room]))
            codes = codes[room:]
        return np.concatenate(pieces)

    def flush(self) -> Audio:
        """The held frames' sound, which is already made. It ends the reply."""
        tail, self._tail = self._tail, self._tail[:0]
        return tail

    def _advance(self, codes: Sequence[int]) -> Audio:
        before = frames_of(self._count)
        self._count += len(codes)
        new, held = frames_of(self._count) - before, min(before, HELD_FRAMES)
        # Whole blocks leave, so that the encoder's blocks stay where they were.
        self._codes = [*self._codes[STEP_CODES * (len(self._codes) == WINDOW_CODES) :], *codes]
        self._draw(held, new)
        return self._vocode(held, new)

    def _draw(self, held: int, new: int) -> None:
        longest, frames = frames_of(WINDOW_CODES), frames_of(len(self._codes))
        self._mel = np.concatenate([self._mel, np.zeros((new, BANDS), np.float32)])[-longest:]
        self._noise = np.concatenate([self._noise, self._for_mel.standard_normal((new, BANDS), np.float32)])[-longest:]
        prompt = np.pad(self._mel[-frames : -held - new], ((0, held + new), (0, 0)))
        [drawn] = self._decoder.draw((np.array(self._codes, np.int64), prompt.T, self._noise[-frames:].T))
        self._mel[-held - new :] = _faded(self._mel[-held - new : -new].T, drawn[:, -held - new :]).T

    def _vocode(self, held: int, new: int) -> Audio:
        mel = self._mel[-_VOCODED_FRAMES:]
        hiss = self._for_sound.standard_normal(new * FRAME, np.float32)
        self._hiss = np.concatenate([self._hiss, hiss])[-len(mel) * FRAME :]
        start, fixed = len(mel) - held - new, max(0, held + new - HELD_FRAMES)
        sound, phases = self._decoder.vocode((mel.T, np.array(start), np.array(self._phase), self._offsets, self._hiss))
        sound = _faded(self._tail[:FRAME], sound[start * FRAME :])
        self._phase, self._tail = phases[start + fixed], sound[fixed * FRAME :]
        return sound[: fixed * FRAME]


def _faded(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """`new`, with `old` fading out over its start. Time is the last axis."""
    length, mixed = old.shape[-1], new.copy()
    mixed[..., :length] += (old - new[..., :length]) * np.cos(np.linspace(0, np.pi / 2, length + 2)[1:-1]) ** 2
    return mixed
