"""How final the last syllables sound: a projection of the encoder's newest states. It is a cue, and decides nothing."""

from collections.abc import Mapping

import numpy as np

from bothways.ears.mel import TAIL
from bothways.ears.reader import Memory
from bothways.weights import Matrix

STRETCHES = (-20, -10, -4, 0, 2)
"""The borders of the stretches that are averaged, in the encoder's 20 ms frames from the end of the voice."""


def newest_states(memory: Memory, quiet_ticks: int) -> Matrix:
    states = memory[-1][0].transpose(1, 0, 2)
    end = len(states) - TAIL - 2 * quiet_ticks
    frames = np.clip(end + np.arange(STRETCHES[0], STRETCHES[-1]), 0, None)
    stretches = np.split(states[frames], np.subtract(STRETCHES[1:-1], STRETCHES[0]))
    return np.concatenate([stretch.mean(0).ravel() for stretch in stretches])


def finality(weights: Mapping[str, Matrix], memory: Memory, quiet_ticks: int) -> float:
    """The log of how much likelier this sound is at the end of an utterance than at a break in one."""
    return float(np.einsum("d,d->", weights["weight"], newest_states(memory, quiet_ticks)) + weights["bias"][0])
