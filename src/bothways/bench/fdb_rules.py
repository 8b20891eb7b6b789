"""Full-Duplex-Bench's measures, as functions of timed words and stretches of speech."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial.distance import jensenshannon

from bothways.bench import Figures
from bothways.bench.player import Span
from bothways.corpus.activity import joined
from bothways.dialogue import Word

BIN_S = 0.2


def takes_over(words: Sequence[Word]) -> bool:
    return bool(words) and (len(words) >= 4 or words[-1].end - words[0].start >= 1)


def turn(words: Sequence[Word], since: float) -> Figures:
    """A reply that begins before `since` counts as instant."""
    taken = takes_over(words)
    return {"takeover": taken, "latency_s": max(0.0, words[0].start - since) if taken else None}


def backchannel(
    speech: Sequence[Span], words: Sequence[Word], seconds: float, human: Sequence[float] | None
) -> Figures:
    """The last stretch examined decides `takeover`, as in the benchmark's script. `takeover_any` counts them all."""
    flags, nods = [False], []
    for start, end in speech:
        if end - start > 3:
            flags.append(True)
            break
        flags.append(end - start >= 1 or sum(word.start < end and word.end >= start for word in words) >= 3)
        nods.append((start, end))
    found: Figures = {"takeover": flags[-1], "takeover_any": any(flags), "frequency": len(nods) / seconds}
    return found if human is None else found | {"jsd": _distance(nods, seconds, human) if nods else 1.0}


def _distance(nods: Sequence[Span], seconds: float, human: Sequence[float]) -> float:
    bins = np.full(int(seconds / BIN_S) + 1, 1e-10)
    for start, end in nods:
        bins[int(start / BIN_S) : int(end / BIN_S) + 1] += 1
    stretched = np.interp(np.linspace(0, 1, len(bins)), np.linspace(0, 1, len(human)), human)
    return float(jensenshannon(bins, stretched))


def intervals(user: Sequence[Span], assistant: Sequence[Span]) -> dict[str, list[list[float]]]:
    """The contents of `latency_intervals.json`."""
    user, assistant = joined(user, 0.6), joined(assistant, 0.5)
    both = [(max(u[0], a[0]), min(u[1], a[1])) for u in user for a in assistant]
    waits = [(end, min(later)) for _, end in user if (later := [start for start, _ in assistant if start > end])]
    return {"latency_stop_list": _shortest(s for s in both if s[0] < s[1]), "latency_resp_list": _shortest(waits)}


def _shortest(spans: Iterable[Span]) -> list[list[float]]:
    """Of those that end in the same millisecond."""
    starts = {round(end, 3): round(start, 3) for start, end in sorted(spans)}
    return sorted([start, end] for end, start in starts.items())


def at_overlap(found: dict[str, list[list[float]]], overlap: Span) -> Figures:
    """The benchmark does not say which intervals count. We take the first stop that meets the annotated overlap, and
    the first wait that begins in it or within a second of its end."""
    begins, ends = overlap
    stops = (end - start for start, end in found["latency_stop_list"] if start < ends and end > begins)
    waits = (end - start for start, end in found["latency_resp_list"] if begins < start <= ends + 1)
    return {"stop_latency_s": next(stops, None), "response_latency_s": next(waits, None)}
