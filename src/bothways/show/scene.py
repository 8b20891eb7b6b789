"""What there is to show of a conversation, from a call's events or from a training sample."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from bothways.clock import BLOCK_S, TICK_S, Audio
from bothways.corpus.records import LABEL_NAMES
from bothways.dialogue import Action, Dialogue, Note, Reply, Speech, Word
from bothways.layouts.sla import result_text

LETTER_S = 0.07
"""The pace assumed where events do not say when words began or ended."""
NEW_REPLY_S = 1.5
"""Without labels, a word this long after the last one begins another reply."""


@dataclass(frozen=True)
class Pin:
    """Something on the action channel. `kind` is an event's type."""

    t: float
    kind: str
    text: str


@dataclass
class Scene:
    dialogue: Dialogue
    pins: list[Pin]
    overheard: list[Speech] = field(default_factory=list)
    user: Audio | None = None
    """The peak level of each tick, if there is a recording."""
    assistant: Audio | None = None


def levels(sound: Audio, rate: int) -> Audio:
    tick = round(rate * TICK_S)
    return np.abs(np.pad(sound, (0, -len(sound) % tick))).reshape(-1, tick).max(1)


def of_sample(dialogue: Dialogue) -> Scene:
    pins = [Pin(note.t, note.kind, note.text) for note in dialogue.notes]
    for action in dialogue.actions:
        if action.arguments is None:
            pins.append(Pin(action.t, "label", action.name))
        else:
            pins += [
                Pin(action.t, "plan", action.plan),
                Pin(action.t, "call", readable_call(action.name, action.arguments)),
            ]
    return Scene(dialogue, pins)


def of_events(events: Iterable[Mapping[str, Any]], seconds: float = 0) -> Scene:
    """Events time only some words. The others are spread between those by their length."""
    ordered = sorted(events, key=lambda event: event["t"])
    dialogue = Dialogue(max([seconds, *(event["t"] for event in ordered)]), assistant=_replies(ordered))
    scene, plan = Scene(dialogue, []), None
    for event in ordered:
        t, kind, text = event["t"], event["type"], str(event.get("text", ""))
        if kind in ("heard", "overheard"):
            end = event.get("end", t)
            start = event.get("start", max(0, end - LETTER_S * len(text)))
            (dialogue.user if kind == "heard" else scene.overheard).append(
                Speech(start, end, _spread(text, start, end))
            )
            if kind == "overheard":
                scene.pins.append(Pin(t, "label", kind))
                dialogue.actions += [Action(t, kind)] * (kind in LABEL_NAMES)
        elif kind == "label":
            scene.pins.append(Pin(t, kind, name := str(event.get("name"))))
            if name in LABEL_NAMES:
                dialogue.actions.append(Action(t, name))
        elif kind == "plan":
            scene.pins.append(plan := Pin(t, kind, text))
        elif kind in ("call", "held"):
            name, arguments = str(event.get("name")), event.get("arguments") or {}
            scene.pins.append(Pin(t, kind, readable_call(name, arguments)))
            dialogue.actions.append(Action(plan.t if plan else t, name, arguments, plan.text if plan else ""))
            plan = None
        elif kind == "result":
            dialogue.notes.append(Note(t, "result", output := result_text(event.get("output"))))
            scene.pins.append(Pin(t, kind if event.get("ok", True) else "failed", output))
        elif kind not in ("said", "stats"):
            rest = {key: value for key, value in event.items() if key not in ("t", "type")}
            scene.pins.append(Pin(t, kind, text or (result_text(rest) if rest else "")))
    return scene


def _replies(events: list[Mapping[str, Any]]) -> list[Reply]:
    replies: list[Reply] = []
    last: list[Word] = []
    for event in events:
        t, text = event["t"], str(event.get("text", ""))
        label = event.get("name") if event["type"] == "label" else None
        if event["type"] == "said" and text.strip():
            words = _spread(text, t, t + LETTER_S * (len(text) + 2))
            if not last or t - last[-1].end > NEW_REPLY_S:
                # A reply's sound begins with a block.
                words[0].start = round((t + 1e-3) // BLOCK_S * BLOCK_S, 3)
                replies.append(Reply([], None))
            elif last[-1].end > t:
                replies[-1].words[-len(last) :] = _spread(" ".join(word.text for word in last), last[0].start, t)
            replies[-1].words += (last := words)
        elif last and label == "interrupt":
            replies[-1].words[-len(last) :] = _spread(" ".join(word.text for word in last), last[0].start, t)
            replies[-1].stop, last = t, []
        elif label == "response":
            last = []
    return replies


def _spread(text: str, start: float, end: float) -> list[Word]:
    words = text.split()
    edges = list(accumulate((len(word) + 1 for word in words), initial=0))
    times = [start + (end - start) * edge / edges[-1] for edge in edges[:-1]] + [end]
    return [Word(word, *span) for word, span in zip(words, pairwise(times), strict=True)]


def readable_call(name: str, arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return f"{name}({json.dumps(arguments)})"
    return f"{name}({', '.join(f'{key}: {json.dumps(value, ensure_ascii=False)}' for key, value in arguments.items())})"
