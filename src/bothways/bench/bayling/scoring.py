"""A model's replies to tracks of codes, timed by its state tokens. It chooses its own text and speech throughout."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from statistics import fmean

from bothways.backbone.sequence import Runner
from bothways.bench import Figures
from bothways.bench.bayling.material import Case, Question
from bothways.layouts.bayling import Layout, State
from bothways.train.bayling_timing import TAIL_S

EARLY_S, REPLY_S, STOP_S = 0.2, 3.0, 2.0
LASTING_S = 1.0
"""A reply that ends sooner is a false start."""
ANSWER_BLOCKS = 3
"""How much of a turn-based answer is read. A duplex one is interrupted after about as many."""
Decode = Callable[[Sequence[int]], str]


@dataclass
class Reply:
    start: float
    end: float = math.inf
    text: list[int] = field(default_factory=list)


def replies(runner: Runner, layout: Layout, codes: Sequence[int], seed: int) -> list[Reply]:
    ratio, state = layout.ratio, State.SILENT
    found: list[Reply] = []
    with closing(runner.open(seed)) as stream:
        for block in range(len(codes) // ratio.user):
            chosen = stream.run(layout.program(codes[block * ratio.user :][: ratio.user], state, stream.history[-1:]))
            state, cues = layout.read(state, chosen[: ratio.text])
            for cue in cues:
                if cue.opens is not None:
                    found.append(Reply((block + 1) * ratio.block_s + cue.opens))
                found[-1].text += cue.text
                if cue.closes is not None:
                    found[-1].end = (block + 1) * ratio.block_s + cue.closes
    return found


def judge(case: Case, found: Sequence[Reply], decode: Decode, seconds: float) -> Figures:
    """A reply that begins too early fails its turn. A barge-in counts only if a reply is sounding."""
    figures: Figures = {}
    for name, question, since in (("first", case.first, 0.0), ("second", case.second, case.second.start)):
        reply = next((reply for reply in found if reply.start >= since), None)
        if reply and name == "first" and reply.start >= case.second.start:
            reply = None
        text = decode(reply.text) if reply else ""
        figures[name] = {"gap_s": reply and reply.start - question.end, "text": text, "right": _holds(text, question)}
        figures[name]["false_start"] = bool(reply and reply.end - reply.start < LASTING_S)
    barge = case.second.start
    gaps = [r.start - case.first.end for r in found if r.start < barge and r.end - r.start >= LASTING_S]
    figures["lasting_in_time"] = bool(gaps) and -EARLY_S <= gaps[0] <= REPLY_S
    over = [min(reply.end, seconds) - barge for reply in found if reply.start < barge < reply.end]
    return figures | {"overlap_s": over[0] if over else None}


def duplex(runner: Runner, layout: Layout, decode: Decode, case: Case, seed: int) -> Figures:
    seconds = (len(case.codes) // layout.ratio.user + 1) * layout.ratio.block_s
    return judge(case, replies(runner, layout, case.codes, seed), decode, seconds)


def turn_based(runner: Runner, layout: Layout, decode: Decode, case: Case, seed: int) -> Figures:
    """Each question is cut out for it, as a faultless detector of turns would."""
    figures, ratio = {}, layout.ratio
    for name, question in (("first", case.first), ("second", case.second)):
        first, last = (round(t * ratio.user_hz) for t in (question.start, question.end + TAIL_S))
        text: list[int] = []
        with closing(runner.open(seed)) as stream:
            stream.feed(layout.prompt(case.codes[first:last]))
            for _ in range(ANSWER_BLOCKS):
                text += stream.run(layout.program((), State.WRITING))[: ratio.text]
        figures[name] = {"text": decode(text), "right": _holds(decode(text), question)}
    return figures


def summary(cases: Sequence[Figures]) -> Figures:
    figures: Figures = {"n": len(cases)}
    figures |= {f"{name}_answer_right": _mean(case[name]["right"] for case in cases) for name in ("first", "second")}
    if "overlap_s" in cases[0]:
        gaps = [math.inf if (gap := case["first"]["gap_s"]) is None else gap for case in cases]
        overlaps = [case["overlap_s"] for case in cases if case["overlap_s"] is not None]
        figures |= {
            "reply_within_3_s_rate": _mean(-EARLY_S <= gap <= REPLY_S for gap in gaps),
            "lasting_reply_rate": _mean(case["lasting_in_time"] for case in cases),
            "false_start_rate": _mean(case[name]["false_start"] for case in cases for name in ("first", "second")),
            "early_rate": _mean(gap < -EARLY_S for gap in gaps),
            "gap_s": _mean(gap for gap in gaps if -EARLY_S <= gap <= REPLY_S),
            "barge_ins": len(overlaps),
            "stop_within_2_s_rate": _mean(overlap <= STOP_S for overlap in overlaps),
            "overlap_s": _mean(overlaps),
        }
    return figures | {"cases": list(cases)}


def _holds(text: str, question: Question) -> bool:
    return question.fact.casefold() in text.casefold()


def _mean(values: Iterable[float]) -> float | None:
    return fmean(listed) if (listed := list(values)) else None
