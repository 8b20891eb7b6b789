"""The optimiser loop that every stage shares: a budget, a schedule, and checkpoints that survive a kill."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from bothways.train import lora
from bothways.train.checkpoint import restore, store
from bothways.train.claim import CURVES
from bothways.train.progress import Progress

if TYPE_CHECKING:
    from bothways.train.recipe import Recipe
    from bothways.train.team import Team

CHECKPOINT_EVERY_S = 120
SHOWN_EVERY_S = 2
Losses = dict[str, Tensor]
"""`loss` is minimised; the rest is only shown."""


@dataclass(frozen=True)
class Budget:
    """A stage ends after this many steps if they are given, and otherwise after this long."""

    seconds: float
    steps: int | None = None

    def spent(self, step: int, seconds: float) -> float:
        return step / self.steps if self.steps else seconds / self.seconds


@dataclass(frozen=True)
class Tuning:
    warmup: float | None = None
    """The share of the run in which the rate rises, to fall along a cosine. Without it there is a plateau."""
    rates: Mapping[str, float | None] = field(default_factory=dict)
    """Other rates, for the parameters whose names begin so."""
    weight_decay: float = 0
    checkpoint_s: float | None = None
    curves: Path | None = None
    team: "Team | None" = None

    @classmethod
    def of(cls, recipe: "Recipe", out: Path, team: "Team") -> "Tuning":
        rates = {"added_": recipe.added_rate, "front.": recipe.front_rate}
        return cls(recipe.warmup, rates, recipe.weight_decay, 60 * recipe.checkpoint_minutes, out / CURVES, team)

    def share(self, step: int, spent: float) -> float:
        """Of the full rate."""
        if self.warmup is None:
            # Warm up, hold, then fall linearly: a longer budget can pick up any checkpoint from the plateau.
            return min(1, (step + 1) / 20, 0.02 + (1 - spent) / 0.55)
        if spent < self.warmup:
            return max(0.02, spent / self.warmup)
        return 0.5 + 0.5 * math.cos(math.pi * (spent - self.warmup) / (1 - self.warmup))


PLAIN = Tuning()


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision(name: str = "auto") -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is many times slower than float32."""
    native = torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if name == "bfloat16" or (name == "auto" and native) else torch.float32


def on_device(array: np.ndarray) -> Tensor:
    """From pinned memory, a copy does not wait for the GPU."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device(), non_blocking=True) if torch.cuda.is_available() else tensor


def fit(
    model: nn.Module,
    losses: Callable[[int], Losses | Iterable[Losses]],
    rate: float,
    budget: Budget,
    checkpoint: Path,
    tuning: Tuning = PLAIN,
) -> dict[str, float]:
    """Minimise `losses(step)`, which must depend on the step alone for a resumed run to see the same data.

    It may yield several passes, whose gradients and figures are added up. Returns the last figures, smoothed.
    """
    values, team = lora.trained(model), tuning.team
    optimiser = adam(values, rate, tuning)
    step, seconds = restore(checkpoint, values, optimiser) if checkpoint.exists() else (0, 0.0)
    began, saved_at, shown_at = time.monotonic() - seconds, seconds, seconds
    leads, spent = not team or team.leads, budget.spent(step, seconds)
    every = CHECKPOINT_EVERY_S if tuning.checkpoint_s is None else tuning.checkpoint_s
    with closing(Progress(checkpoint.stem, step, spent, tuning.curves, leads)) as progress:
        while spent < 1:
            share = tuning.share(step, spent)
            progress.add(step + 1, descend(optimiser, losses(step), share))
            step, seconds = step + 1, time.monotonic() - began
            seconds = team.agree(seconds) if team else seconds
            spent = budget.spent(step, seconds)
            saves = seconds - saved_at >= every or spent >= 1
            if saves or seconds - shown_at > SHOWN_EVERY_S:
                progress.show(spent, rate * share)
                shown_at = seconds
            if saves:
                store(checkpoint, values, optimiser, step, seconds, leads)
                saved_at = seconds
    return progress.means | {"steps": step, "seconds": seconds}


def adam(values: Mapping[str, nn.Parameter], rate: float, tuning: Tuning = PLAIN) -> torch.optim.AdamW:
    groups: dict[float, list[nn.Parameter]] = {}
    for name, value in values.items():
        own = next((other for prefix, other in tuning.rates.items() if name.startswith(prefix)), None)
        groups.setdefault(own or rate, []).append(value)
    listed = [{"params": group, "full_rate": own} for own, group in groups.items()]
    return torch.optim.AdamW(listed, rate, betas=(0.9, 0.98), weight_decay=tuning.weight_decay, fused=True)


def descend(optimiser: torch.optim.AdamW, passes: Losses | Iterable[Losses], share: float = 1) -> Losses:
    """One step, at this share of the full rate."""
    figures: Losses = {}
    for measured in [passes] if isinstance(passes, dict) else passes:
        measured["loss"].backward()
        figures |= {name: value.detach() + figures.get(name, 0) for name, value in measured.items()}
    norm = nn.utils.clip_grad_norm_([value for group in optimiser.param_groups for value in group["params"]], 1.0)
    for group in optimiser.param_groups:
        group["lr"] = group["full_rate"] * share
    optimiser.step()
    optimiser.zero_grad()
    return figures | {"gradient": norm.full_tensor() if isinstance(norm, DTensor) else norm}
