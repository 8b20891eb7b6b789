"""The passes of each step on prepared data: weighted cross-entropy on examples, and DPO on pairs."""

import random
from collections.abc import Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from bothways.train import losses, packing
from bothways.train.linear import Trainee
from bothways.train.linear_cpu import reuse_between_steps
from bothways.train.loop import Losses
from bothways.train.packing import Packed
from bothways.train.prepared import Prepared, Unit
from bothways.train.recipe import Recipe
from bothways.train.team import Team


def longest(config: object, recipe: Recipe) -> int:
    """Examples are cut to this many positions."""
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "sliding_window"))
    return min([recipe.row, *filter(None, limits)])


class Objective:
    """Every process follows the same plan of rows and reads only its own, so their number changes no result."""

    def __init__(self, trainee: Trainee, prepared: Prepared, recipe: Recipe, team: Team) -> None:
        self._prepared, self._recipe, self._team = prepared, recipe, team
        self.longest = longest(trainee.lm.config, recipe)
        self.positions = 0
        """In all steps so far."""
        self._count = -(-recipe.rows // team.size) * team.size
        self._plan, self._step = self.rows(), 0
        self._reference = trainee.frozen().to(team.device) if prepared.manifest.paired else None
        self._model = self._spread(trainee)
        if team.device.type == "cpu":
            reuse_between_steps()

    def _spread(self, trainee: Trainee) -> nn.Module:
        recipe, team = self._recipe, self._team
        if recipe.recompute:
            trainee.lm.activation_checkpointing_enable()
            trainee.lm.disable_input_require_grads()
            trainee.lm.train()
        for layer in trainee.layers() if recipe.compile else []:
            layer.compile(dynamic=True)
        if team.size > 1 and (recipe.parallel == "fsdp" or team.was_told_to_shard):
            return team.shard(trainee, trainee.layers(), trainee.dtype)
        return team.replicate(trainee)

    def rows(self) -> Iterator[list[Unit]]:
        return packing.rows(self._prepared.units(self.longest, self._recipe.seed), self._recipe.row)

    def steps(self, epochs: float) -> int:
        plan, left, rows = self.rows(), epochs * self._prepared.manifest.units, 0
        while left > 0:
            left, rows = left - len(next(plan)), rows + 1
        return -(-rows // self._count)

    def __call__(self, step: int) -> Iterator[Losses]:
        """Steps may be skipped, but not repeated."""
        team, skipped = self._team, (step - self._step) * self._count
        self.positions += sum(unit.length for row in islice(self._plan, skipped) for unit in row)
        rows, self._step = list(islice(self._plan, self._count)), step + 1
        self.positions += sum(unit.length for row in rows for unit in row)
        # The processes' gradients are averaged, so each divides by its share of the step's totals.
        weight = max(sum(unit.weight for row in rows for unit in row), 1e-9) / team.size
        pairs = sum(map(len, rows)) / team.size
        for index in range(team.index, len(rows), team.size):
            row = packing.pack(rows[index], self._prepared.manifest.tokens, batched=team.device.type == "cuda")
            seed = random.Random(f"{self._recipe.seed} {step} {index}").getrandbits(63)
            with team.accumulating(self._model, is_last=index + team.size >= len(rows)):
                yield self._losses(row, seed, weight, pairs)

    def _losses(self, row: Packed, seed: int, weight: float, pairs: float) -> Losses:
        torch.manual_seed(seed)
        likelihood, front = self._model(row)
        own = {f"front {name}": value * self._team.size / self._count for name, value in front.items()}
        loss = losses.weighted(likelihood, row.weights / weight)
        if self._reference:
            torch.manual_seed(seed)
            margins = _margins(row, likelihood - self._reference(row)[0])
            dpo = losses.dpo(margins, self._recipe.beta).sum() / pairs
            own |= {"dpo": dpo, "sft": loss, "preferred": (margins > 0).sum() / pairs}
            loss = dpo + self._recipe.sft_weight * loss
        return {"loss": loss + own.get("front loss", 0), **own}


def _margins(row: Packed, gain: Tensor) -> Tensor:
    totals = gain.new_zeros(row.examples).index_add(0, row.owners, gain * row.scored)
    return totals[0::2] - totals[1::2]
