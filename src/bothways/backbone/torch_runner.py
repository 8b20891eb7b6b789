"""Linear orders on PyTorch, on a GPU or a CPU. Each pass takes whatever tokens the calls have waiting."""

import weakref
from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from bothways.backbone.body import Body
from bothways.backbone.graphs import Graphed, upload
from bothways.backbone.memory import check_shape, choose_device, precision, require
from bothways.backbone.sampler import Sampler
from bothways.backbone.sequence import Input, Pick, Runner
from bothways.batching import Batched

BUCKETS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, *range(128, 512, 64), *range(512, 1025, 128))
"""The numbers of tokens that have a graph. A larger pass is cut into pieces."""


class _Question(NamedTuple):
    first_slot: int
    start: int
    inputs: Sequence[Input]
    picks: Sequence[Pick]


class TorchRunner(Runner):
    """Holds `calls` of `limit` positions each. `model` is moved to the device: bf16 on a GPU, fp32 on a CPU."""

    def __init__(self, model: Any, calls: int = 1, limit: int = 4096, device: str | torch.device | None = None) -> None:
        check_shape(model.config)
        if calls < 1 or limit < 1:
            raise ValueError("a runner needs room for at least one call and one position")
        self.calls, self.limit, self.device = calls, limit, choose_device(device)
        # Not `model.to(dtype)`, which would round the rotary frequencies too.
        for parameter in model.parameters():
            parameter.data = parameter.data.to(self.device, precision(self.device))
        model.to(self.device).eval()
        self.embeddings: Tensor = model.get_input_embeddings().weight.data
        self.body = Body(model, calls, limit)
        # It must not gather: a stage that does waits for no other that does, and the voice should wait for this one.
        self.ask = Batched(self._answer)
        self._graphed, self._sampler = Graphed(self.body), Sampler(model.lm_head.weight.data)
        self._free = list(reversed(range(0, calls * limit, limit)))
        if self.device.type == "cuda":
            for size in reversed(BUCKETS):
                self._states([0] * size, [self.body.spare] * size, [0] * size)

    @classmethod
    def load(
        cls, folder: Path, calls: int = 1, limit: int = 4096, device: str | torch.device | None = None
    ) -> "TorchRunner":
        """From a `transformers` folder of safetensors."""
        device = choose_device(device)
        require(AutoConfig.from_pretrained(folder, trust_remote_code=False), calls, limit, device)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=precision(device),
            use_safetensors=True,
            use_kernels=False,
            trust_remote_code=False,
            output_loading_info=True,
        )
        model, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"{folder} lacks the weight {min(report['missing_keys'])}")
        return cls(model, calls, limit, device)

    def context(self) -> "_Context":
        if not self._free:
            raise ValueError(f"the cache has room for {self.calls} calls, and all are open")
        return _Context(self, self._free)

    @torch.inference_mode()
    def _answer(self, questions: list[_Question]) -> list[list[int]]:
        inputs: list[Input] = []
        starts: list[int] = []
        positions: list[int] = []
        rows: list[int] = []
        picks: list[Pick] = []
        for first_slot, start, own, wanted in questions:
            rows += [len(inputs) + pick.position - start for pick in wanted]
            picks += wanted
            inputs += own
            starts += [first_slot] * len(own)
            positions += range(start, start + len(own))
        pieces = [slice(first, first + BUCKETS[-1]) for first in range(0, len(inputs), BUCKETS[-1])]
        states = [self._states(inputs[piece], starts[piece], positions[piece]) for piece in pieces]
        tokens = iter(self._sampler(torch.cat(states), rows, picks) if picks else ())
        return [list(islice(tokens, len(question.picks))) for question in questions]

    @torch.inference_mode()
    def _states(self, inputs: list[Input], starts: list[int], positions: list[int]) -> Tensor:
        count = len(inputs)
        size = BUCKETS[bisect_left(BUCKETS, count)] if self.device.type == "cuda" else count
        table = np.zeros((3, size), np.int64)
        table[1] = self.body.spare
        table[:, :count] = [0 if isinstance(item, np.ndarray) else item for item in inputs], starts, positions
        numbers = upload(torch.from_numpy(table), self.device)
        rows = self.embeddings.index_select(0, numbers[0])
        if given := [index for index, item in enumerate(inputs) if isinstance(item, np.ndarray)]:
            values = upload(torch.from_numpy(np.array([inputs[index] for index in given], np.float32)), self.device)
            rows.index_copy_(0, upload(torch.tensor(given), self.device), values.to(rows.dtype))
        return self._graphed(rows, numbers[1:])[:count]


class _Context:
    """A stretch of the cache, which goes back to `free` when it is closed or forgotten."""

    def __init__(self, runner: TorchRunner, free: list[int]) -> None:
        self._runner, self._first_slot = runner, free.pop()
        self._size, self._width = runner.embeddings.shape
        self._release = weakref.finalize(self, free.append, self._first_slot)

    def run(self, start: int, inputs: Sequence[Input], picks: Sequence[Pick]) -> list[int]:
        # Checked here, since on the device one call's bad input would end them all.
        if not self._release.alive:
            raise ValueError("the stream is closed")
        for item in inputs:
            if not (item.shape == (self._width,) if isinstance(item, np.ndarray) else 0 <= item < self._size):
                raise ValueError(f"an input must be a token below {self._size} or a row of {self._width} numbers")
        for pick in picks:
            if pick.head.end > self._size:
                raise ValueError(f"a head may only hold tokens below {self._size}")
        return self._runner.ask(_Question(self._first_slot, start, inputs, picks))

    def close(self) -> None:
        self._release()
