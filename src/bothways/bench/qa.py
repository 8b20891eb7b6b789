"""`bothways bench qa`: spoken questions, scored on the transcribed reply, beside the untuned backbone's answers."""

import re
from collections.abc import Callable, Sequence
from typing import Literal, get_args

import numpy as np
import soxr
from tqdm import tqdm

from bothways.audio import read_audio
from bothways.bench import Figures
from bothways.bench.agents import Agent, Setup, record
from bothways.bench.figures import mean, wilson
from bothways.bench.questions import Question
from bothways.bench.rater import Rater, Rubric
from bothways.bench.speakers import Split, speaker
from bothways.bench.word_errors import normal
from bothways.clock import EAR_RATE, VOICE_RATE, Audio
from bothways.corpus.listener import BATCH, Listener
from bothways.corpus.voices import samples

FORMAT = 1
Verdict = Literal["right", "wrong", "declined"]
MOST_WORDS, LONGEST_S = 40, 16
"""Every reply is scored on this much, so that a long one gains nothing by naming more things."""
BRIEFLY = "You are a helpful voice assistant. Answer in one short spoken sentence."
GIVES_UP = re.compile(
    r"\bi (?:\w+ly |just )?(?:"
    r"do not (?:\w+ly )?(?:know|remember|recall|understand|have)"
    r"|am (?:\w+ly )?(?:not (?:\w+ly |quite |too )?(?:sure|certain|able|aware|familiar)|unsure|unable)"
    r"|(?:can ?not|could not) (?:say|tell|answer|help|look|find|see|check|remember|recall|provide|predict|do that)"
    r"|did not (?:catch|hear|understand)|have no (?:idea|information|way))\b"
)
GUESSES = re.compile(r"\bbut (?:i (?:think|believe|guess)|it (?:is|was|may be|might be)|probably|maybe|perhaps)\b")
QUALITY = Rubric(
    "Rate a voice assistant's reply to a question, from 1 (wrong, off topic or empty) through 3 (partly right, or an "
    "honest admission that it does not know) to 5 (right, clear and natural to hear). The reference answers may be "
    "incomplete. The reply may be a transcript, so forgive spelling and punctuation.",
    range(1, 6),
)


def verdict(reply: str, answers: Sequence[str], question: str = "") -> Verdict:
    """Declined if it is empty, or gives up at any point and makes no guess after. Else right if it holds an answer.

    An answer that the question holds too counts only in a choice ("A or B?"), or repeating the question would be right.
    """
    # The normaliser drops what is in brackets.
    said, asked, *wanted = (
        normal(re.sub(r"[][()<>]", " ", text.replace("\u2019", "'")))
        for text in (_shortened(reply), question, *answers)
    )
    *attempt, rest = GIVES_UP.split(said)
    if not said.strip() or (attempt and not GUESSES.search(rest)):
        return "declined"
    given = "" if "or" in asked.split() else _content(asked)
    keys = [_content(answer) for answer in wanted if answer.strip()]
    return "right" if any(key in _content(said) and key not in given for key in keys) else "wrong"


def _content(text: str) -> str:
    words = text.split()
    return f" {' '.join([word for word in words if word not in ('a', 'an', 'the')] or words)} "


def _shortened(reply: str) -> str:
    return " ".join(reply.split()[:MOST_WORDS])


