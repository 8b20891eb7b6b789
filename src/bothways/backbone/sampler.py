"""Final states to tokens, on the device, computing only the rows of the output layer that a head spans."""

from collections import defaultdict
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from bothways.backbone.graphs import upload
from bothways.backbone.sequence import Head, Pick

ALIGN = 256
MOST_LOGITS = 1 << 25
"""In one step, which bounds the memory that sorting takes."""


class Sampler:
    def __init__(self, weight: Tensor) -> None:
        self._weight = weight
        self._heads: WeakKeyDictionary[Head, tuple[int, int, Tensor]] = WeakKeyDictionary()

    def __call__(self, states: Tensor, rows: Sequence[int], picks: Sequence[Pick]) -> list[int]:
        """A token for each pick, from its row of `states`. This is where a pass waits for the device, once."""
        groups = defaultdict[tuple[int, int, bool], list[int]](list)
        spans = {head: self._span(head)[:2] for head in {pick.head for pick in picks}}
        for index, pick in enumerate(picks):
            groups[*spans[pick.head], pick.sampling.temperature > 0].append(index)
        order, found = [], []
        for (low, high, _), members in groups.items():
            for first in range(0, len(members), step := MOST_LOGITS // (high - low)):
                order += (some := members[first : first + step])
                found.append(self._choose(states, [rows[i] for i in some], [picks[i] for i in some]))
        return [token for _, token in sorted(zip(order, torch.cat(found).tolist(), strict=True))]

    def _choose(self, states: Tensor, rows: list[int], picks: list[Pick]) -> Tensor:
        """For picks of one span that are all greedy, or all sampled."""
        heads = {head: index for index, head in enumerate({pick.head for pick in picks})}
        low, high, _ = self._span(picks[0].head)
        where, which = upload(torch.tensor([rows, [heads[pick.head] for pick in picks]]), states.device)
        logits = states[where] @ self._weight[low:high].T
        biases = [self._span(head)[2] for head in heads]
        logits += biases[0] if len(biases) == 1 else torch.stack(biases)[which]
        if not picks[0].sampling.temperature:
            return logits.argmax(1) + low
        settings = [(pick.sampling.temperature, pick.sampling.top_p, pick.draw) for pick in picks]
        temperature, top_p, draw = upload(torch.tensor(settings), states.device).split(1, 1)
        logits, order = _ranked(logits)
        running = ((logits.float() - logits[:, :1]) / temperature).exp_().cumsum_(1)
        kept = running.gather(1, _reaching(running, top_p * running[:, -1:]))
        place = _reaching(running, draw * kept)
        # Rounding in the parallel sum could point past the last allowed token.
        return order.gather(1, place * logits.gather(1, place).isfinite())[:, 0] + low

    def _span(self, head: Head) -> tuple[int, int, Tensor]:
        """The rows to compute, and their bias: minus infinity for those that are not allowed."""
        if head not in self._heads:
            size = len(self._weight)
            low, high = int(head.tokens[0]) // ALIGN * ALIGN, min(size, (int(head.tokens[-1]) // ALIGN + 1) * ALIGN)
            # Wide heads all take the whole layer, so that calls with a grammar each still share one product.
            if high - low > size // 2:
                low, high = 0, size
            bias = torch.full((high - low,), -torch.inf)
            bias[head.tokens - low] = torch.from_numpy(head.bias)
            self._heads[head] = low, high, upload(bias.to(self._weight.dtype), self._weight.device)
        return self._heads[head]


def _ranked(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each row with the highest first, and where they were. On a CPU, NumPy's vectorised sort is much the faster."""
    if logits.is_cuda:
        return logits.sort(descending=True, stable=True)
    order = torch.from_numpy((-logits).numpy().argsort())
    return logits.gather(1, order), order


def _reaching(running: Tensor, value: Tensor) -> Tensor:
    return torch.searchsorted(running, value).clamp_(max=running.shape[1] - 1)
