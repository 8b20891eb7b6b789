"""Tiny random language models, and examples to train them on."""

import shutil

import numpy as np
import torch
from tokenizers import Tokenizer, models
from transformers import AutoConfig, AutoModelForCausalLM

from bothways.train.method import FEATURE, Example, Pair, Tokens

TEXT = 90
TOKENS = Tokens(
    text=TEXT,
    added=[f"<added{n}>" for n in range(10)],
    like={"<added0>": [3, 4]},
    near={"<added1>": [1, 0], "<added2>": [0, 1]},
    heads=[[(0, TEXT - 5), (TEXT, TEXT + 2)], [(TEXT + 2, TEXT + 10)]],
)
SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": TEXT + 6,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": 2,
}


def language_model(folder, family="llama", shard="1GB", **changes):
    """Its table has spare rows after the tokenizer's last, as Qwen2's has."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **SHAPE | changes))
    for value in model.parameters():
        value.data += 0.2 * torch.randn_like(value)
    model.save_pretrained(folder, max_shard_size=shard)
    Tokenizer(models.WordLevel({f"w{n}": n for n in range(TEXT)}, "w0")).save(str(folder / "tokenizer.json"))
    return folder


def example(rng, features=False):
    """Text and added tokens take turns, and each says what the next is."""
    steps = (rng.integers(8) + np.arange(rng.integers(6, 30))) % 8
    sequence = np.where(steps % 2, TEXT + 2 + steps, steps)
    tokens, weights = sequence[:-1].copy(), rng.choice([0, 0.1, 1, 10], len(steps) - 1)
    extra = {"frames": np.eye(8, dtype=np.float32)[steps[:-1:2]]} if features else {}
    tokens[::2] = FEATURE if features else tokens[::2]
    return Example(tokens, sequence[1:], weights, steps[1:] % 2, features=extra)


def examples(count, features=False):
    rng = np.random.default_rng(0)
    return [example(rng, features and index % 3 > 0) for index in range(count)]


def pairs(count):
    """Token 7 is preferred to token 8, after anything."""
    starts = np.random.default_rng(0).integers(20, 40, (count, 5))
    return [
        Pair(*(Example(start[:length], [answer] * length, np.eye(length)[2]) for answer, length in ((7, 3), (8, 5))))
        for start in starts
    ]


class Front(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.Linear(8, width))

    def forward(self, features):
        rows = self.layers(torch.cat([each["frames"] for each in features]))
        return rows, {"loss": 0.01 * rows.float().square().mean()}


def folded_model(folder, family="qwen2"):
    """The default model's hearing and voice, on a tiny backbone with an untied head and spare rows."""
    from bothways import bases
    from bothways.card import DEFAULT_MODEL, Card
    from bothways.layouts.vocabulary import Vocabulary
    from bothways.train import backbone, lora

    card = Card.read(DEFAULT_MODEL)
    vocabulary = Vocabulary(tokenizer := bases.transformer(card.backbone).folder() / "tokenizer.json")
    base = language_model(folder / "base", family, vocab_size=vocabulary.text_tokens + 64)
    shutil.copyfile(tokenizer, base / "tokenizer.json")
    shutil.copytree(DEFAULT_MODEL, model := folder / "model", ignore=shutil.ignore_patterns("backbone.*"))
    (model / "model.json").write_text(card.model_copy(update={"backbone": str(base)}).model_dump_json())
    lora.save(backbone.Trainee(base, vocabulary, torch.float32), model / "backbone.safetensors")
    return model
