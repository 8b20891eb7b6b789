"""Attention for a flat list of tokens from many calls, read from the cache where it lies.

Token `t` sees the slots from `starts[t]` to `starts[t] + positions[t]`. So feeds, guesses and single steps of any
calls share a pass, and its shape is just the number of tokens.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From queries [tokens, heads, size], and keys and values [slots, shared heads, size], to the queries' shape."""


def flash(starts: Tensor, positions: Tensor, limit: int) -> Attend:
    """Each token is a sequence of one query. FlashAttention then reads a shared head once for its whole group."""
    queries = torch.arange(len(starts) + 1, dtype=torch.int32, device=starts.device)
    firsts, lengths = torch.cat([starts, starts[-1:]]).int(), (positions + 1).int()

    def attend(q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        out: Tensor = torch.ops.aten._flash_attention_forward(
            q, keys, values, queries, firsts, 1, limit, 0.0, False, False, seqused_k=lengths
        )[0]
        return out

    return attend


def call_by_call(starts: Tensor, positions: Tensor, limit: int) -> Attend:
    """For the CPU, which has no kernel for sequences of several lengths."""
    firsts, counts = (part.tolist() for part in starts.unique_consecutive(return_counts=True))
    masks = [torch.arange(int(own.max()) + 1) <= own[:, None] for own in positions.split(counts)]

    def attend(q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        outs, shared = [], keys.shape[1]
        for own, first, mask in zip(q.split(counts), firsts, masks, strict=True):
            grouped = own.unflatten(1, (shared, -1)).transpose(0, 1)
            k, v = (part[None, first : first + mask.shape[1]].transpose(1, 2) for part in (keys, values))
            visible = mask.repeat_interleave(grouped.shape[2], 0) if len(own) > 1 else None
            out = scaled_dot_product_attention(grouped.flatten(1, 2)[None], k, v, visible)
            outs.append(out.reshape(grouped.shape).transpose(0, 1).flatten(1, 2))
        return torch.cat(outs)

    return attend
