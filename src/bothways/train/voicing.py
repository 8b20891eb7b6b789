"""Train the small recurrent filter that marks which ticks hold a voice."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from bothways.clock import EAR_TICK
from bothways.data.acoustics import Acoustics, voiced_ticks
from bothways.data.corpus import Clip
from bothways.ears.mel import log_mel
from bothways.ears.voicing import FEATURES, WIDTH, Scaler
from bothways.train import lora
from bothways.train.loop import Budget, Losses, device, fit

TICKS = 150
SCENES_PER_STEP = 4
"""New scenes made for each step; the rest of its batch is drawn from earlier ones."""


class Voicing(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.enter = nn.Linear(FEATURES, WIDTH)
        self.memory = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.leave = nn.Linear(WIDTH, 1)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.leave(self.memory(self.enter(features).relu())[0])
        return logits[..., 0]


def train(speech: list[Clip], acoustics: Acoustics, budget: Budget, work: Path, out: Path) -> None:
    torch.manual_seed(0)
    model = Voicing().to(device())

    @cache
    def scene(index: int) -> tuple[Tensor, Tensor]:
        acoustics.rng = rng = np.random.default_rng(index)
        sound, voiced = np.zeros(TICKS * EAR_TICK, np.float32), np.zeros(TICKS, np.float32)
        at = rng.integers(-10, 40) if rng.random() < 0.85 else TICKS
        while (at := max(at, 0)) < TICKS:
            clean = speech[rng.integers(len(speech))].load()
            marks = voiced_ticks(clean)[: TICKS - at]
            clean = clean[: len(marks) * EAR_TICK]
            sound[at * EAR_TICK :][: len(clean)] = clean / np.abs(clean).max() * rng.uniform(0.2, 1)
            voiced[at : at + len(marks)] = marks
            at += len(marks) + rng.integers(40)
        sound = acoustics.degrade(sound, 0.8, 4) if voiced.any() else acoustics.noise(len(sound))
        if rng.random() < 0.3:
            start, length = rng.integers(len(sound)), int(rng.integers(300, 20_000))
            burst = acoustics.noise(length) * np.linspace(1, rng.random(), length) ** 3 * rng.uniform(0.005, 0.2)
            sound[start : start + length] += burst[: len(sound) - start].astype(np.float32)
        sound *= 10 ** rng.uniform(-2, 0) / (np.abs(sound).max() + 1e-6)
        return torch.from_numpy(Scaler().features(log_mel(sound))).half(), torch.from_numpy(voiced)

    def losses(step: int) -> Losses:
        made = 32 + SCENES_PER_STEP * min(step, 3000)
        features, voiced = zip(*map(scene, np.random.default_rng(step).integers(made, size=32).tolist()), strict=True)
        logits, wanted = model(torch.stack(features).to(device()).float()), torch.stack(voiced).to(device())
        wrong = ((logits > 0) != (wanted > 0)).float().mean()
        return {"loss": nn.functional.binary_cross_entropy_with_logits(logits, wanted), "wrong": wrong}

    fit(model, losses, 3e-3, budget, work / "voicing.checkpoint")
    lora.save(model, out)
