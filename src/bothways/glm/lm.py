"""The released LMs, which are stored under ChatGLM's names, as `transformers`' own GlmForCausalLM."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, PositiveFloat, PositiveInt
from torch import Tensor
from transformers import GlmConfig, GlmForCausalLM

from bothways.glm.files import parse, read_json, shards, text_folder
from bothways.glm.tensors import check_shapes, read_safetensors

_NAMES = {
    "transformer.embedding.word_embeddings.": "model.embed_tokens.",
    "transformer.encoder.layers.": "model.layers.",
    "transformer.encoder.final_layernorm.": "model.norm.",
    "transformer.output_layer.": "lm_head.",
    ".self_attention.dense.": ".self_attn.o_proj.",
    ".dense_h_to_4h.": ".gate_up_proj.",
    ".dense_4h_to_h.": ".down_proj.",
}
_FUSED = ".self_attention.query_key_value."


class ChatGlm(BaseModel):
    """`config.json`. A literal is a variant of ChatGLM that GlmForCausalLM cannot vary."""

    model_type: Literal["chatglm"]
    num_layers: PositiveInt
    hidden_size: PositiveInt
    ffn_hidden_size: PositiveInt
    num_attention_heads: PositiveInt
    multi_query_attention: Literal[True]
    multi_query_group_num: PositiveInt
    kv_channels: PositiveInt
    padded_vocab_size: PositiveInt
    layernorm_epsilon: PositiveFloat
    seq_length: PositiveInt
    add_qkv_bias: bool
    rope_ratio: PositiveFloat = 1
    add_bias_linear: Literal[False] = False
    rmsnorm: Literal[True] = True
    post_layer_norm: Literal[True] = True
    apply_residual_connection_post_layernorm: Literal[False] = False
    pad_token_id: int | None = None
    eos_token_id: int | list[int] | None = None


def lm_config(model: str | Path) -> GlmConfig:
    path = text_folder(model) / "config.json"
    stored = parse(ChatGlm, read_json(path), path)
    rope = {"rope_type": "default", "rope_theta": 10_000.0 * stored.rope_ratio, "partial_rotary_factor": 0.5}
    return GlmConfig.from_dict(
        {
            "num_hidden_layers": stored.num_layers,
            "intermediate_size": stored.ffn_hidden_size,
            "num_key_value_heads": stored.multi_query_group_num,
            "head_dim": stored.kv_channels,
            "vocab_size": stored.padded_vocab_size,
            "rms_norm_eps": stored.layernorm_epsilon,
            "max_position_embeddings": stored.seq_length,
            "attention_bias": stored.add_qkv_bias,
            "rope_parameters": rope,
            "tie_word_embeddings": False,
            **stored.model_dump(include={"hidden_size", "num_attention_heads", "pad_token_id", "eos_token_id"}),
        }
    )


def renamed(tensors: Iterable[tuple[str, Tensor]], config: GlmConfig) -> Iterator[tuple[str, Tensor]]:
    """Both rotate adjacent pairs, so no row moves."""
    queries, keys = (
        heads * int(config.head_dim or 0) for heads in (config.num_attention_heads, config.num_key_value_heads or 0)
    )
    for name, tensor in tensors:
        for old, new in _NAMES.items():
            name = name.replace(old, new)
        if _FUSED in name:
            for letter, rows in zip("qkv", tensor.tensor_split([queries, queries + keys]), strict=True):
                yield name.replace(_FUSED, f".self_attn.{letter}_proj."), rows
        elif name != "transformer.rotary_pos_emb.inv_freq":
            yield name, tensor


def load_lm(
    model: str | Path, device: str | torch.device = "cpu", dtype: torch.dtype = torch.bfloat16
) -> GlmForCausalLM:
    """Every name and shape is checked first. Then each tensor goes from its mapped file straight to `device`."""
    config, paths = lm_config(model), shards(model)
    config.dtype = dtype

    def stored() -> Iterator[tuple[str, Tensor]]:
        return renamed((each for path in paths for each in read_safetensors(path)), config)

    with torch.device("meta"):
        lm = GlmForCausalLM(config)
    check_shapes(lm, stored(), paths[0].parent)
    lm.load_state_dict({name: tensor.to(device, dtype, copy=True) for name, tensor in stored()}, assign=True)
    lm.model.rotary_emb = type(lm.model.rotary_emb)(config).to(device)
    return lm.eval()
