"""Train the backbone's adapter on timed dialogues, packed as trees so that shared text is computed once."""

import random
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoModel

from bothways.backbone.tree import Tree
from bothways.ears.cues import CUES, USED_CUES
from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.train import batches, lora
from bothways.train.batches import Arrays, Row
from bothways.train.lessons import Lesson
from bothways.train.loop import Budget, Losses, device, fit, precision

RANK = 32
CPU_ROWS, GPU_ROWS = (2, 384), (14, 896)
"""Rows in a step, and positions in a row."""
NEAREST_WORDS = {Mark.END: "<|im_end|>", Mark.CALL_BEGIN: "\n", Mark.CUT: " --", Mark.PLAN: " action"}
"""Markers start from the embedding of their name, or of these."""


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scaling: float, **_: object
) -> tuple[Tensor, None]:
    """On a CPU the fused kernel is 2.5 times slower than plain products with the heads that share keys stacked."""
    rows, heads, length, size = query.shape
    if query.is_cuda:
        key, value = (x.repeat_interleave(heads // x.shape[1], 1) for x in (key, value))
        return nn.functional.scaled_dot_product_attention(query, key, value, bias, scale=scaling).transpose(1, 2), None
    scores = (query * scaling).reshape(rows, key.shape[1], -1, size) @ key.mT
    weights = (scores.view(rows, heads, length, length) + bias).softmax(-1)
    return (weights.view(scores.shape) @ value).view(query.shape).transpose(1, 2), None


AttentionInterface.register("grouped", _attention)


Objective = Callable[[list[Row], random.Random], Losses]


class Trainee(nn.Module):
    """The base model with an adapter, and embeddings for markers, speech tokens and cues."""

    def __init__(self, base: Path, vocabulary: Vocabulary, dtype: torch.dtype) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(base, dtype=dtype, attn_implementation="grouped")
        lora.adapt(self.model, r"^layers\.", RANK)
        self.vocabulary = vocabulary
        table = self.model.embed_tokens.weight
        added = torch.randn(vocabulary.added_tokens, table.shape[1]) * 0.01
        for mark in Mark:
            name = NEAREST_WORDS.get(mark, " " + mark.name.lower())
            added[mark] = table[[2] if mark is Mark.END else vocabulary.encode(name)].float().mean(0)
        self.added_in = nn.Parameter(added)
        writes_text = torch.tensor([index in (Mark.END, Mark.CALL_BEGIN) for index in range(len(added))])
        self.added_out = nn.Parameter(added * writes_text[:, None])
        cues = torch.randn(CUES, table.shape[1]) * 0.025
        cues[:2] += table[vocabulary.encode(" ...")].float().mean(0)
        cues[USED_CUES:] = 0
        self.cues = nn.Parameter(cues)

    def forward(self, trees: list[Tree]) -> Tensor:
        """Hidden states for the trees' nodes, padded to rows."""
        return self.states(batches.inputs(trees, self.vocabulary))

    def states(self, inputs: Arrays) -> Tensor:
        x = _on_device(inputs)
        words: Tensor = self.model.embed_tokens(x["text"].clamp(min=0)) * (x["text"] >= 0)[..., None]
        embeddings = (words + x["added"].float() @ torch.cat([self.added_in, self.cues])).to(words)
        place = x["enter"][:, None, :, None]
        visible = (x["enter"][:, None, None] <= place) & (place < x["leave"][:, None, None])
        bias = torch.where(visible, 0, -torch.inf).to(embeddings)
        out = self.model(inputs_embeds=embeddings, attention_mask=bias, position_ids=x["depth"], use_cache=False)
        hidden: Tensor = out.last_hidden_state
        return hidden

    def losses(self, rows: list[Row], hidden: Tensor | None = None) -> Losses:
        hidden = self([row.tree for row in rows]) if hidden is None else hidden
        return self.scored(hidden, batches.targets(rows, self.vocabulary))

    def scored(self, hidden: Tensor, targets: dict[str, Arrays]) -> Losses:
        """Weighted cross-entropy, with the output head computed only for lessons, and only as far as they need."""
        total, measured = torch.zeros((), device=device()), {}
        for name, arrays in targets.items():
            group = _on_device(arrays)
            states = hidden[group["row"], group["slot"]]
            logits = (states.float() @ self.added_out.T).masked_fill(~group["allowed"], -torch.inf)
            if name == "text":
                logits = torch.cat([nn.functional.linear(states, self.model.embed_tokens.weight).float(), logits], 1)
            each = nn.functional.cross_entropy(logits, group["answer"], reduction="none")
            total = total + each @ group["weight"]
            measured[name] = each.mean().detach()
        return {"loss": total, **measured}


def _on_device(arrays: Arrays) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array).to(device(), non_blocking=True) for name, array in arrays.items()}


def train(
    base: Path,
    vocabulary: Vocabulary,
    dialogue: Callable[[random.Random], Iterable[Lesson]],
    budget: Budget,
    work: Path,
    out: Path,
    start: Path | None = None,
    rate: float | None = None,
    objective: Callable[[Trainee, Vocabulary], Objective] | None = None,
) -> None:
    """`dialogue` draws one dialogue's lessons. `start` is an adapter to continue from, more gently.

    `objective` makes a loss to use in place of the lessons' own.
    """
    torch.manual_seed(0)
    model = Trainee(base, vocabulary, precision()).to(device())
    if start:
        lora.load(model, start)
    seed = start.read_bytes()[-64:].hex() if start else ""
    other = objective(model, vocabulary) if objective else None

    count, size = GPU_ROWS if torch.cuda.is_available() else CPU_ROWS

    def rows(step: int) -> list[Row]:
        rng = random.Random(f"{seed}{step}")
        return [batches.filled(size, dialogue, rng) for _ in range(count)]

    def arrays(step: int) -> tuple[Arrays, dict[str, Arrays]]:
        made = rows(step)
        return batches.inputs([row.tree for row in made], vocabulary), batches.targets(made, vocabulary)

    batch = batches.ahead(arrays, batches.workers())

    def losses(step: int) -> Losses:
        if other:
            return other(rows(step), random.Random(step))
        inputs, targets = batch(step)
        return model.scored(model.states(inputs), targets)

    gently = start and not torch.cuda.is_available()
    fit(model, losses, rate or (3e-4 if gently else 6e-4), budget, work / "backbone.checkpoint")
    lora.save(model, out)
