"""The layers of a Llama, Qwen2 or GLM model, arranged for few kernels, over one cache for all calls."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad, rms_norm, silu

from bothways.backbone.attention import Attend, call_by_call, flash
from bothways.backbone.memory import head_size


class _Layer(NamedTuple):
    first_norm: Tensor
    qkv: Tensor
    qkv_bias: Tensor | None
    out: Tensor
    second_norm: Tensor
    gate_up: Tensor
    down: Tensor


class Body:
    """It shares its weights with `model`, which keeps working. The cache's last slot takes what padding writes."""

    def __init__(self, model: Any, calls: int, limit: int) -> None:
        config, self._norm = model.config, model.model.norm.weight.data
        self._epsilon = config.rms_norm_eps
        self._heads, self._shared = config.num_attention_heads, config.num_key_value_heads
        self._layers = [_layer(layer) for layer in model.model.layers]
        self._rotary = _Rotary(model, limit)
        on_gpu = partial(flash, limit=limit, heads=self._heads, shared=self._shared)
        self._attention: Callable[[Tensor, Tensor], Attend] = on_gpu if self._norm.is_cuda else call_by_call
        self.spare = calls * limit
        self.cache = self._norm.new_empty(len(self._layers), 2, self.spare + 1, self._shared, head_size(config))

    def __call__(self, rows: Tensor, places: Tensor) -> Tensor:
        """Embeddings [tokens, width] to final states. `places` has each token's call's first slot, and its position."""
        starts, positions = places
        slots, attend = starts + positions, self._attention(starts, positions)
        rotations, x, turned = self._rotary(positions), rows.clone(), self._heads + self._shared
        for layer, (keys, values) in zip(self._layers, self.cache, strict=True):
            qkv = linear(self._normed(x, layer.first_norm), layer.qkv, layer.qkv_bias)
            qkv = qkv.unflatten(1, (turned + self._shared, -1))
            qk = torch.bmm(qkv[:, :turned], rotations)
            keys.index_copy_(0, slots, qk[:, self._heads :])
            values.index_copy_(0, slots, qkv[:, turned:])
            x.addmm_(attend(qk[:, : self._heads], keys, values).flatten(1), layer.out.T)
            gate, up = linear(self._normed(x, layer.second_norm), layer.gate_up).chunk(2, 1)
            x.addmm_(silu(gate).mul_(up), layer.down.T)
        return self._normed(x, self._norm)

    def _normed(self, x: Tensor, weight: Tensor) -> Tensor:
        return rms_norm(x, weight.shape, weight, self._epsilon)


class _Rotary:
    """A position's rotation as a matrix, so that applying it is one kernel in each layer."""

    def __init__(self, model: Any, limit: int) -> None:
        like, size = model.model.norm.weight.data, head_size(model.config)
        waves = model.model.rotary_emb(like, torch.arange(limit, device=like.device)[None])
        pairs = waves[0].shape[-1] // 2
        index = torch.arange(pairs, device=like.device)
        first, second = (2 * index, 2 * index + 1) if model.config.model_type == "glm" else (index, index + pairs)
        order = torch.cat([first, second]).argsort()
        cos, sin = (wave[0][:, order] for wave in waves)
        self._cos, self._sin = pad(cos, (0, size - 2 * pairs), value=1), pad(sin, (0, size - 2 * pairs))
        self._keep, self._turn = torch.eye(size).to(like), like.new_zeros(size, size)
        self._turn[first, second], self._turn[second, first] = 1, -1

    def __call__(self, positions: Tensor) -> Tensor:
        return torch.addcmul(self._keep * self._cos[positions, None], self._turn, self._sin[positions, None])


def _layer(layer: Any) -> _Layer:
    attention, mlp = layer.self_attn, layer.mlp
    qkv = attention.q_proj, attention.k_proj, attention.v_proj
    gate_up = [mlp.gate_up_proj] if hasattr(mlp, "gate_up_proj") else [mlp.gate_proj, mlp.up_proj]
    return _Layer(
        layer.input_layernorm.weight.data,
        _fused([part.weight for part in qkv]),
        None if qkv[0].bias is None else _fused([part.bias for part in qkv]),
        attention.o_proj.weight.data,
        layer.post_attention_layernorm.weight.data,
        _fused([part.weight for part in gate_up]),
        mlp.down_proj.weight.data,
    )


def _fused(parts: list[nn.Parameter]) -> Tensor:
    """One tensor, of which the parts become views."""
    if len(parts) == 1:
        return parts[0].data
    whole = torch.cat([part.data for part in parts])
    for part, view in zip(parts, whole.split([len(part) for part in parts]), strict=True):
        part.data = view
    return whole
