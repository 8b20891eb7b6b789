"""`bothways bench speed`: what a user waits for, beside the plain decoding loop in the same run."""

import random
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TYPE_CHECKING

from bothways.bench import Figures
from bothways.clock import FRAMES_PER_BLOCK, Audio

if TYPE_CHECKING:
    from bothways.model import Model

PLAIN_BLOCKS = 40
PLAIN_CONTEXT = 256
TOOL_REQUEST = "Please inspect the green boiler."


def measure(name: str, minutes: float, everything: bool = False) -> Figures:
    """With `everything`, also the commands that take from minutes to an hour."""
    from bothways.bench.speed_commands import command_figures
    from bothways.model import load

    plain, (for_tools, *requests) = _plain_loop_ms(load(name)), _requests()
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        figures: Figures = fresh.submit(_calls, name, requests, for_tools, minutes).result()
    stages = figures["ms_per_block"]
    others = sum(ms for stage, ms in stages.items() if not stage.startswith("backbone"))
    figures["plain_backbone_ms_per_block"] = plain
    figures["speedup"] = (others + plain) / sum(stages.values())
    return figures | {"commands": command_figures(name, requests, everything)}


def _requests() -> list[Audio]:
    from bothways import compiled
    from bothways.data.commands import side_request
    from bothways.data.written import written_script
    from bothways.voices.piper import load_voice

    voice, rng = load_voice("en_US-john-medium", compiled.session_options()), random.Random("speed")
    kinds = ("smalltalk", "", "facts", "", "long") * 8
    texts = [(written_script(kind, rng).exchanges[0] if kind else side_request(rng, True)).user for kind in kinds]
    return [voice.speak(text)[0] for text in (TOOL_REQUEST, *texts)]


def _calls(name: str, requests: list[Audio], for_tools: Audio, minutes: float) -> Figures:
    """In a new process, so that the start and the memory are those of an application."""
    began = time.perf_counter()
    from bothways.bench import speed_calls
    from bothways.model import load

    model = load(name)
    model.call().close()
    return {
        "start_s": time.perf_counter() - began,
        **speed_calls.conversations(model, requests, 60 * minutes),
        "idle_compute_per_s": speed_calls.silence(model),
        "tools": {str(count): speed_calls.with_tools(model, count, for_tools) for count in (1, 500)},
    }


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
    plain = bases.pretrained(AutoModelForCausalLM, bases.transformer(model.card.backbone).folder(), dtype=torch.float32)
    with torch.inference_mode():
        cache = plain(torch.zeros(1, PLAIN_CONTEXT, dtype=torch.long), logits_to_keep=1).cache
        began = time.perf_counter()
        for block in blocks[:: len(blocks) // PLAIN_BLOCKS][:PLAIN_BLOCKS]:
            # Markers are fed with the tokens beside them; the anchor, speech and action tokens each take a call.
            forced = len(interleaved.tokens(layout.vocabulary, [block])) - (sampled := 6 + len(block.actions))
            for count in [max(forced, FRAMES_PER_BLOCK), *[1] * (sampled - 1)]:
                plain(torch.zeros(1, count, dtype=torch.long), cache=cache, logits_to_keep=1).logits.argmax()
            cache.crop(PLAIN_CONTEXT - cache.get_seq_length())
    return 1000 * (time.perf_counter() - began) / PLAIN_BLOCKS
