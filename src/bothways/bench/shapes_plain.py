"""The plain loop: eager `transformers`, one caller, and one pass over the whole vocabulary for each token."""

import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import DynamicCache

from bothways.bench.shapes_scripts import CONTEXT, SAMPLING


@torch.inference_mode()
def plain_loop(model: Any, blocks: Sequence[Sequence[tuple[int, range | None]]]) -> list[float]:
    """Seconds for each block, after a run to warm up. cuDNN's attention is off: it would compile for each length."""

    cache, times = DynamicCache(), []

    def feed(count: int) -> Tensor:
        tokens = torch.randint(model.config.vocab_size, (1, count), device=model.device)
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            logits: Tensor = model(tokens, None, None, cache, logits_to_keep=1).logits
        return logits[0, -1].float()

    feed(CONTEXT)
    for passes in [blocks[0], *blocks]:
        began = time.perf_counter()
        for count, among in passes:
            logits = feed(count)
            _sample(logits, among) if among else logits[0].item()
        times.append(time.perf_counter() - began)
        cache.crop(CONTEXT - cache.get_seq_length())
    return times[1:]


def _sample(logits: Tensor, among: range) -> int:
    logits[: among.start] = logits[among.stop :] = -torch.inf
    chances, order = (logits / SAMPLING.temperature).softmax(0).sort(descending=True)
    chances *= chances.cumsum(0) - chances < SAMPLING.top_p
    return int(order[torch.multinomial(chances, 1)])
