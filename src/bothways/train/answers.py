"""The base model's own answers to questions of fact, broken off where it is unsure.

Training on these keeps what it knows, and teaches it to say when it does not. It also writes more questions, so that
there are too many to learn by heart. This takes half a minute on a GPU, and hours on a CPU.
"""

import math
import random
import time
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bothways.bases import pretrained
from bothways.data.borrowed import broken_off
from bothways.data.corpus import records
from bothways.ears.whisper import plain
from bothways.train.loop import Budget, device, precision

SETS = {"webquestions": ("train",), "nq-open": ("efficientqa_dev", "efficientqa_test")}
SYSTEM = "You are a voice assistant. Answer in one short sentence."
RIGHT_KEPT = 0.85
"""It is sure from the confidence that this share of its right answers reach."""
Tokens = list[tuple[str, float]]
"""Each token's text, and how likely it was."""


class Writer:
    def __init__(self, base: Path) -> None:
        self._model = pretrained(AutoModelForCausalLM, base, dtype=precision()).to(device())
        self._tokenizer = AutoTokenizer.from_pretrained(base, padding_side="left", pad_token="<|im_end|>")
        self._pieces = self._tokenizer.batch_decode([[token] for token in range(len(self._tokenizer))])

    @torch.no_grad()
    def write(self, prompts: list[str], most: int, sample: bool) -> list[Tokens]:
        batch = self._tokenizer(prompts, return_tensors="pt", padding=True).to(device())
        fed, seen, cache, steps = batch.input_ids, batch.attention_mask, None, []
        for _ in range(most):
            out = self._model(fed, attention_mask=seen, cache=cache, use_cache=True, logits_to_keep=1)
            chances = (out.logits[:, -1].float() / (0.9 if sample else 1)).softmax(-1)
            fed = chances.multinomial(1) if sample else chances.argmax(-1, keepdim=True)
            seen, cache = torch.cat([seen, torch.ones_like(fed)], 1), out.cache
            steps.append((fed, chances.gather(1, fed)))
        tokens, likely = (torch.cat(part, 1).tolist() for part in zip(*steps, strict=True))
        return [[(self._pieces[t], p) for t, p in zip(*row, strict=True)] for row in zip(tokens, likely, strict=True)]

    def questions(self, examples: list[str], count: int, rng: random.Random) -> list[str]:
        prompts = [
            "Trivia questions:\n" + "".join(f"{text}?\n" for text in rng.sample(examples, 4)) for _ in range(count)
        ]
        written = ("".join(piece for piece, _ in tokens) for tokens in self.write(prompts, 40, sample=True))
        found = (plain(line) for text in written for line in text.split("\n")[:-1] if line.endswith("?"))
        return [text for text in found if 3 < len(text.split()) < 15 and text.startswith(("wh", "how"))]

    def answers(self, questions: list[str]) -> list[Tokens]:
        chat = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n{{}}?<|im_end|>\n<|im_start|>assistant\n"
        return self.write([chat.format(question) for question in questions], 28, sample=False)


def own_answers(base: Path, corpus: Path, budget: Budget, size: int = 1500) -> list[tuple[str, str]]:
    """Questions and replies. None of the questions is in a split that the benchmark uses."""
    known = {
        plain(row["text"]): row["answers"] for name, splits in SETS.items() for row in records(corpus, name, *splits)
    }
    if not known:
        return []
    writer, rng, began = Writer(base), random.Random(0), time.monotonic()
    seen = {plain(row["text"]) for name in SETS for row in records(corpus, name)}
    waiting, step = rng.sample(list(known), len(known)), 0
    rows: list[tuple[str, str, str, float]] = []
    while not rows or budget.spent(step, time.monotonic() - began) < 1:
        if len(waiting) < size:
            waiting += (new := sorted(set(writer.questions(list(known), size, rng)) - seen))
            seen.update(new)
        asked, waiting, step = waiting[:size], waiting[size:], step + 1
        rows += filter(None, map(_judged, asked, writer.answers(asked)))
    is_right = {q: any(plain(answer) in plain(reply) for answer in known[q]) for q, reply, *_ in rows if q in known}
    sure = np.quantile([chance for q, *_, chance in rows if is_right.get(q)] or [1], 1 - RIGHT_KEPT)
    return [(q, reply if chance >= sure or is_right.get(q) else doubted) for q, reply, doubted, chance in rows]


def _judged(question: str, tokens: Tokens) -> tuple[str, str, str, float] | None:
    """With the reply broken off, and how likely the two words were at which it would be."""
    text = "".join(piece for piece, _ in tokens).partition("<|im_end|>")[0]
    if not (found := broken_off(question, text)) or not found[0].endswith("."):
        return None
    reply, doubted, stem = found
    words = accumulate(piece.startswith(" ") for piece, _ in tokens)
    chance = math.prod(p for word, (_, p) in zip(words, tokens, strict=True) if stem <= word < stem + 2)
    return question, reply, doubted, chance
