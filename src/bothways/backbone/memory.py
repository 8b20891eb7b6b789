"""Whether a model fits a device, judged from its configuration alone."""

import copy
import sys

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig

from bothways.bases import ModelError

FAMILIES = ("glm", "llama", "qwen2")
WORKING_BYTES = 3 * 10**9
"""For activations, graphs and sampling."""


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The GPU if there is one."""
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def precision(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cuda" else torch.float32


def head_size(config: PreTrainedConfig) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def cache_bytes(config: PreTrainedConfig, positions: int, dtype: torch.dtype) -> int:
    values = 2 * config.num_hidden_layers * config.num_key_value_heads * head_size(config)
    return int(positions * values * dtype.itemsize)


def weight_bytes(config: PreTrainedConfig, dtype: torch.dtype) -> int:
    with torch.device("meta"):
        return int(AutoModelForCausalLM.from_config(copy.deepcopy(config)).num_parameters() * dtype.itemsize)


def check_shape(config: PreTrainedConfig) -> None:
    if config.model_type not in FAMILIES:
        raise ModelError(f"the PyTorch runner takes {', '.join(FAMILIES)} models, not {config.model_type}")
    odd = [name for name in ("mlp_bias", "use_sliding_window") if getattr(config, name, False)]
    odd += ["attention_bias"] * (config.model_type == "llama" and config.attention_bias)
    odd += [config.hidden_act] * (config.hidden_act != "silu")
    if odd:
        raise ModelError(f"the PyTorch runner cannot run a model with {odd[0]}")


def require(
    config: PreTrainedConfig, calls: int, limit: int, device: str | torch.device | None = None, extra_bytes: int = 0
) -> int:
    """Raise unless a GPU holds the model, `calls` of `limit` positions and `extra_bytes`. Returns the most that fit."""
    check_shape(config)
    if (device := choose_device(device)).type == "cpu":
        return sys.maxsize
    free, cache = _free_bytes(device), cache_bytes(config, limit, precision(device))
    fixed = weight_bytes(config, precision(device)) + WORKING_BYTES + extra_bytes
    if (fit := (free - fixed) // cache) < calls:
        raise ModelError(
            f"{(fixed + calls * cache) / 1e9:.1f} GB of GPU memory is needed, and the "
            f"{torch.cuda.get_device_name(device)} has {free / 1e9:.1f} GB free: {fixed / 1e9:.1f} GB for the model "
            f"and {calls} x {cache / 1e9:.2f} GB for calls" + (f". There is room for {fit} calls" if fit > 0 else "")
        )
    return int(fit)


def _free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        raise ModelError(f"the PyTorch runner works on cpu and cuda, not on {device}")
    if not torch.cuda.is_available() or (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"PyTorch {torch.__version__} finds no NVIDIA GPU at {device}")
    if (capability := torch.cuda.get_device_capability(device)) < (8, 0):
        raise ModelError(
            f"the {torch.cuda.get_device_name(device)} has compute capability {capability[0]}.{capability[1]}, "
            "and 8.0 or later is needed (A100, RTX 30 series or newer)"
        )
    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + spare
