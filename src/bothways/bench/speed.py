"""`bothways bench speed`: start-up, memory and compute, beside the plain decoding loop in the same run."""

import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from bothways.bench import Figures
from bothways.clock import BLOCK_S, FRAMES_PER_BLOCK, Audio

if TYPE_CHECKING:
    from bothways.model import Model

PLAIN_BLOCKS = 40
PLAIN_CONTEXT = 256


def measure(name: str, minutes: float) -> Figures:
    from bothways.model import load

    plain = _plain_loop_ms(load(name))
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        figures: Figures = fresh.submit(_conversation, name, _requests(), minutes).result()
    stages = figures["ms_per_block"]
    figures["plain_backbone_ms_per_block"] = plain
    figures["speedup"] = (sum(stages.values()) - stages["backbone"] + plain) / sum(stages.values())
    return figures


def _requests() -> list[Audio]:
    from bothways import compiled
    from bothways.data.commands import side_request
    from bothways.data.synth import USER_VOICE
    from bothways.data.written import written_script
    from bothways.voices.piper import load_voice

    voice, rng = load_voice(USER_VOICE, compiled.session_options()), random.Random("speed")
    kinds = ("smalltalk", "", "facts", "", "long") * 8
    texts = [(written_script(kind, rng).exchanges[0] if kind else side_request(rng, True)).user for kind in kinds]
    return [voice.speak(text)[0] for text in texts]


def _conversation(name: str, requests: list[Audio], minutes: float) -> Figures:
    """In a new process: a user who speaks again as soon as a reply ends, and talks over any that lasts 8 s."""
    began = time.perf_counter()
    from bothways.bench.player import Player
    from bothways.model import load
    from bothways.reply import open_call

    model = load(name)
    player = Player(open_call(model))
    start_s, spent = time.perf_counter() - began, _time_stages()
    memory: list[float] = []
    while player.now < 60 * minutes:
        player.play(requests[len(memory) % len(requests)])
        player.answer(longest=8)
        player.sounds[:] = [sound[::64].copy() if len(sound) > 64 else sound for sound in player.sounds]
        memory.append(psutil.Process().memory_info().rss / 1e9)
    times = np.array(player.block_s)
    starts = [round(event["t"] / BLOCK_S) - 1 for event in player.events if event.get("name") == "response"]
    backlog = _backlog(times, 1)
    stages = {stage: 1000 * seconds / len(times) for stage, seconds in spent.items()}
    idle = Player(open_call(model))
    idle.play(0.002 * np.random.default_rng(0).standard_normal(24_000 * 30, np.float32))
    return {
        "start_s": start_s,
        "memory_gb": max(memory),
        "conversation_s": player.now,
        "compute_per_s": float(times.mean() / BLOCK_S),
        "idle_compute_per_s": float(np.mean(idle.block_s) / BLOCK_S),
        "block_p50_ms": 1000 * float(np.percentile(times, 50)),
        "block_p99_ms": 1000 * float(np.percentile(times, 99)),
        "first_sound_p50_ms": 1000 * float(np.median(np.array(player.first_sound_s)[starts])),
        "worst_backlog_s": float(backlog.max()),
        "final_backlog_s": float(backlog[-1]),
        "real_time_calls": next(n for n in range(1000) if np.mean(_backlog(times, n + 1) > BLOCK_S) > 0.01),
        "ms_per_block": stages | {"backbone": 1000 * float(times.mean()) - sum(stages.values())},
    }


def _time_stages() -> Counter[str]:
    """From now on, add up the time in the ear's reader and in the voice. What is left over counts as the backbone's."""
    from bothways.ears.reader import Reader
    from bothways.voices.speech import Speech

    spent: Any = Counter()

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments)
            spent[stage] += time.perf_counter() - began
            return result

        return run

    stages = (Reader, "encode", "ear"), (Reader, "read", "ear"), (Speech, "step", "voice")
    for owner, method, stage in stages:
        setattr(owner, method, timed(stage, getattr(owner, method)))
    return spent  # type: ignore[no-any-return]


def _backlog(times: np.ndarray, calls: int) -> np.ndarray:
    """How far behind the clock one engine falls, with this many callers at different points of the conversation."""
    behind, backlog = 0.0, []
    for work in sum(np.roll(times, caller * len(times) // calls) for caller in range(calls)):  # type: ignore[union-attr]
        backlog.append(behind := max(0.0, behind + work - BLOCK_S))
    return np.array(backlog)


def _plain_loop_ms(model: "Model") -> float:
    """Eager float32 `transformers` on a dialogue in the paper's order: a user segment a call, then a token a call."""
    import torch
    from transformers import AutoModelForCausalLM

    from bothways import bases
    from bothways.data.commands import command_script
    from bothways.data.timing import timed
    from bothways.layouts import interleaved
    from bothways.layouts.sla import PAPER, Layout

    layout, rng = Layout(model.layout.vocabulary, PAPER), random.Random("plain")
    blocks = [block for _ in range(10) for block in layout.blocks(timed(layout, command_script(rng), rng))]
    plain = AutoModelForCausalLM.from_pretrained(bases.transformer(model.card.backbone).folder(), dtype=torch.float32)
    with torch.inference_mode():
        cache = plain(torch.zeros(1, PLAIN_CONTEXT, dtype=torch.long), logits_to_keep=1).past_key_values
        began = time.perf_counter()
        for block in blocks[:: len(blocks) // PLAIN_BLOCKS][:PLAIN_BLOCKS]:
            # Markers are fed with the tokens beside them; the anchor, speech and action tokens each take a call.
            forced = len(interleaved.tokens(layout.vocabulary, [block])) - (sampled := 6 + len(block.actions))
            for count in [max(forced, FRAMES_PER_BLOCK), *[1] * (sampled - 1)]:
                plain(torch.zeros(1, count, dtype=torch.long), past_key_values=cache, logits_to_keep=1).logits.argmax()
            cache.crop(PLAIN_CONTEXT - cache.get_seq_length())
    return 1000 * (time.perf_counter() - began) / PLAIN_BLOCKS
