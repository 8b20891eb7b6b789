"""One long call through `Call`, as fast as it will go. Its own process imports little, so the memory is the call's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import psutil
from tqdm import trange

from bothways.bench import Figures
from bothways.bench.agents import Recording
from bothways.bench.player import Player
from bothways.clock import BLOCK_S, Audio
from bothways.engine.call import Call
from bothways.model import load
from bothways.reply import open_call

Said = tuple[Audio, float]
"""Sound, and when its last word ends."""


@dataclass(frozen=True)
class Minute:
    question: Said
    request: Said


def hold(model: str, cycle: Sequence[Minute], minutes: int) -> list[Figures]:
    call = open_call(load(model))
    return [_minute(call, cycle[index % len(cycle)]) for index in trange(minutes, desc="long")]


def _minute(call: Call, minute: Minute) -> Figures:
    question, request = _half(call, minute.question[0]), _half(call, minute.request[0])
    none = np.zeros(0, np.float32)
    timed, spans = Recording(none, none, [], BLOCK_S, question.block_s, question.first_sound_s), question.spans()
    return {
        "said": question.text("said"),
        "gap_s": timed.live(spans[0][0]) - minute.question[1] if spans else None,
        "calls": [(event["name"], event["arguments"]) for event in request.events if event["type"] == "call"],
        "compute_s": sum(question.block_s + request.block_s),
        "memory_gb": psutil.Process().memory_info().rss / 1e9,
    }


def _half(call: Call, sound: Audio) -> Player[Call]:
    player = Player(call)
    player.play(sound)
    player.wait(30 - player.now + BLOCK_S / 2)
    return player
