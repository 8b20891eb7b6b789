"""Train the backbone's adapter on timed dialogues, packed as trees so that shared text is computed once."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AutoModel

from bothways.backbone.tree import Item, Tree
from bothways.ears.cues import CUES, USED_CUES
from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.train import lora
from bothways.train.lessons import Lesson
from bothways.train.loop import Budget, Losses, device, fit, precision

RANK = 32
ROW = 384
"""Positions in one packed row. A dialogue that would overflow it ends early."""
NEAREST_WORDS = {Mark.END: "<|im_end|>", Mark.CALL_BEGIN: "\n", Mark.CUT: " --", Mark.PLAN: " action"}
"""Markers start from the embedding of their name, or of these."""


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scaling: float, **_: object
) -> tuple[Tensor, None]:
    """Plain products, with the heads that share keys stacked. On a CPU the fused kernel is 2.5 times slower."""
    rows, heads, length, size = query.shape
    scores = (query * scaling).reshape(rows, key.shape[1], -1, size) @ key.mT
    weights = (scores.view(rows, heads, length, length) + bias).softmax(-1)
    return (weights.view(scores.shape) @ value).view(query.shape).transpose(1, 2), None


AttentionInterface.register("grouped", _attention)


@dataclass
class Row:
    tree: Tree = field(default_factory=Tree)
    lessons: list[tuple[int, Lesson]] = field(default_factory=list)
    """Each with the slot whose state must give its answer."""

    def fill(self, lessons: Iterable[Lesson]) -> bool:
        """Add lessons until they run out, or return False once one does not fit."""
        for lesson in lessons:
            path = lesson.slot.path
            if len(self.tree.nodes) + len(path) - self.tree.find(path).depth - 1 > ROW:
                return False
            self.lessons.append((self.tree.add(path).slot, lesson))
        return True


Objective = Callable[[list[Row], random.Random], Losses]


class Trainee(nn.Module):
    """The base model with an adapter, and embeddings for markers, speech tokens and cues."""

    def __init__(self, base: Path, vocabulary: Vocabulary, dtype: torch.dtype) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(base, dtype=dtype, attn_implementation="grouped")
        lora.adapt(self.model, r"^layers\.", RANK)
        self.text_tokens = vocabulary.text_tokens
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
        mask = torch.eye(ROW, dtype=torch.bool).repeat(len(trees), 1, 1, 1)
        depths = torch.zeros(len(trees), ROW, dtype=torch.long)
        items: list[Item] = []
        for index, tree in enumerate(trees):
            size = len(tree.nodes)
            mask[index, 0, :size, :size] = torch.from_numpy(tree.visible())
            depths[index, :size] = torch.tensor([node.depth for node in tree.nodes])
            items += [node.item for node in tree.nodes] + [0] * (ROW - size)
        embeddings = self._embed(items).view(len(trees), ROW, -1)
        bias = torch.where(mask, 0, -torch.inf).to(embeddings)
        out = self.model(
            inputs_embeds=embeddings, attention_mask=bias, position_ids=depths.to(device()), use_cache=False
        )
        hidden: Tensor = out.last_hidden_state
        return hidden

    def _embed(self, items: list[Item]) -> Tensor:
        text, rows = torch.zeros(len(items), dtype=torch.long), torch.cat([self.added_in, self.cues])
        is_text, counts = torch.zeros(len(items), 1), torch.zeros(len(items), len(rows)).numpy()
        for index, item in enumerate(items):
            if isinstance(item, bytes):
                counts[index, [len(self.added_in) + cue for cue in item]] = 1
                continue
            for token in item if isinstance(item, tuple) else (item,):
                if token < self.text_tokens:
                    text[index], is_text[index] = token, 1
                else:
                    counts[index, token - self.text_tokens] += 1
        base: Tensor = self.model.embed_tokens(text.to(device()))
        return (base * is_text.to(base) + torch.from_numpy(counts).to(rows) @ rows).to(base)

    def losses(self, rows: list[Row], hidden: Tensor | None = None) -> Losses:
        """Weighted cross-entropy, with the output head computed only for lessons, and only as far as they need."""
        hidden = (self([row.tree for row in rows]) if hidden is None else hidden).flatten(0, 1)
        placed = [(index * ROW + slot, lesson) for index, row in enumerate(rows) for slot, lesson in row.lessons]
        total, measured = torch.zeros((), device=device()), {}
        for name, is_choice in (("choices", True), ("text", False)):
            group = [(slot, lesson) for slot, lesson in placed if isinstance(lesson.slot.among, list) == is_choice]
            if not group:
                continue
            states = hidden[[slot for slot, _ in group]]
            allowed = torch.zeros(len(group), len(self.added_out), dtype=torch.bool)
            for index, (_, lesson) in enumerate(group):
                marks = lesson.slot.among if is_choice else lesson.slot.among[-1:]
                allowed[index, [token - self.text_tokens for token in marks]] = True
            logits = (states.float() @ self.added_out.T).masked_fill(~allowed.to(device()), -torch.inf)
            answers = torch.tensor([lesson.answer for _, lesson in group], device=device())
            if is_choice:
                answers = answers - self.text_tokens
            else:
                logits = torch.cat([nn.functional.linear(states, self.model.embed_tokens.weight).float(), logits], 1)
            each = nn.functional.cross_entropy(logits, answers, reduction="none")
            total = total + each @ torch.tensor([lesson.weight for _, lesson in group], device=device())
            measured[name] = each.mean().detach()
        return {"loss": total / (len(rows) * ROW / 2), **measured}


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

    def losses(step: int) -> Losses:
        rng = random.Random(f"{seed}{step}")
        rows = [Row() for _ in range(32 if torch.cuda.is_available() else 2)]
        for row in rows:
            while row.fill(dialogue(rng)):
                pass
        return other(rows, rng) if other else model.losses(rows)

    fit(model, losses, rate or (3e-4 if start else 6e-4), budget, work / "backbone.checkpoint")
    lora.save(model, out)
