"""Any Hugging Face causal LM, opened for training."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AutoModelForCausalLM

from bothways.backbone.architecture import FAMILIES, read_config
from bothways.bases import ModelError, pretrained
from bothways.train.packing import Groups
from bothways.weights import readable

RELEASED_GLM = "chatglm"
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which builds a plan for each new shape."""
CHUNK, LONGEST_PLAIN = 256, 2048
"""Plain products keep their weights for the backward pass, so long examples take the fused kernel on a CPU too."""


def open_language_model(base: Path, dtype: torch.dtype, attention: str | None = None) -> Any:
    """No code from the folder is run, and no tensor may be missing."""
    if read_config(base)["model_type"] == RELEASED_GLM:
        from bothways.glm.lm import load_lm

        released = load_lm(base, dtype=dtype)
        released.set_attn_implementation(attention or "sdpa")
        return released
    try:
        with readable(base):
            model, found = pretrained(
                AutoModelForCausalLM, base, dtype=dtype, attn_implementation=attention, output_loading_info=True
            )
    except (ValueError, RuntimeError) as error:
        raise ModelError(f"{base} is not a causal LM that transformers opens: {str(error).splitlines()[0]}") from None
    if missing := sorted(found["missing_keys"]):
        raise ModelError(f"{base} has no tensor {missing[0]}")
    return model


def is_llama_like(base: Path) -> bool:
    return read_config(base)["model_type"] in (*FAMILIES, RELEASED_GLM)


def fuse_norms(model: nn.Module, epsilon: float) -> None:
    """One kernel on a GPU, where `transformers`' norm takes eight."""
    for name, module in list(model.named_modules()):
        if name.endswith(("input_layernorm", "post_attention_layernorm")):
            weight = module.get_parameter("weight")
            fused = nn.RMSNorm(len(weight), epsilon, device="meta")
            fused.weight = weight
            model.set_submodule(name, fused)


def plain_attention(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scaling: float) -> Tensor:
    """Products with the heads that share keys stacked. On a CPU the fused kernel is 2.5 times slower."""
    rows, heads, length, size = query.shape
    scores = (query * scaling).reshape(rows, key.shape[1], -1, size) @ key.mT
    weights = (scores.view(rows, heads, length, -1) + bias).softmax(-1)
    return (weights.view(scores.shape).to(value.dtype) @ value).view(query.shape)


def _in_chunks(query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
    """Causal attention that leaves out most of the masked half."""
    parts, end = [], 0
    for part in query.split(CHUNK, 2):
        start, end = end, end + part.shape[2]
        bias = torch.full((end - start, end), -torch.inf, dtype=value.dtype).triu(start + 1)
        parts.append(plain_attention(part, key[:, :, :end], value[:, :, :end], bias, scaling))
    return torch.cat(parts, 2)


@torch.compiler.disable
def _packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, groups: Groups, **_: Any
) -> tuple[Tensor, None]:
    def causal(*batch: Tensor) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in batch)
        if not q.is_cuda and q.shape[2] <= LONGEST_PLAIN:
            return _in_chunks(q, k, v, scaling).transpose(1, 2)
        with sdpa_kernel(KERNELS):
            out = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scaling, enable_gqa=True)
        return out.transpose(1, 2)

    return groups.apply(causal, *(part.squeeze(0).transpose(0, 1) for part in (query, key, value)))[None], None


AttentionInterface.register("packed", _packed_attention)
