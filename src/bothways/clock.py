"""The one clock that hearing, speech and actions share."""

import math

import numpy as np
from numpy.typing import NDArray

Audio = NDArray[np.float32]
"""Mono samples between -1 and 1."""

BLOCK_S = 0.16
TICK_S = 0.04
"""The length of one speech token, and the step of the ear's voicing."""
TICKS_PER_BLOCK = 4
FRAMES_PER_BLOCK = 2

EAR_RATE = 16_000
VOICE_RATE = 24_000
EAR_TICK = round(TICK_S * EAR_RATE)
EAR_BLOCK = round(BLOCK_S * EAR_RATE)
VOICE_BLOCK = round(BLOCK_S * VOICE_RATE)


def block_at(t: float) -> int:
    """The first block that ends at or after `t`."""
    return max(0, math.ceil(t / BLOCK_S - 1e-6) - 1)


def end_of(block: int) -> float:
    """When a block's input is complete, which is when its output takes effect."""
    return round((block + 1) * BLOCK_S, 6)
