"""Calls through the batched engine, on a clock that runs while it computes and jumps when it would wait."""

import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import count, cycle, islice, product
from typing import Any

import numpy as np
import psutil

from bothways.batching import Batched, Scheduler
from bothways.bench import Figures
from bothways.bench.player import Player
from bothways.clock import BLOCK_S, VOICE_BLOCK, VOICE_RATE, Audio
from bothways.model import Model
from bothways.reply import open_call
from bothways.tools.tool import Tool

ON_TIME_S = 2 * BLOCK_S
"""From a block's arrival to the end of its work. It is then less than one block late."""
HOPELESS_S = 5.0
_QUIET = np.zeros(VOICE_BLOCK, np.float32)
_VERBS = ("inspect", "order", "repair", "paint", "move", "count", "clean", "lock", "weigh", "label")
_KINDS = ("green", "spare", "north", "rented", "antique")
_THINGS = ("boiler", "ladder", "pump", "crate", "bicycle", "piano", "tractor", "cabinet", "tent", "printer")


class _Caller:
    """A user who speaks again as soon as a reply ends, and talks over any that lasts 8 s."""

    def __init__(self, model: Model, requests: list[Audio], due: float) -> None:
        self.player, self.due, self.is_busy = Player(open_call(model)), due, False
        self.waits: list[float] = []
        self._blocks = self._talk(requests)

    def play(self, clock: "_Clock") -> None:
        self.is_busy = True
        self.player.play(next(self._blocks))
        del self.player.sounds[:-4]
        self.waits.append(clock.now - self.due)
        self.due, self.is_busy = self.due + BLOCK_S, False

    def _talk(self, requests: list[Audio]) -> Iterator[Audio]:
        for request in cycle(requests):
            yield from np.pad(request, (0, -len(request) % VOICE_BLOCK)).reshape(-1, VOICE_BLOCK)
            for seconds, until_speaking in ((3.5, True), (8, False)):
                for _ in range(round(seconds / BLOCK_S)):
                    if self.player.is_speaking == until_speaking:
                        break
                    yield _QUIET


class _Clock:
    def __init__(self) -> None:
        self._zero = time.perf_counter()

    @property
    def now(self) -> float:
        return time.perf_counter() - self._zero

    def jump_to(self, moment: float) -> None:
        self._zero -= max(0, moment - self.now)


def conversations(model: Model, requests: list[Audio], seconds: float) -> Figures:
    """One caller for `seconds`, then one more at a time for half as long, until real time is lost."""
    networks = _networks(model)
    before, runs = {name: network.seconds for name, network in networks.items()}, model.backbone.layers.runs
    [alone] = _hold(model, requests, 1, seconds)
    player, times = alone.player, 1000 * np.array(alone.player.block_s)
    stages = {name: 1000 * (network.seconds - before[name]) / len(times) for name, network in networks.items()}
    starts = [round(event["t"] / BLOCK_S) - 1 for event in player.events if event.get("status") == "started"]
    figures: Figures = {
        "memory_gb": psutil.Process().memory_info().rss / 1e9,
        "conversation_s": len(times) * BLOCK_S,
        "compute_per_s": float(times.mean() / 1000 / BLOCK_S),
        "block_p50_ms": float(np.percentile(times, 50)),
        "block_p99_ms": float(np.percentile(times, 99)),
        "first_sound_p50_ms": 1000 * float(np.median([player.first_sound_s[block] for block in starts] or [0])),
        "worst_backlog_s": max(0, max(alone.waits) - BLOCK_S),
        "final_backlog_s": max(0, alone.waits[-1] - BLOCK_S),
        "passes_per_block": (model.backbone.layers.runs - runs) / len(times),
        "ms_per_block": stages | {"python": float(times.mean()) - sum(stages.values())},
    }
    trials: Figures = {}
    for calls in count(1):
        layers = model.backbone.layers
        runs, questions = layers.runs, layers.questions
        callers = _hold(model, requests, calls, seconds / 2) if calls > 1 else [alone]
        waits = np.concatenate([caller.waits for caller in callers])
        trials[str(calls)] = {
            "on_time": float(np.mean(waits <= ON_TIME_S)),
            "within_own_block": float(np.mean(waits <= BLOCK_S)),
            "wait_p99_ms": 1000 * float(np.percentile(waits, 99)),
            "calls_per_pass": (layers.questions - questions) / (layers.runs - runs) if calls > 1 else 1.0,
        }
        if trials[str(calls)]["on_time"] < 0.99:
            break
    return figures | {"real_time_calls": len(trials) - 1, "callers": trials}


def silence(model: Model, seconds: int = 30) -> float:
    """The share of one core that a call takes in which nobody speaks."""
    call, hiss = open_call(model), 0.002 * np.random.default_rng(0).standard_normal(VOICE_RATE * seconds, np.float32)
    began = time.process_time()
    call.push(hiss)
    return (time.process_time() - began) / seconds


def with_tools(model: Model, tools: int, request: Audio) -> Figures:
    names = islice(product(_VERBS, _KINDS, _THINGS), tools)
    offered = [Tool("_".join(words), f"{words[0].title()} the {words[1]} {words[2]}") for words in names]
    began = time.perf_counter()
    player = Player(open_call(model, offered))
    opened = time.perf_counter() - began
    player.play(request)
    player.wait(2)
    return {
        "open_ms": 1000 * opened,
        "block_mean_ms": 1000 * float(np.mean(player.block_s)),
        "block_worst_ms": 1000 * max(player.block_s),
        "calls": Counter(event["type"] for event in player.events)["call"],
    }


def _hold(model: Model, requests: list[Audio], calls: int, seconds: float) -> list[_Caller]:
    """Each caller begins at another request, and its blocks arrive at another moment of the beat."""
    firsts = [index * (len(requests) // calls + 1) % len(requests) for index in range(calls)]
    callers = [_Caller(model, requests[i:] + requests[:i], n * BLOCK_S / calls) for n, i in enumerate(firsts)]
    scheduler, clock = Scheduler(), _Clock()
    while (due := min(caller.due for caller in callers)) < seconds and clock.now - due < HOPELESS_S:
        if not scheduler:
            clock.jump_to(due)
        for caller in callers:
            if not caller.is_busy and caller.due <= clock.now:
                scheduler.add(partial(caller.play, clock))
        if scheduler:
            scheduler.step()
    while scheduler:
        scheduler.step()
    for caller in callers:
        caller.player.call.close()
    return callers


def _networks(model: Model) -> dict[str, Batched[Any, Any]]:
    reader, voice = model.reader, model.voice.network
    return {
        "ear_encoder": reader.encoder,
        "ear_decoder": reader.decoder,
        "ear_head": reader.head,
        "backbone_layers": model.backbone.layers,
        "backbone_head": model.backbone.head,
        "voice_encoder": voice.encoder,
        "voice_decoder": voice.decoder,
    }
