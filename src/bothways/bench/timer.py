"""The simplest turn-taker: reply once Silero has heard nothing for a while. One pass serves every threshold."""

import math

from bothways.bench.cascade import WINDOW_S, silences
from bothways.bench.cases import Case
from bothways.bench.figures import Scored
from bothways.bench.scene import Scene
from bothways.bench.scoring import Seen, verdict
from bothways.corpus.voices import samples

THRESHOLDS_S = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6)


def sweep(case: Case) -> dict[float, Scored]:
    """For a normal or pause case."""
    scene, scored = Scene(case), {}
    found = silences(scene.microphone(0, samples(scene.request.end + THRESHOLDS_S[-1] + 1), []))
    for threshold in THRESHOLDS_S:
        wait = round(threshold / WINDOW_S) * WINDOW_S
        spans = [(start + wait, math.inf) for start, length in found if length >= wait]
        result = verdict(scene, Seen(math.inf, spans[:1]))
        assert result
        scored[threshold] = Scored("timer", case.scenario, case.number, not result.why, delay_s=result.delay_s)
    return scored
