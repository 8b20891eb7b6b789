"""The speech decoder at the engine's rate."""

from collections.abc import Sequence

import numpy as np

from bothways.audio import Resampler
from bothways.clock import VOICE_RATE, Audio
from bothways.glm.decoder import LAG_S, Decoder, Decoding
from bothways.glm.sizes import FRAME, RATE


class Voice:
    lag_s = LAG_S

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder

    def open(self, seed: int) -> "Voicing":
        return Voicing(self.decoder.open(seed))


class Voicing:
    def __init__(self, decoding: Decoding) -> None:
        self._decoding, self._resampler = decoding, Resampler(RATE, VOICE_RATE)

    def push(self, codes: Sequence[int]) -> Audio:
        return self._resampler.push(self._decoding.push(codes))

    def flush(self) -> Audio:
        """A frame of silence completes the last code's time, and brings out what the resampler holds."""
        return self._resampler.push(np.pad(self._decoding.flush(), (0, FRAME)))
