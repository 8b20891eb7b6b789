"""What the real ear makes of real recordings, so that the backbone does not learn from the simulator alone."""

import numpy as np

from bothways.clock import EAR_BLOCK, EAR_TICK, TICKS_PER_BLOCK
from bothways.data.acoustics import Acoustics, voiced_ticks
from bothways.data.corpus import Clip
from bothways.dialogue import Trace
from bothways.ears.whisper import Ear


def trace(ear: Ear, clip: Clip, acoustics: Acoustics) -> Trace | None:
    """From the first voiced block until just after the last. None if the ear found no words, or heard on too long."""
    clean = np.pad(clip.load(), (0, 4 * EAR_BLOCK))
    spoken = np.flatnonzero(voiced_ticks(clean[: -4 * EAR_BLOCK]))
    sound = acoustics.degrade(clean, 0.4, 15)
    blocks: Trace = []
    for end in range(EAR_BLOCK, min(len(sound), (spoken.max(initial=0) + 16) * EAR_TICK) + 1, EAR_BLOCK):
        ear.hear(sound[end - EAR_BLOCK : end], talking=False)
        if blocks or ear.cues.voiced:
            blocks.append((ear.cues.recent[-TICKS_PER_BLOCK:], ear.cues.reading))
    return blocks if ear.cues.reading and ear.cues.quiet >= 2 * TICKS_PER_BLOCK else None
