"""What a Hugging Face `config.json` says about a model of Llama's kind, read without `transformers`."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from bothways.backbone.runner import SLOTS
from bothways.bases import ModelError

Config = dict[str, Any]
FAMILIES = ("llama", "mistral", "qwen2", "qwen3", "glm", "glm4")
ROTATIONS = ("default", "dynamic", "linear", "llama3", "yarn")


def read_config(base: Path) -> Config:
    try:
        config = json.loads((base / "config.json").read_text(encoding="utf-8-sig"))
        return {"model_type": "unnamed"} | config
    except (ValueError, TypeError):
        raise ModelError(f"{base / 'config.json'} is not a JSON object") from None


def is_glm(config: Config) -> bool:
    """These rotate neighbouring pairs, and by default only half of each head."""
    return config["model_type"] in ("glm", "glm4")


def head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _rope(config: Config) -> Config:
    """Older files spread these settings over several keys."""
    rope = {"rope_theta": 10_000, "partial_rotary_factor": 0.5 if is_glm(config) else 1}
    own = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return (
        {key: config.get(key) or usual for key, usual in rope.items()} | {"rope_type": own.get("type", "default")} | own
    )


def _turned(config: Config) -> int:
    return int(head_size(config) * _rope(config)["partial_rotary_factor"])


def check_runs(base: Path) -> Config:
    """The configuration, if the compiled graph computes just what `transformers` does."""
    config = read_config(base)
    if reason := _unsupported(config, SLOTS):
        raise ModelError(f"{base} cannot be run by the engine: {reason}")
    return config


def _unsupported(config: Config, positions: int) -> str | None:
    if config["model_type"] not in FAMILIES:
        return f"its architecture is {config['model_type']}, and not one of {', '.join(FAMILIES)}"
    if config.get("hidden_act", "silu") != "silu":
        return f"its activation is {config['hidden_act']}, and not silu"
    if (kind := _rope(config)["rope_type"]) not in ROTATIONS:
        return f"its rope scaling is {kind}, and not one of {', '.join(ROTATIONS)}"
    if config.get("use_sliding_window", True) and (config.get("sliding_window") or positions) < positions:
        return f"its attention window is shorter than {positions}"
    if any(
        size % 16 for size in (config["hidden_size"], config["intermediate_size"], head_size(config), _turned(config))
    ):
        return "its widths, and the rotated part of its heads, are not all multiples of 16"
    return None


def rotation(config: Config, positions: int) -> list[np.ndarray]:
    """Cosines and sines, for each position and rotated pair."""
    rope, size = _rope(config), _turned(config)
    pairs, factor, gain = np.arange(size // 2), rope.get("factor") or 1, 1.0
    speeds = float(rope["rope_theta"]) ** (-2 * pairs / size)
    trained = rope.get("original_max_position_embeddings") or config.get("max_position_embeddings", positions)
    slowed = np.full(len(pairs), float(rope["rope_type"] == "linear"))
    if rope["rope_type"] == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        slowed = np.clip((high - trained * speeds / math.tau) / (high - low), 0, 1)
    elif rope["rope_type"] == "yarn":
        turns = np.array([rope.get("beta_fast") or 32, rope.get("beta_slow") or 1])
        low, high = size / 2 * np.log(trained / math.tau / turns) / math.log(rope["rope_theta"])
        if rope.get("truncate", True):
            low, high = math.floor(low), math.ceil(high)
        low, high = max(low, 0), min(high, size - 1)
        slowed, gain = np.clip((pairs - low) / (high - low or 0.001), 0, 1), _yarn_gain(rope, factor)
    angles = np.outer(np.arange(positions), speeds * (1 - slowed + slowed / factor))
    return [(gain * wave(angles)).astype(np.float32) for wave in (np.cos, np.sin)]


def _yarn_gain(rope: Config, factor: float) -> float:
    step = 0.1 * math.log(max(factor, 1))
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        return float(rope.get("attention_factor") or (1 + step * rope["mscale"]) / (1 + step * rope["mscale_all_dim"]))
    return float(rope.get("attention_factor") or 1 + step)
