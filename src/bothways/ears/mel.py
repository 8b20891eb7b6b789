"""Whisper's log-mel spectrum, computed causally."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from bothways.clock import EAR_RATE, Audio

BANDS = 80
HOP = 160
FFT = 400
HISTORY = FFT - HOP
"""Samples before a stretch of audio that its first spectrum also covers."""
Mel = NDArray[np.float32]
"""log10 power, one row every 10 ms."""


@cache
def _filters() -> tuple[Audio, Audio]:
    """The Hann window and Slaney's mel filters: linear below 1 kHz, logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(EAR_RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(FFT, 1 / EAR_RATE)
    bank = [np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(BANDS)]
    return np.hanning(FFT + 1)[:-1].astype(np.float32), np.array(bank, np.float32).T


def log_mel(audio: Audio, before: Audio | None = None) -> Mel:
    """One row for each hop of `audio`, ending with it. `before` holds the HISTORY samples that precede it."""
    window, bank = _filters()
    padded = np.concatenate([np.zeros(HISTORY, np.float32) if before is None else before, audio])
    spectrum = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, FFT)[::HOP] * window)
    # einsum keeps this small product off the BLAS thread pool, which would fight the models' for the cores.
    return np.log10(np.maximum(np.einsum("tf,fb->tb", spectrum.real**2 + spectrum.imag**2, bank), 1e-12))


def whisper_input(mel: Mel) -> Mel:
    """Scale a window as Whisper expects, with its peak at a fixed level so that loudness does not matter."""
    return (np.maximum(mel - mel.max(), -8) + 5) / 4


FLOOR = -0.75
"""What `whisper_input` makes of silence."""
TAIL = 16
"""Encoder positions of silence after every window. The adapter learns to read them as the end of 30 s of padding."""
