"""`bothways bench speed`: what a user waits for, beside the plain decoding loop in the same run."""

import logging
import random
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from bothways.bench import Figures, check_names, in_a_new_process
from bothways.bench.speed_commands import Commands, requests, spoken
from bothways.clock import FRAMES_PER_BLOCK, Audio

PLAIN_BLOCKS = 40
PLAIN_CONTEXT = 256
TOOL_REQUEST = "Please inspect the green boiler."
USUAL = ("calls", "help", "start", "reply")
ROWS = (
    *USUAL,
    *("tools", "callers", "audio", "files"),
    *("compile", "first_run", "install"),
    *("synth", "train", "teach", "bench"),
)


def measure(figures: Figures, name: str, rows: Sequence[str], minutes: float, size: float) -> None:
    """Adds each row to `figures` as it ends, so that a run which is stopped keeps those."""
    check_names("row", rows, ROWS)
    # The model is downloaded and compiled before any clock runs.
    in_a_new_process(_open, name)
    with TemporaryDirectory() as scratch:
        commands = Commands(name, Path(scratch), size)
        for row in dict.fromkeys(rows):
            logging.getLogger("bothways").info("Timing %s", row)
            if row == "calls":
                figures |= _beside_the_plain_loop(name, minutes)
            else:
                figures["commands"] = figures.get("commands", {}) | {row: getattr(commands, row)()}


def _open(name: str) -> None:
    from bothways.model import load

    load(name)


def _beside_the_plain_loop(name: str, minutes: float) -> Figures:
    plain = in_a_new_process(_plain_loop_ms, name)
    figures = in_a_new_process(_calls, name, requests(), spoken(TOOL_REQUEST), minutes)
    stages = figures["ms_per_block"]
    others = sum(ms for stage, ms in stages.items() if not stage.startswith("backbone"))
    return figures | {"plain_backbone_ms_per_block": plain, "speedup": (others + plain) / sum(stages.values())}


def _calls(name: str, requests: list[Audio], for_tools: Audio, minutes: float) -> Figures:
    began = time.perf_counter()
    from bothways.bench import speed_calls
    from bothways.model import load

    model = load(name)
    model.call().close()
    return {
        "start_s": time.perf_counter() - began,
        **speed_calls.conversations(model, requests, 60 * minutes),
        "idle_compute_per_s": speed_calls.silence(model),
        # The first run warms up, and the second takes its place.
        "tools": {str(count): speed_calls.with_tools(model, count, for_tools) for count in (1, 1, 500)},
    }


def _plain_loop_ms(name: str) -> float:
    """Eager float32 `transformers` on a dialogue in the paper's order: a user segment a call, then a token a call."""
    import torch
    from transformers import AutoModelForCausalLM

    from bothways import bases
    from bothways.data.commands import command_script
    from bothways.data.timing import timed
    from bothways.layouts import interleaved
    from bothways.layouts.sla import PAPER, Layout
    from bothways.model import load

    model = load(name)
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
