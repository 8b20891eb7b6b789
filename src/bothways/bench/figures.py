"""Scored cases, and the figures that `bench dialogue` makes of them.

    {"format": 1, "seed": 0, "split": "test", "threads": 2,
     "system": "bothways", "scenarios": {NAME: ROW}, "real_voices": {NAME: ROW}, "summary": SUMMARY,
     "peers": {"cascade": {"scenarios": ..., "real_voices": ..., "summary": ...}},
     "tradeoff": [{"system": "timer", "setting": "0.4 s", "n", "accuracy", "delay_s", "delay_with_compute_s"}],
     "cases": [a `Scored` without its recording and words]}

ROW is what `row` returns and SUMMARY what `summary` does. A figure that does not apply is null. `tradeoff` is over the
normal and pause cases: one point for each system, and one for each threshold of the timer.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bothways.bench import Figures
from bothways.bench.agents import Recording, Turn
from bothways.dialogue import Word

FORMAT = 1
ToolCall = tuple[str, dict[str, Any]]


@dataclass
class Scored:
    system: str
    scenario: str
    number: int
    """The case's place in its scenario."""
    right: bool
    why: str = ""
    """What went wrong, as a phrase."""
    real_voice: bool = False
    delay_s: float | None = None
    """Only if it is right."""
    right_with_compute: bool = False
    delay_with_compute_s: float | None = None
    label_right: bool | None = None
    """None if the system writes no labels, or the scenario has none."""
    label_delay_s: float | None = None
    replied_in_3_s: bool | None = None
    overlap_s: float | None = None
    """From the first word of an interruption to the assistant's silence."""
    expected: list[ToolCall] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    history: Sequence[Turn] = ()
    text: str = ""
    heard: str = ""
    said: str = ""
    words: list[Word] = field(default_factory=list)
    """What the user really said, on the recording's clock."""
    marks: dict[str, float] = field(default_factory=dict)
    """The moments that the scoring goes by, such as "turn ends", on the same clock."""
    recording: Recording | None = None
    """Kept for the first few failures of each scenario."""


def wilson(right: int, count: int, z: float = 1.96) -> tuple[float, float]:
    """The 95% interval of a share."""
    middle, half = right + z * z / 2, z * math.sqrt(right * (count - right) / count + z * z / 4)
    return max(0.0, (middle - half) / (count + z * z)), min(1.0, (middle + half) / (count + z * z))


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def percentile(values: Iterable[float | None], rank: float = 50) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.percentile(known, rank)) if known else None


def row(cases: Sequence[Scored]) -> Figures:
    """Delays are medians over the right cases, unless they are named otherwise."""
    return {
        "n": len(cases),
        "accuracy": mean(case.right for case in cases),
        "interval": list(wilson(sum(case.right for case in cases), len(cases))),
        "delay_s": percentile(case.delay_s for case in cases),
        "delay_p90_s": percentile((case.delay_s for case in cases), 90),
        "accuracy_with_compute": mean(case.right_with_compute for case in cases),
        "delay_with_compute_s": percentile(case.delay_with_compute_s for case in cases),
        "delay_with_compute_p90_s": percentile((case.delay_with_compute_s for case in cases), 90),
        "label_accuracy": mean(case.label_right for case in cases),
        "label_delay_s": percentile(case.label_delay_s for case in cases),
        "accuracy_with_history": mean(case.right for case in cases if case.history),
        "accuracy_without_history": mean(case.right for case in cases if not case.history),
    }


def summary(cases: Sequence[Scored]) -> Figures:
    """BayLing's three measures, and the share of cases that wanted no call and got one."""
    return {
        "reply_within_3_s": mean(case.replied_in_3_s for case in cases),
        "stop_within_2_s": mean(
            c.overlap_s is not None and c.overlap_s <= 2 for c in cases if c.scenario == "interrupt"
        ),
        "overlap_s": mean(case.overlap_s for case in cases),
        "unwanted_calls": mean(bool(case.calls) for case in cases if not case.expected),
    }
