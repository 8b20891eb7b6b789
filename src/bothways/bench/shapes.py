"""`bothways bench speed --shape`: random weights of a published shape on the PyTorch runner, beside the plain loop."""

import gc
import logging
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig

from bothways.backbone.memory import choose_device, precision, require
from bothways.backbone.torch_runner import TorchRunner
from bothways.bases import ModelError
from bothways.batching import Batched, together
from bothways.bench import Figures
from bothways.bench.shapes_plain import plain_loop
from bothways.bench.shapes_scripts import CONTEXT, LIMIT, BayLing, Caller, Scripts, Sla
from bothways.bench.shapes_sound import SOUND_BYTES, SOUND_BYTES_PER_CALL, Sound
from bothways.glm.shapes import Size

COUNTS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 80, 96, 128, 192, 256, 320, 384, 512)
"""The numbers of calls that are tried."""
FIRST_WITH_SOUND, MOST_WITH_SOUND, MOST_ON_CPU = 32, 64, 64
PLAIN_BLOCKS = 4
LONGEST_LEAD_S = 24
"""Calls are up to this far into their scripts when the clock starts."""
_log = logging.getLogger("bothways")


@dataclass(frozen=True)
class Shape:
    config: Callable[[], PreTrainedConfig]
    scripts: Callable[[], Scripts]
    device: str | None = "cuda"
    first_calls: int = 1
    """Where the search for the most calls begins."""
    sound: Size | None = None
    """Of the speech tokenizer and decoder, if the shape has them."""


