"""The optimiser loop that every stage shares: a budget, a schedule, and checkpoints that survive a kill."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from tqdm import tqdm

from bothways.train import lora
from bothways.weights import write_atomically

CHECKPOINT_EVERY_S = 120
Losses = dict[str, Tensor]
"""`loss` is minimised; the rest is only shown."""


@dataclass(frozen=True)
class Budget:
    """A stage ends after this many steps if they are given, and otherwise after this long."""

    seconds: float
    steps: int | None = None

    def spent(self, step: int, seconds: float) -> float:
        return step / self.steps if self.steps else seconds / self.seconds


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def precision() -> torch.dtype:
    """bfloat16 where the hardware has it; emulated, it is many times slower than float32."""
    native = torch.cuda.is_available() or torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def fit(model: nn.Module, losses: Callable[[int], Losses], rate: float, budget: Budget, checkpoint: Path) -> None:
    """Minimise `losses(step)`, which must depend on the step alone for a resumed run to see the same data."""
    values = lora.trained(model)
    optimiser = torch.optim.AdamW(values.values(), rate, betas=(0.9, 0.98), weight_decay=0, fused=True)
    step, seconds = _restore(checkpoint, values, optimiser) if checkpoint.exists() else (0, 0.0)
    began, saved_at = time.monotonic() - seconds, seconds
    means: dict[str, float] = {}
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=1, initial=min(1, budget.spent(step, seconds)), desc=checkpoint.stem, bar_format=layout) as bar:
        while (spent := budget.spent(step, seconds)) < 1:
            # Warm up, hold, then fall linearly: a longer budget can pick up any checkpoint from the plateau.
            optimiser.param_groups[0]["lr"] = rate * min(1, (step + 1) / 20, 0.02 + (1 - spent) / 0.55)
            measured = losses(step)
            measured["loss"].backward()
            nn.utils.clip_grad_norm_(values.values(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            step, seconds = step + 1, time.monotonic() - began
            for name, value in measured.items():
                means[name] = 0.95 * means.get(name, value.item()) + 0.05 * value.item()
            bar.set_postfix(means, step=step, refresh=False)
            bar.update(min(1, budget.spent(step, seconds)) - bar.n)
            if seconds - saved_at > CHECKPOINT_EVERY_S or budget.spent(step, seconds) >= 1:
                _store(checkpoint, values, optimiser, step, seconds)
                saved_at = seconds


def _store(path: Path, values: dict[str, nn.Parameter], optimiser: torch.optim.AdamW, step: int, spent: float) -> None:
    tensors = {"progress": torch.tensor([step, spent], dtype=torch.float64)}
    for name, value in values.items():
        tensors[name] = value.detach()
        tensors |= {f"{name}:{key}": state for key, state in optimiser.state[value].items()}
    write_atomically(path, save(tensors))


def _restore(path: Path, values: dict[str, nn.Parameter], optimiser: torch.optim.AdamW) -> tuple[int, float]:
    tensors = load_file(path, device=str(device()))
    for name, value in values.items():
        value.data.copy_(tensors[name])
        keys = [key for key in ("step", "exp_avg", "exp_avg_sq") if f"{name}:{key}" in tensors]
        optimiser.state[value] = {key: tensors[f"{name}:{key}"].clone() for key in keys}
    step, seconds = tensors["progress"].tolist()
    return int(step), seconds
