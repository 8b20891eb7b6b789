"""A run's figures, on a bar with the time left and as TensorBoard curves."""

import math
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm


class Progress:
    """Figures stay on the device until `show`, because reading one waits for all the work before it."""

    def __init__(self, name: str, step: int, spent: float, curves: Path | None, is_shown: bool) -> None:
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
        self._bar = tqdm(total=1, initial=min(1, spent), desc=name, bar_format=layout, disable=not is_shown)
        self._pending: list[tuple[int, str, Tensor]] = []
        self.means: dict[str, float] = {}
        self._curves = None
        if curves and is_shown:
            from torch.utils.tensorboard import SummaryWriter

            self._curves = SummaryWriter(curves, purge_step=step + 1)

    def add(self, step: int, figures: dict[str, Tensor]) -> None:
        self._pending += [(step, name, value.detach().float()) for name, value in figures.items()]

    def show(self, spent: float, rate: float) -> None:
        values = torch.stack([value for *_, value in self._pending]).tolist()
        for (step, name, _), value in zip(self._pending, values, strict=True):
            if name in ("loss", "gradient") and not math.isfinite(value):
                raise ValueError(f"the {name} was {value} at step {step}: try a lower rate")
            self.means[name] = 0.95 * self.means.get(name, value) + 0.05 * value
            if self._curves:
                self._curves.add_scalar(name, value, step)
        if self._curves:
            self._curves.add_scalar("rate", rate, step)
            self._curves.flush()
        self._pending = []
        self._bar.set_postfix(self.means, step=step, refresh=False)
        self._bar.update(min(1, spent) - self._bar.n)

    def close(self) -> None:
        self._bar.close()
        if self._curves:
            self._curves.close()
