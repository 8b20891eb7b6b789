"""Train the backbone's adapter on timed dialogues, packed as trees so that shared text is computed once."""

import random
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from bothways.backbone.architecture import check_runs
from bothways.backbone.tree import Tree
from bothways.ears.cues import CUES, USED_CUES
from bothways.layouts.vocabulary import Mark, Vocabulary
from bothways.train import batches, lora
from bothways.train.batches import Arrays, Row
from bothways.train.language import open_language_model, plain_attention
from bothways.train.lessons import Lesson
from bothways.train.linear_cpu import reuse_between_steps
from bothways.train.loop import PLAIN, Budget, Losses, Tuning, device, fit, precision
from bothways.train.losses import likelihoods, weighted
from bothways.train.recipe import Recipe

RANK = 32
CPU_ROWS, GPU_ROWS = (2, 384), (14, 896)
"""Rows in a step, and positions in a row."""
NEAREST_WORDS = {Mark.CALL_BEGIN: "\n", Mark.CUT: " --", Mark.PLAN: " action"}
"""Markers start from the embedding of their name, or of these. END starts from the base's end of text."""


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scaling: float, **_: object
) -> tuple[Tensor, None]:
    if query.is_cuda:
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
        return nn.functional.scaled_dot_product_attention(query, key, value, bias, scale=scaling).transpose(1, 2), None
    return plain_attention(query, key, value, bias, scaling).transpose(1, 2), None


AttentionInterface.register("grouped", _attention)


Objective = Callable[[list[Row], Tensor, random.Random], Losses]
"""A loss, from rows and their hidden states."""


class Trainee(nn.Module):
    """The base model with an adapter, and embeddings for markers, speech tokens and cues."""

    def __init__(self, base: Path, vocabulary: Vocabulary, dtype: torch.dtype) -> None:
        super().__init__()
        whole = open_language_model(base, dtype, "grouped").requires_grad_(False)
        self.model, self.head = whole.base_model, whole.get_output_embeddings().weight
        lora.adapt(self.model, r"^layers\.", RANK)
        self.vocabulary = vocabulary
        table = self.model.embed_tokens.weight
        added = torch.randn(vocabulary.added_tokens, table.shape[1]) * 0.01
        answers, ends = torch.zeros_like(added), torch.tensor(whole.config.eos_token_id or 0).view(-1)
        for mark in Mark:
            like = ends if mark is Mark.END else vocabulary.encode(NEAREST_WORDS.get(mark, " " + mark.name.lower()))
            added[mark] = table[like].float().mean(0)
            if mark in (Mark.END, Mark.CALL_BEGIN):
                answers[mark] = self.head[like].float().mean(0)
        self.added_in, self.added_out = nn.Parameter(added), nn.Parameter(answers)
        cues = torch.randn(CUES, table.shape[1]) * 0.025
        cues[:2] += table[vocabulary.encode(" ...")].float().mean(0)
        cues[USED_CUES:] = 0
        self.cues = nn.Parameter(cues)

    def forward(self, trees: list[Tree] | Arrays) -> Tensor:
        """Hidden states for the trees' nodes, padded to rows."""
        return self.states(trees if isinstance(trees, dict) else batches.inputs(trees, self.vocabulary))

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
                text = nn.functional.linear(states, self.head[: self.vocabulary.text_tokens])
                logits = torch.cat([text.float(), logits], 1)
            each = likelihoods(logits, group["answer"])
            total = total + weighted(each, group["weight"])
            measured[name] = -each.mean().detach()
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
    recipe: Recipe | None = None,
    tuning: Tuning = PLAIN,
) -> None:
    """`dialogue` draws one dialogue's lessons. `start` is an adapter to continue from, more gently.

    `objective` makes a loss to use in place of the lessons' own. A `recipe` sets the rows, seed and precision.
    """
    check_runs(base)
    if device().type == "cpu":
        reuse_between_steps()
    torch.manual_seed(0)
    model, team = Trainee(base, vocabulary, precision(recipe.precision if recipe else "auto")).to(device()), tuning.team
    if start:
        lora.load(model, start)
    seed = start.read_bytes()[-64:].hex() if start else ""
    other = objective(model, vocabulary) if objective else None
    shared = team.replicate(model) if team else model

    count, size = GPU_ROWS if torch.cuda.is_available() else CPU_ROWS
    if recipe and team:
        count, size, seed = -(-recipe.rows // team.size), recipe.row, f"{seed} {recipe.seed} {team.index} "

    def rows(step: int) -> list[Row]:
        rng = random.Random(f"{seed}{step}")
        return [batches.filled(size, dialogue, rng) for _ in range(count)]

    def arrays(step: int) -> tuple[Arrays, dict[str, Arrays]]:
        made = rows(step)
        return batches.inputs([row.tree for row in made], vocabulary), batches.targets(made, vocabulary)

    batch = batches.ahead(arrays, batches.workers())

    def losses(step: int) -> Losses:
        if other:
            made = rows(step)
            return other(made, shared(batches.inputs([row.tree for row in made], vocabulary)), random.Random(step))
        inputs, targets = batch(step)
        return model.scored(shared(inputs), targets)

    gently = start and not torch.cuda.is_available()
    fit(model, losses, rate or (3e-4 if gently else 6e-4), budget, work / "backbone.checkpoint", tuning)
    if not team or team.leads:
        lora.save(model, out)
