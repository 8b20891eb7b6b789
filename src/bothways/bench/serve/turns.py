"""Single turns over a socket: the gap, how soon an interrupted reply falls silent, and following instructions."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from bothways.bench import Figures
from bothways.bench.agents import Setup
from bothways.bench.cases import Case, make_cases
from bothways.bench.figures import mean, percentile
from bothways.bench.player import audible
from bothways.bench.qa import LONGEST_S, verdict
from bothways.bench.questions import Question
from bothways.bench.scoring import REPLY, STOP
from bothways.bench.serve.caller import STEP_S, Server, calling
from bothways.bench.speakers import Speaker, speaker
from bothways.clock import Audio
from bothways.corpus.voices import samples

LEAD_S, INTO_THE_REPLY_S, SILENT_WITHIN_S = 0.4, 2, 0.2


@dataclass(frozen=True)
class Instructed:
    instructions: str
    question: Question


def material() -> dict[str, Any]:
    return tomllib.loads((Path(__file__).parent / "material.toml").read_text(encoding="utf-8"))


def instructed() -> list[Instructed]:
    """The first question about each brief, then the second, and so on."""
    rows = [
        [Instructed(brief["text"].strip(), Question(text, answers)) for text, *answers in brief["asked"]]
        for brief in material()["briefs"]
    ]
    return [case for column in zip_longest(*rows) for case in column if case]


def spoken(voice: Speaker, text: str) -> tuple[Audio, float]:
    """With a moment of the room before it; and when its last word ends."""
    said = voice.say(text)
    sound = np.pad(said.sound, (samples(LEAD_S), 0))
    return sound + voice.floor(len(sound)), LEAD_S + said.end


def spread(name: str, values: Sequence[float | None]) -> Figures:
    return {f"{label}_{name}": percentile(values, rank) for label, rank in (("median", 50), ("p90", 90), ("most", 100))}


def gap(server: Server, count: int) -> Figures:
    """The figures are over the replies that came in turn."""
    cases = [_gap(server, case) for case in tqdm(make_cases(count, ["normal"]), "gap")]
    good = [case for case in cases if case["gap_s"] is not None and case["gap_s"] >= REPLY[0]]
    return {
        "n": len(cases),
        "in_turn": len(good) / len(cases),
        **spread("gap_s", [case["gap_s"] for case in good]),
        "median_until_played_s": percentile(case["until_played_s"] for case in good),
        "cases": cases,
    }


def _gap(server: Server, case: Case) -> Figures:
    sound, end = spoken(case.speaker, case.request.text)
    with calling(server, case.setup) as player:
        player.play(sound)
        player.wait(REPLY[1], until_speaking=True)
        player.wait(0.3)
    arrivals, spans = [piece.at for piece in player.call.pieces if piece.is_audible], player.spans()
    return {
        "request": case.request.text,
        "gap_s": arrivals[0] - end if arrivals else None,
        "until_played_s": spans[0][0] - end if spans else None,
    }


def silence(server: Server, count: int) -> Figures:
    cases = [_silence(server, case) for case in tqdm(make_cases(count, ["interrupt"]), "silence")]
    stopped = [case for case in cases if "after_decision_s" in case]
    return {
        "n": len(cases),
        "stopped": len(stopped) / len(cases),
        **spread("after_decision_s", [case["after_decision_s"] for case in stopped]),
        "within_200_ms": mean(case["after_decision_s"] <= SILENT_WITHIN_S for case in stopped),
        **spread("after_onset_s", [case["after_onset_s"] for case in stopped]),
        "cases": cases,
    }


def _silence(server: Server, case: Case) -> Figures:
    assert case.overlap
    request, overlap = spoken(case.speaker, case.request.text)[0], case.speaker.say(case.overlap.text)
    with calling(server, case.setup) as player:
        player.play(request)
        player.wait(REPLY[1], until_speaking=True)
        player.wait(INTO_THE_REPLY_S)
        onset = player.now + overlap.start
        player.play(overlap.sound)
        player.wait(STOP[1])
        deadline = player.now
        player.wait(1)
    figures: Figures = {"request": case.request.text, "overlap": case.overlap.text, "said": player.text("said")}
    replies = [event for event in player.events if event["type"] == "reply" and event["t"] > onset]
    if not replies or replies[0]["status"] != "interrupted" or replies[0]["t"] > deadline:
        return figures
    next_reply = samples(replies[1]["t"] - STEP_S) if replies[1:] else None
    if not (spans := audible(np.concatenate(player.sounds)[:next_reply], STEP_S)):
        return figures
    return figures | {"after_decision_s": max(0, spans[-1][1] - replies[0]["t"]), "after_onset_s": spans[-1][1] - onset}


def instructions(server: Server, count: int) -> Figures:
    cases = [_asked(server, case, seed) for seed, case in enumerate(tqdm(instructed()[:count], "instructions"))]
    shares = {name: mean(case["verdict"] == name for case in cases) for name in ("right", "wrong", "declined")}
    return {"n": len(cases), **shares, "cases": cases}


def _asked(server: Server, case: Instructed, seed: int) -> Figures:
    text, answers = case.question.text, case.question.answers
    sound, _ = spoken(speaker(f"{seed} {text}"), text)
    with calling(server, Setup(seed, instructions=case.instructions)) as player:
        player.play(sound)
        player.answer(LONGEST_S)
        player.wait(0.8, until_speaking=True)
        player.wait(LONGEST_S, until_speaking=False)
    said = player.text("said")
    heard = {"question": text, "heard": player.text("heard")}
    return heard | {"said": said, "answers": answers, "verdict": verdict(said, answers, text)}