def _config(family: str, tokens: int, layers: int, width: int, inner: int, heads: int, shared: int) -> PreTrainedConfig:
    sizes = {"vocab_size": tokens, "num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner}
    attention = {"num_attention_heads": heads, "num_key_value_heads": shared, "head_dim": width // heads}
    return AutoConfig.for_model(family, **sizes, **attention)


SHAPES = {
    "bayling-9b": Shape(partial(_config, "glm", 168_960, 40, 4096, 13_696, 32, 2), BayLing, "cuda", 256, "full"),
    "sla-7b": Shape(partial(_config, "qwen2", 158_720, 28, 3584, 18_944, 28, 4), partial(Sla, 3584), "cuda", 64),
    "bayling-tiny": Shape(partial(_config, "glm", 168_960, 4, 256, 856, 8, 2), BayLing, None, 16),
}


def measure(name: str, seconds: float, most_calls: int | None = None) -> Figures:
    """Each number of calls is tried for `seconds` of conversation."""
    began, shape = time.perf_counter(), SHAPES[name]
    config, device = shape.config(), choose_device(shape.device)
    calls = _room(shape, device, most_calls)
    torch.manual_seed(0)
    with device:
        model = AutoModelForCausalLM.from_config(config, dtype=precision(device))
    runner = TorchRunner(model, calls, LIMIT, device)
    runner.body.cache.normal_()
    bench = _Bench(runner, shape.scripts(), seconds)
    figures: Figures = {
        "shape": name,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "torch": torch.__version__,
        "parameters": model.num_parameters(),
        "context_tokens": CONTEXT,
        "block_ms": 1000 * bench.scripts.block_s,
        "start_s": time.perf_counter() - began,
        "room_for_calls": calls,
        "one_call_busiest": bench.beside_plain(model, busiest=True),
        "one_call": bench.beside_plain(model, busiest=False),
    }
    figures["speedup"] = figures["one_call"]["speedup"]
    figures["real_time_calls"], figures["backbone_alone"] = bench.most_calls(shape.first_calls, calls)
    if shape.sound:
        bench.add(Sound(shape.sound, device, top := min(calls, MOST_WITH_SOUND)))
        figures["one_call_with_sound"] = bench.trial(1, busiest=True)[0]
        figures["real_time_calls_with_sound"], figures["with_sound"] = bench.most_calls(FIRST_WITH_SOUND, top)
    used = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else psutil.Process().memory_info().rss
    figures["memory_gb"] = {
        "weights": model.num_parameters() * precision(device).itemsize / 1e9,
        "cache_per_call": runner.body.cache.nbytes / calls / 1e9,
        "peak": used / 1e9,
    }
    return figures


def _room(shape: Shape, device: torch.device, wanted: int | None) -> int:
    """The calls that the cache is made for: those `wanted`, or else as many as fit."""

    def fitting(calls: int) -> int:
        sound_bytes = SOUND_BYTES + min(calls, MOST_WITH_SOUND) * SOUND_BYTES_PER_CALL
        return require(shape.config(), calls, LIMIT, device, sound_bytes if shape.sound else 0)

    fitting(wanted or 1)
    if wanted or device.type == "cpu":
        return wanted or MOST_ON_CPU
    for calls in COUNTS[:0:-1]:
        with suppress(ModelError):
            fitting(calls)
            return calls
    return 1


class _Bench:
    def __init__(self, runner: TorchRunner, scripts: Scripts, seconds: float) -> None:
        self.scripts, self._runner = scripts, runner
        self._blocks = max(2, round(seconds / scripts.block_s))
        self._sound: Sound | None = None
        self._stages: dict[str, Batched[Any, Any]] = {"backbone": runner.ask}

    def add(self, sound: Sound) -> None:
        self._sound = sound
        self._stages |= sound.stages

    def beside_plain(self, model: Any, busiest: bool) -> Figures:
        """The plain loop runs a few of the same blocks, and its time for each pass is applied to them all."""
        figures, plain = self.trial(1, busiest, self._blocks * (1 if busiest else 4))
        some = plain[:: max(1, len(plain) // PLAIN_BLOCKS)][:PLAIN_BLOCKS]
        pass_ms = 1000 * sum(plain_loop(model, some)) / sum(map(len, some))
        plain_ms = pass_ms * sum(map(len, plain)) / len(plain)
        _log.info("The plain loop: %.0f ms.", plain_ms)
        return figures | {"plain_ms": plain_ms, "speedup": plain_ms / figures["mean_ms"]}

    def most_calls(self, first: int, top: int) -> tuple[int, Figures]:
        """The most whose p99 is within a block: upwards from `first` while they hold, or downwards until they do."""
        counts = [*(count for count in COUNTS if count < top), top]
        index, holds, tried = sum(count < first for count in counts[:-1]), dict[int, bool](), {}
        while 0 <= index < len(counts) and (count := counts[index]) not in holds:
            tried[count] = self.trial(count)[0]
            holds[count] = tried[count]["p99_ms"] <= 1000 * self.scripts.block_s
            index += 1 if holds[count] else -1
        most = max((count for count in holds if holds[count]), default=0)
        return most, {f"{count}_calls": tried[count] for count in sorted(tried)}

    def trial(self, calls: int, busiest: bool = False, blocks: int | None = None) -> tuple[Figures, list[Any]]:
        """A block's time runs from the arrival of all calls' input until the last is answered."""
        blocks, rng = blocks or self._blocks, random.Random(0)
        warm_up = self._sound.warm_up_blocks if self._sound else 1
        leads = [rng.randrange(round(LONGEST_LEAD_S / self.scripts.block_s)) for _ in range(calls)]
        callers = [self._caller(rng, lead, warm_up + blocks, busiest) for lead in leads]
        steps = [self._sound.around(caller.step, rng) if self._sound else caller.step for caller in callers]
        # A full collection would walk all of PyTorch's objects in the middle of a block.
        gc.collect()
        gc.freeze()
        for _ in range(warm_up):
            _block(callers, steps)
        for stage in self._stages.values():
            stage.seconds = 0.0
        passes = -sum(caller.script.stream.passes for caller in callers)
        ms = 1000 * np.array([_block(callers, steps) for _ in range(blocks)])
        passes += sum(caller.script.stream.passes for caller in callers)
        gc.unfreeze()
        for caller in callers:
            caller.script.close()
        stages = {name: 1000 * stage.seconds / blocks for name, stage in self._stages.items()}
        figures = {
            "p50_ms": float(np.percentile(ms, 50)),
            "p99_ms": float(np.percentile(ms, 99)),
            "mean_ms": float(ms.mean()),
            "blocks": blocks,
            "passes_per_block": passes / calls / blocks,
            "stage_ms": stages | {"host": float(ms.mean()) - sum(stages.values())},
        }
        kind = " with sound" * bool(self._sound) + ", busiest" * busiest
        _log.info("Calls: %d%s. p50 %.0f ms, p99 %.0f ms.", calls, kind, figures["p50_ms"], figures["p99_ms"])
        return figures, callers[0].plain[-blocks:]

    def _caller(self, rng: random.Random, lead: int, blocks: int, busiest: bool) -> Caller:
        caller = self.scripts.caller(rng, lead + blocks, busiest)
        for _ in range(lead):
            caller.step()
        caller.script.real = self._runner.context()
        return caller


def _block(callers: Sequence[Caller], steps: Sequence[Callable[[], object]]) -> float:
    for caller in callers:
        caller.script.began = None
    began = time.perf_counter()
    together(steps)
    return time.perf_counter() - began
