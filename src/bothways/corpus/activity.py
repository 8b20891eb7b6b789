"""Where a channel of a recording holds sound, by level. It prepares data, and takes no turn for any model."""

from collections.abc import Iterable

import numpy as np

from bothways.clock import EAR_RATE, TICK_S, Audio
from bothways.data.acoustics import tick_levels_db

Span = tuple[float, float]
SILENT_DB = -70
BLEED_DB = 15
"""A sound is taken to come from the other channel if it is this much fainter here, each against its own peak."""
LONGEST_SPAN_S = 25


def levels_and_peak(sound: Audio) -> tuple[Audio, float]:
    """The peak passes over clicks."""
    levels = tick_levels_db(np.pad(sound, (0, round(TICK_S * EAR_RATE))))
    return levels, float(np.median(np.sort(levels)[-max(8, len(levels) // 50) :]))


def spans(sound: Audio, other: Audio | None = None) -> list[Span]:
    """Stretches of sound between pauses of 0.2 s or more."""
    levels, peak = levels_and_peak(sound)
    voiced = levels > max(SILENT_DB, peak - 36, min(float(np.percentile(levels, 10)) + 6, peak - 8))
    if other is not None:
        theirs, their_peak = levels_and_peak(other)
        theirs = np.max([np.roll(theirs, lag) for lag in range(3)], 0)
        voiced &= (levels - peak > theirs - their_peak - BLEED_DB) | (levels > theirs) | (levels > peak - BLEED_DB)
    found = []
    runs = joined(((tick * TICK_S, (tick + 1) * TICK_S) for tick in np.flatnonzero(voiced).tolist()), 0.19)
    for start, end in runs:
        while end - start > LONGEST_SPAN_S:
            first = round((start + LONGEST_SPAN_S / 2) / TICK_S)
            cut = (first + int(levels[first:][: round(LONGEST_SPAN_S / 2 / TICK_S)].argmin())) * TICK_S
            found.append((start, start := cut))
        found.append((start, min(end, len(sound) / EAR_RATE)))
    return [(start, end) for start, end in found if end - start > 1.5 * TICK_S]


def joined(parts: Iterable[Span], gap_s: float, longest_s: float = np.inf) -> list[Span]:
    whole: list[Span] = []
    for start, end in parts:
        if whole and round(start - whole[-1][1], 6) <= gap_s and end - whole[-1][0] <= longest_s:
            start = whole.pop()[0]
        whole.append((start, end))
    return whole


def excerpt(sound: Audio, span: Span, margin_s: float = 0.1) -> tuple[Audio, float]:
    """With a margin, and when it begins."""
    start = max(0, span[0] - margin_s)
    return sound[round(start * EAR_RATE) : round((span[1] + margin_s) * EAR_RATE)], start
