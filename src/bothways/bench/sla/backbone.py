"""A language model cut down to its first layers and a closed vocabulary, so that minutes of training are enough."""

import copy
import json
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

from bothways import bases
from bothways.weights import write_atomically

COMMON_TOKENS = 512
"""The tokenizer's first, which can spell any text."""


def cut_down(whole: Path, out: Path, layers: int, groups: int | None, text: str) -> None:
    """With `groups`, it is narrowed to so many key heads. `text` keeps its tokens. `tokenizer.json` is written last."""
    tokenizer, kept = _closed(whole / "tokenizer.json", text)
    model = bases.pretrained(AutoModelForCausalLM, whole)
    config, weights = copy.deepcopy(model.config), model.state_dict()
    share = min(1, groups / config.num_key_value_heads) if groups else 1
    widths = ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
    config.update({name: round(share * getattr(config, name)) for name in widths})
    config.update({"num_hidden_layers": min(layers, config.num_hidden_layers), "vocab_size": len(kept)})
    small = AutoModelForCausalLM.from_config(config)  # type: ignore[no-untyped-call]
    weights |= {name: weights[name][kept] for name in ("model.embed_tokens.weight", "lm_head.weight")}
    for name, value in small.state_dict().items():
        value.copy_(weights[name][*map(slice, value.shape)])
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
