"""The checks by name, and the scoring of the long call."""

from collections.abc import Callable, Sequence

from bothways.bench import Figures, check_names, in_a_new_process
from bothways.bench.cases import make_cases
from bothways.bench.figures import mean, percentile
from bothways.bench.qa import verdict
from bothways.bench.scoring import same
from bothways.bench.serve import turns
from bothways.bench.serve.caller import Server, served
from bothways.bench.serve.drops import drops
from bothways.bench.serve.long import Minute, hold

FORMAT = 1
SIZES = {"gap": 20, "silence": 12, "long": 60, "drops": 200, "instructions": 40}
_OVER_SOCKETS: dict[str, Callable[[Server, int], Figures]] = {
    "gap": turns.gap,
    "silence": turns.silence,
    "drops": drops,
    "instructions": turns.instructions,
}


def measure(model: str, names: Sequence[str] | None, most: int | None) -> Figures:
    """Each check has a fresh server."""
    check_names("check", names, SIZES)
    figures: Figures = {"format": FORMAT}
    for name in dict.fromkeys(names or SIZES):
        count = min(SIZES[name], most or SIZES[name])
        if name == "long":
            figures[name] = long(model, count)
        else:
            with served(model) as server:
                figures[name] = _OVER_SOCKETS[name](server, count)
    return figures


def long(model: str, minutes: int) -> Figures:
    """The same minutes come round again and again, so the call's start and its end are like for like."""
    questions = turns.material()["questions"][: max(1, minutes // 2)]
    pairs = list(zip(questions, make_cases(len(questions), ["single_call"]), strict=True))
    cycle = [Minute(*(turns.spoken(c.speaker, text) for text in (asked[0], c.request.text))) for asked, c in pairs]
    cases = in_a_new_process(hold, model, cycle, minutes)
    for index, case in enumerate(cases):
        (text, *answers), wanted = pairs[index % len(pairs)]
        case["answer_right"] = verdict(case["said"], answers, text) == "right"
        case["call_right"] = same([list(call) for call in wanted.calls], [list(call) for call in case["calls"]])
    start, end = _stretch(cases[: len(pairs)]), _stretch(cases[-len(pairs) :])
    growth = end["memory_gb"] / start["memory_gb"] - 1
    return {"start": start, "end": end, "in_all": _stretch(cases), "memory_growth": growth, "cases": cases}


def _stretch(cases: Sequence[Figures]) -> Figures:
    return {
        "minutes": len(cases),
        "median_gap_s": percentile(case["gap_s"] for case in cases),
        **{key: mean(case[key] for case in cases) for key in ("answer_right", "call_right", "compute_s")},
        "memory_gb": cases[-1]["memory_gb"],
    }
