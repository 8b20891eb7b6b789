"""What a recipe trains on: a timed dialogue with its sound."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bothways.dialogue import Dialogue

Stereo = NDArray[np.float32]
"""16 kHz samples between -1 and 1, in a column for each channel."""
ASSISTANT, USER = 0, 1
"""The channels: the assistant is on the left."""


@dataclass(frozen=True)
class Speakers:
    """Names by which to split a corpus. They are empty where nobody knows."""

    assistant: str = ""
    user: str = ""


@dataclass(eq=False)
class Sample:
    name: str
    dialogue: Dialogue
    audio: Stereo | None = None
    speakers: Speakers = Speakers()