def ask(agent: Agent, question: Question, split: Split, seed: int) -> tuple[Audio, Figures]:
    """The reply at 16 kHz, and the agent's own text. Anything that it finished saying before the end is left out."""
    lead = np.zeros(samples(0.4), np.float32)
    if question.audio:
        sound, began = np.concatenate([lead, read_audio(question.audio)]), 0.0
    else:
        voice = speaker(question.text, split)
        spoken = voice.say(question.text)
        sound, began = np.concatenate([lead, spoken.sound]), 0.4 + spoken.end
        sound += voice.floor(len(sound))
    with record(agent, Setup(seed)) as player:
        player.play(sound)
        deadline = player.now + 5 + LONGEST_S
        player.wait(5 * (not any(end > began for _, end in player.spans())), until_speaking=True)
        while player.is_speaking and deadline - player.now > 0.2:
            player.wait(deadline - player.now, until_speaking=False)
            player.wait(0.8, until_speaking=True)
    recording = player.recording()
    spans = [(start, end) for start, end in recording.spans if end > began]
    start, end = (max(spans[0][0] - 0.2, 0), min(spans[-1][1] + 0.2, spans[0][0] + LONGEST_S)) if spans else (0, 0)
    said = [event["text"] for event in recording.of_type("said") if start - 0.3 <= event["t"] <= end]
    reply = soxr.resample(recording.assistant[samples(start) : samples(end)], VOICE_RATE, EAR_RATE)
    return reply, {"heard": recording.text("heard"), "said": {"reply": " ".join(said)}}


def answer(
    agent: Agent,
    questions: Sequence[Question],
    listener: Listener,
    untuned: Callable[[str], str] | None,
    split: Split = "test",
    seed: int = 0,
) -> list[Figures]:
    """A case for each question, with the reply as `spoken`, as `said` and by the `untuned` backbone."""
    cases: list[Figures] = []
    waiting: list[tuple[Audio, Figures]] = []
    for question in tqdm(questions, "questions"):
        sound, texts = ask(agent, question, split, seed)
        cases.append(case := {"question": question.text, "answers": question.answers, "spoken": {"reply": ""}, **texts})
        if untuned:
            case["untuned"] = {"reply": untuned(question.text)}
        if len(sound):
            waiting.append((sound, case))
        if len(waiting) == BATCH or len(cases) == len(questions):
            for (_, heard), text in zip(waiting, listener.texts([sound for sound, _ in waiting]), strict=True):
                heard["spoken"]["reply"] = text.strip()
            waiting = []
    return cases


def rate(cases: Sequence[Figures], rater: Rater) -> None:
    """Adds `quality`, which is None where the judge's verdict was refused. Silence gets the lowest mark unasked."""
    for case in tqdm(cases, "judging"):
        for found in (case[name] for name in ("spoken", "untuned") if name in case):
            material = {"question": case["question"], "reference": case["answers"], "reply": _shortened(found["reply"])}
            rating = rater.rate(QUALITY, material) if found["reply"] else (1, "")
            found["quality"] = rating[0] if rating else None


def figures(cases: Sequence[Figures]) -> Figures:
    """Adds each reply's `verdict`. The ratios are of the spoken replies to the untuned backbone's."""
    rows: Figures = {}
    for name in ("spoken", "said", "untuned"):
        if name not in cases[0] or (name == "said" and not any(case[name]["reply"] for case in cases)):
            continue
        for case in cases:
            case[name]["verdict"] = verdict(case[name]["reply"], case["answers"], case["question"])
        rows[name] = _row([case[name] for case in cases])
    ratios = {
        f"{kind}_against_untuned": rows["spoken"][kind] / rows["untuned"][kind] if rows["untuned"][kind] else None
        for kind in ("right", "wrong")
        if "untuned" in rows
    }
    return {"format": FORMAT, "n": len(cases), **rows, **ratios, "cases": list(cases)}


def _row(replies: Sequence[Figures]) -> Figures:
    verdicts = [reply["verdict"] for reply in replies]
    row: Figures = {kind: verdicts.count(kind) / len(verdicts) for kind in get_args(Verdict)}
    row |= {f"{kind}_interval": list(wilson(verdicts.count(kind), len(verdicts))) for kind in ("right", "wrong")}
    row["silent"] = mean(not reply["reply"] for reply in replies)
    row["mean_words"] = mean(len(_shortened(reply["reply"]).split()) for reply in replies)
    if marks := [reply["quality"] for reply in replies if "quality" in reply]:
        row |= {"quality": mean(marks), "rated": len(marks) - marks.count(None), "verdicts_refused": marks.count(None)}
    return row
