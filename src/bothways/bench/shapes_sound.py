"""GLM-4-Voice's speech tokenizer and decoder, with random weights, round a scripted call."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from bothways.batching import Batched
from bothways.clock import EAR_RATE
from bothways.glm.shapes import Size, random_decoder, random_ear
from bothways.layouts.bayling import PAPER

SOUND_BYTES = 5 * 10**9
SOUND_BYTES_PER_CALL = 200 * 10**6


class Sound:
    warm_up_blocks = 2
    """By then the decoder's window is full, for a reply that was already under way."""

    def __init__(self, size: Size, device: torch.device, calls: int) -> None:
        self._ear, self._decoder = random_ear(size, device), random_decoder(size, device)
        self._decoder.warm(calls)
        self._noise = np.random.default_rng(0).normal(0, 0.05, 30 * EAR_RATE).astype(np.float32)
        self.stages: dict[str, Batched[Any, Any]] = {
            "speech_tokenizer": self._ear.read,
            "flow": self._decoder.draw,
            "vocoder": self._decoder.vocode,
        }

    def around(self, step: Callable[[], Sequence[int]], rng: random.Random) -> Callable[[], None]:
        """`step` between an ear, which starts at any point of its window, and a voice, which runs during replies."""

        def blocks() -> Iterator[None]:
            hearing, decoding, samples = self._ear.open(), None, round(PAPER.block_s * EAR_RATE)
            hearing.hear(self._noise[: samples * rng.randrange(len(self._noise) // samples)])
            while True:
                hearing.hear(self._noise[(at := rng.randrange(len(self._noise) - samples)) : at + samples])
                if codes := step():
                    (decoding := decoding or self._decoder.open(0)).push(codes)
                else:
                    decoding = None
                yield

        return blocks().__next__
