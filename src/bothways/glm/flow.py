"""GLM-4-Voice's flow: an encoder reads speech codes, and a U-Net carries noise to the mel spectrum that they describe.

Attributes have the names that `flow.pt` gives them. Sequences are [batch, channels, frames] except in attention.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from bothways.glm.sizes import BANDS, DecoderSizes, frames_of
from bothways.glm.tensors import filled, read_pt

STEPS = 10


def _named(**parts: nn.Module) -> nn.Sequential:
    chain = nn.Sequential()
    for name, part in parts.items():
        chain.add_module(name, part)
    return chain


def _heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(-2, -3)


class _RelativeAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.linear_q, self.linear_k, self.linear_v, self.linear_out = (nn.Linear(width, width) for _ in range(4))
        self.linear_pos = nn.Linear(width, width, bias=False)
        self.pos_bias_u, self.pos_bias_v = (nn.Parameter(torch.zeros(heads, width // heads)) for _ in range(2))

    def forward(self, x: Tensor, waves: Tensor, distance: Tensor, hidden: Tensor) -> Tensor:
        """`distance` says which row of `waves` lies between two codes."""
        heads, width = self.pos_bias_u.shape
        q, k, v = (_heads(linear(x), heads) for linear in (self.linear_q, self.linear_k, self.linear_v))
        by_distance = (q + self.pos_bias_v[:, None]) @ _heads(self.linear_pos(waves), heads).mT / math.sqrt(width)
        bias = by_distance.gather(3, distance.expand(len(x), heads, -1, -1)).masked_fill(hidden, -math.inf)
        mixed = functional.scaled_dot_product_attention(q + self.pos_bias_u[:, None], k, v, bias)
        return self.linear_out(mixed.transpose(1, 2).flatten(2))


class _EncoderLayer(nn.Module):
    def __init__(self, sizes: DecoderSizes) -> None:
        super().__init__()
        width, hidden = sizes.encoder_width, sizes.encoder_hidden
        self.norm_mha, self.norm_ff = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attn = _RelativeAttention(width, sizes.encoder_heads)
        self.feed_forward = _named(w_1=nn.Linear(width, hidden), silu=nn.SiLU(), w_2=nn.Linear(hidden, width))

    def forward(self, x: Tensor, *positions: Tensor) -> Tensor:
        x = x + self.self_attn(self.norm_mha(x), *positions)
        return x + self.feed_forward(self.norm_ff(x))


class _Encoder(nn.Module):
    def __init__(self, sizes: DecoderSizes) -> None:
        super().__init__()
        self.width, self.block = sizes.encoder_width, sizes.encoder_block
        self.embed = _named(out=nn.Sequential(nn.Linear(sizes.code_width, self.width), nn.LayerNorm(self.width)))
        self.encoders = nn.ModuleList(_EncoderLayer(sizes) for _ in range(sizes.encoder_layers))
        self.after_norm = nn.LayerNorm(self.width)

    def forward(self, x: Tensor) -> Tensor:
        length, device = x.shape[1], x.device
        rates = 10_000 ** (-torch.arange(0, self.width, 2, device=device) / self.width)
        angles = torch.arange(1 - length, length, device=device)[:, None] * rates
        waves = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
        at = torch.arange(length, device=device)
        distance, hidden = at[:, None] - at + length - 1, at // self.block > at[:, None] // self.block
        x = self.embed(x) * math.sqrt(self.width)
        for layer in self.encoders:
            x = layer(x, waves, distance, hidden)
        return self.after_norm(x)


def _unit(inputs: int, outputs: int, groups: int = 8) -> nn.Sequential:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 3, padding=1), nn.GroupNorm(groups, outputs), nn.Mish())


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, time: int) -> None:
        super().__init__()
        self.block1, self.block2 = _named(block=_unit(inputs, outputs)), _named(block=_unit(outputs, outputs))
        self.mlp = nn.Sequential(nn.Mish(), nn.Linear(time, outputs))
        self.res_conv = nn.Conv1d(inputs, outputs, 1)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return self.block2(self.block1(x) + self.mlp(time)[..., None]) + self.res_conv(x)


class _Attention(nn.Module):
    def __init__(self, width: int, sizes: DecoderSizes) -> None:
        super().__init__()
        self.heads, inner = sizes.heads, sizes.heads * sizes.head_width
        self.to_qkv = nn.Linear(width, 3 * inner, bias=False)
        self.to_out = nn.Sequential(nn.Linear(inner, width))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = _heads(self.to_qkv(x), 3 * self.heads).chunk(3, 1)
        return self.to_out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class _Transformer(nn.Module):
    def __init__(self, width: int, sizes: DecoderSizes) -> None:
        super().__init__()
        self.norm1, self.attn1, self.norm3 = nn.LayerNorm(width), _Attention(width, sizes), nn.LayerNorm(width)
        self.ff = _named(
            net=nn.Sequential(_named(proj=nn.Linear(width, 4 * width)), nn.GELU(), nn.Linear(4 * width, width))
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn1(self.norm1(x))
        return x + self.ff(self.norm3(x))


class _Stage(nn.ModuleList):
    """A residual block, transformers, and in the outer stages a convolution that the U-Net applies itself."""

    def __init__(self, inputs: int, width: int, sizes: DecoderSizes, *last: nn.Module) -> None:
        transformers = nn.Sequential(*(_Transformer(width, sizes) for _ in range(sizes.stage_layers)))
        super().__init__([_Residual(inputs, width, 4 * sizes.channels[0]), transformers, *last])

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return self[1](self[0](x, time).mT.contiguous()).mT.contiguous()


class Estimator(nn.Module):
    def __init__(self, sizes: DecoderSizes) -> None:
        super().__init__()
        (outer, inner), inputs = sizes.channels, 4 * BANDS
        self.guidance = sizes.guidance
        self.time_mlp = _named(
            linear_1=nn.Linear(inputs, 4 * outer), silu=nn.SiLU(), linear_2=nn.Linear(4 * outer, 4 * outer)
        )
        halve, double = nn.Conv1d(outer, outer, 3, 2, 1), nn.ConvTranspose1d(outer, outer, 4, 2, 1)
        self.down_blocks = nn.ModuleList(
            [
                _Stage(inputs, outer, sizes, _named(conv=halve)),
                _Stage(outer, inner, sizes, nn.Conv1d(inner, inner, 3, padding=1)),
            ]
        )
        self.mid_blocks = nn.ModuleList(_Stage(inner, inner, sizes) for _ in range(sizes.middle_stages))
        self.up_blocks = nn.ModuleList(
            [
                _Stage(2 * inner, outer, sizes, _named(conv=double)),
                _Stage(2 * outer, outer, sizes, nn.Conv1d(outer, outer, 3, padding=1)),
            ]
        )
        self.final_block, self.final_proj = _named(block=_unit(outer, outer)), nn.Conv1d(outer, BANDS, 1)

    def forward(self, x: Tensor, given: Tensor, t: Tensor) -> Tensor:
        """The guided velocity at time `t`. Its conditional and unconditional halves share one batch."""
        dtype, rates = self.final_proj.weight.dtype, torch.arange(2 * BANDS, device=x.device)
        angles = 1000 * t * (rates * -math.log(10_000) / (2 * BANDS - 1)).exp()
        time = self.time_mlp(torch.cat([angles.sin(), angles.cos()])[None].to(dtype))
        x = torch.cat([torch.cat([x, given], 1), torch.cat([x, torch.zeros_like(given)], 1)]).to(dtype)
        skips = []
        stage: _Stage
        for stage in self.down_blocks:  # type: ignore[assignment]
            skips.append(stage(x, time))
            x = stage[2](skips[-1])
        for middle in self.mid_blocks:
            x = middle(x, time)
        for stage, skip in zip(self.up_blocks, reversed(skips), strict=True):  # type: ignore[assignment]
            x = stage[2](stage(torch.cat([x[..., : skip.shape[2]], skip], 1), time))
        conditional, unconditional = self.final_proj(self.final_block(x)).float().chunk(2)
        return conditional + self.guidance * (conditional - unconditional)


class Flow(nn.Module):
    def __init__(self, sizes: DecoderSizes) -> None:
        super().__init__()
        self.input_embedding = nn.Embedding(sizes.codes, sizes.code_width)
        self.encoder, self.encoder_proj = _Encoder(sizes), nn.Linear(sizes.encoder_width, BANDS)
        smoothing = (layer for _ in range(4) for layer in _unit(BANDS, BANDS, groups=1))
        self.length_regulator = _named(model=nn.Sequential(*smoothing, nn.Conv1d(BANDS, BANDS, 1)))
        self.spk_embed_affine_layer = nn.Linear(sizes.speaker_width, BANDS)
        self.estimator = Estimator(sizes)

    def forward(self, codes: Tensor, prompt: Tensor, noise: Tensor, estimator: Callable[..., Tensor]) -> Tensor:
        """`prompt` is the mel that is already fixed, then zeros. `estimator` is this flow's, or a replay of it."""
        read = self.encoder_proj(self.encoder(self.input_embedding(codes)))
        content = self.length_regulator(functional.interpolate(read.mT, frames_of(codes.shape[1])))
        # The released voice is the one for a speaker vector of zeros.
        speaker = self.spk_embed_affine_layer.bias[:, None].expand_as(content)
        x, given = noise, torch.cat([content, speaker, prompt], 1)
        for now, then in pairwise(1 - math.cos(math.pi / 2 * step / STEPS) for step in range(STEPS + 1)):
            x = x + (then - now) * estimator(x, given, x.new_full([1], now))
        return x


def renamed(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """The estimator's queries, keys and values become one product."""
    state = {name.removeprefix("decoder."): tensor for name, tensor in stored.items()}
    for stem in [name.removesuffix("q.weight") for name in state if name.endswith(".to_q.weight")]:
        names = [f"{stem}{letter}.weight" for letter in "qkv"]
        if all(name in state and state[name].shape == state[names[0]].shape for name in names):
            state[f"{stem}qkv.weight"] = torch.cat([state.pop(name) for name in names])
    return state


def load_flow(path: Path, sizes: DecoderSizes) -> Flow:
    return filled(lambda: Flow(sizes), renamed(read_pt(path)), path)
