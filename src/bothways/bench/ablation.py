"""What the ablations share: a small backbone, steps that are done once, and one table."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from tokenizers import Tokenizer

from bothways import bases
from bothways.bench import Figures
from bothways.bench.table import in_columns
from bothways.train.recipe import LENGTHS, Count, Recipe, Strict
from bothways.weights import write_atomically

COMMON_TOKENS = 512
"""The tokenizer's first, which can spell any text."""
HEAD_SIZE, ROPE_THETA = 32, 1000.0
"""Of a narrow backbone. Its few heads must tell near positions apart, and see none that are far."""


class Shape(Strict):
    """The `[options]` that make a backbone small enough for minutes of training."""

    layers: Count = 4
    width: Annotated[int, Field(ge=HEAD_SIZE, multiple_of=HEAD_SIZE)] | Literal["base"] = "base"
    """With "base", the first layers keep their weights. Any other width starts from random ones."""


def cut_down(whole: Path, out: Path, shape: Shape, text: str) -> None:
    """A language model with a closed vocabulary, in which `text` keeps its tokens. `tokenizer.json` is written last."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer, kept = _closed(whole / "tokenizer.json", text)
    config = AutoConfig.from_pretrained(whole, trust_remote_code=False)
    config.update({"num_hidden_layers": min(shape.layers, config.num_hidden_layers), "vocab_size": len(kept)})
    if shape.width != "base":
        heads = dict.fromkeys(("num_attention_heads", "num_key_value_heads"), shape.width // HEAD_SIZE)
        config.update(heads | {"hidden_size": shape.width, "intermediate_size": 2 * shape.width, "head_dim": HEAD_SIZE})
        config.update({"rope_parameters": {"rope_type": "default", "rope_theta": ROPE_THETA}})
    torch.manual_seed(0)
    small = AutoModelForCausalLM.from_config(config, dtype=torch.float32)  # type: ignore[no-untyped-call]
    if shape.width == "base":
        weights = bases.pretrained(AutoModelForCausalLM, whole).state_dict()
        weights |= {name: weights[name][kept] for name in ("model.embed_tokens.weight", "lm_head.weight")}
        small.load_state_dict({name: weights[name] for name in small.state_dict()})
    small.save_pretrained(out)
    write_atomically(out / "tokenizer.json", json.dumps(tokenizer).encode())


def _closed(file: Path, text: str) -> tuple[dict[str, Any], list[int]]:
    """A byte-pair tokenizer with only the merges that lead to the tokens of `text`, and its tokens' old ids."""
    tokenizer = json.loads(file.read_bytes())
    used, pairs = set(Tokenizer.from_file(str(file)).encode(text).tokens), tokenizer["model"]
    parts = {token[start:end] for token in used for end in range(len(token) + 1) for start in range(end)}
    kept = sorted((old, token) for token, old in pairs["vocab"].items() if old < COMMON_TOKENS or token in parts)
    pairs["vocab"] = vocabulary = {token: new for new, (_, token) in enumerate(kept)}
    merges = (merge.split(" ") if isinstance(merge, str) else merge for merge in pairs["merges"])
    pairs["merges"] = [[a, b] for a, b in merges if {a, b, a + b} <= vocabulary.keys()]
    return tokenizer, [old for old, _ in kept]


def length(recipe: Recipe, share: float) -> dict[str, Any]:
    """A share of a recipe's length, in its own unit, for `Recipe.changed`."""
    key = next(key for key in LENGTHS if getattr(recipe, key))
    value = share * getattr(recipe, key)
    return {key: math.ceil(value) if key == "steps" else value}


def once(file: Path, compute: Callable[[], Figures]) -> Figures:
    """The figures kept in `file`, which are computed if they are not there yet."""
    if not file.exists():
        content = json.dumps(compute(), indent=1, default=lambda number: number.item())
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content.encode())
    figures: Figures = json.loads(file.read_bytes())
    return figures


def table(rows: Mapping[str, Figures], columns: Mapping[str, str]) -> str:
    """`columns` maps titles to keys. Whole numbers are shown as they are, keys in `_s` as seconds, others as shares."""
    lines = [
        ["", *columns],
        *([name, *(_cell(key, row.get(key)) for key in columns.values())] for name, row in rows.items()),
    ]
    return in_columns(lines, 1)


def _cell(key: str, value: Any) -> str:
    if value is None or isinstance(value, int):
        return "-" if value is None else str(value)
    return f"{value:.2f} s" if key.endswith("_s") else f"{value:.1%}"
