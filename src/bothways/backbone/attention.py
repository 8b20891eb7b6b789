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
TILE_ROWS = 128
"""FlashAttention takes as long for one query as for this many that read the same keys."""
FEW_TILES = 256
"""Up to here a GPU has room to spare, which FlashAttention uses by splitting the keys."""


def flash(starts: Tensor, positions: Tensor, limit: int, heads: int, shared: int) -> Attend:
    if len(starts) * shared <= FEW_TILES or heads // shared > TILE_ROWS:
        return token_by_token(starts, positions, limit)
    return run_by_run(starts, positions, limit, heads // shared)


def token_by_token(starts: Tensor, positions: Tensor, limit: int) -> Attend:
    """Each token is a sequence of one query. FlashAttention then reads a shared head once for its whole group."""
    kernel = _kernel(torch.arange(len(starts) + 1, device=starts.device), 1, starts, positions + 1, limit)
    return lambda q, keys, values: kernel(q, keys, values)[0]


def run_by_run(starts: Tensor, positions: Tensor, limit: int, group: int) -> Attend:
    """Neighbouring tokens of a call read all that precedes their run together, and then the run itself one by one."""
    count, longest = len(starts), TILE_ROWS // group
    borders = torch.arange(count + 1, device=starts.device)
    index = borders[:-1]
    breaks = (starts != starts.roll(1)) | (positions != positions.roll(1) + 1)
    place = (index - (index * breaks).cummax(0).values) % longest
    # There is a sequence for each token, and all but those that begin a run are empty.
    run_borders = torch.cat([index.masked_fill(place > 0, count), borders[-1:]]).flip(0).cummin(0).values.flip(0)
    before = positions - place
    earlier = _kernel(run_borders * group, longest * group, starts, before, limit)
    recent = _kernel(borders * group, group, starts + before, place + 1, longest)
    has_earlier = (before > 0)[:, None].expand(-1, group).flatten()

    def attend(q: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        packed = q.unflatten(1, (-1, group)).transpose(1, 2).flatten(0, 1)
        (far, far_mass), (near, near_mass) = earlier(packed, keys, values), recent(packed, keys, values)
        share = ((far_mass - near_mass).sigmoid() * has_earlier).to(q.dtype)
        return near.lerp_(far, share.T[..., None]).unflatten(0, (-1, group)).transpose(1, 2).flatten(1, 2)

    return attend


def _kernel(
    borders: Tensor, most_queries: int, starts: Tensor, lengths: Tensor, most_keys: int
) -> Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]:
    """The queries between two borders see `lengths` slots from `starts`. Gives the output and each log-sum-exp."""
    # The public varlen_attn only takes `seqused_k` in later versions of PyTorch.
    borders, starts, lengths = borders.int(), torch.cat([starts, starts[-1:]]).int(), lengths.int()
    return lambda q, keys, values: torch.ops.aten._flash_attention_forward(
        q, keys, values, borders, starts, most_queries, most_keys, 0.0, False, False, seqused_k=lengths
    )[:2]


def call_by_call(starts: Tensor, positions: Tensor) -> Attend:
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
