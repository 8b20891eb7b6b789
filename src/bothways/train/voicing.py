"""Train the small recurrent filter that marks which ticks hold the nearest voice."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy.signal import butter, sosfilt
from torch import Tensor, nn

from bothways.clock import EAR_RATE, EAR_TICK, Audio
from bothways.data.acoustics import Acoustics, voiced_ticks
from bothways.data.corpus import Clip
from bothways.ears.mel import log_mel
from bothways.ears.voicing import FEATURES, WIDTH, Scaler, widened
from bothways.train import lora
from bothways.train.loop import Budget, Losses, device, fit
from bothways.weights import load_adapter

TICKS = 200
SCENES_PER_STEP = 3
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


class Scenes:
    """Sounds with a mark on each tick: 1 for the nearest voice, 0 for none, and NaN where either will do."""

    def __init__(self, speech: list[Clip], acoustics: Acoustics) -> None:
        self._speech, self._acoustics = speech, acoustics

    def _talk(self, at: int, softest: float, longest_gap: int) -> tuple[Audio, Audio]:
        rng = self._acoustics.rng
        sound, voiced = np.zeros(TICKS * EAR_TICK, np.float32), np.zeros(TICKS, np.float32)
        while at < TICKS:
            clean, marks = _trimmed(self._speech[rng.integers(len(self._speech))])
            marks = marks[: min(TICKS - at, rng.integers(40, 300))]
            clean = clean[: len(marks) * EAR_TICK] * rng.uniform(softest, 1)
            sound[at * EAR_TICK :][: len(clean)], voiced[at : at + len(marks)] = clean, marks
            at += len(marks) + int(rng.integers(longest_gap))
        return sound, voiced

    def make(self, index: int) -> tuple[Audio, Audio]:
        self._acoustics.rng = rng = np.random.default_rng(index)
        acoustics, kind = self._acoustics, rng.random()
        if kind < 0.4:
            sound, voiced = self._talk(int(rng.integers(30, 80)), 0.85, 120)
            behind, marks = self._talk(0, 0.8, 12)
            loudspeaker = butter(
                2, (rng.uniform(50, 300), rng.uniform(4000, 7900)), "bandpass", fs=EAR_RATE, output="sos"
            )
            behind = acoustics.degrade(sosfilt(loudspeaker, behind), 1.2, 30)
            sound += behind * 0.1 / behind.std() * 10 ** (-rng.uniform(8, 13 if kind < 0.32 else 25) / 20)
            # With the user long silent, the television is the nearest voice there is.
            is_alone = np.convolve(voiced, np.ones(60))[:TICKS] == 0
            voiced[is_alone & (np.convolve(marks, np.ones(3), "same") > 0)] = np.nan
            sound = acoustics.degrade(sound, 0.5, 15)
        elif kind < 0.92:
            sound, voiced = self._talk(max(0, int(rng.integers(-10, 40))), 0.2, 50)
            sound = acoustics.degrade(sound, 0.8, 4)
        else:
            sound, voiced = acoustics.noise(TICKS * EAR_TICK), np.zeros(TICKS, np.float32)
        if rng.random() < 0.3:
            start, length = rng.integers(len(sound)), int(rng.integers(300, 20_000))
            burst = acoustics.noise(length) * np.linspace(1, rng.random(), length) ** 3 * rng.uniform(0.005, 0.2)
            sound[start : start + length] += burst[: len(sound) - start].astype(np.float32)
        return sound * 10 ** rng.uniform(-2, 0) / (np.abs(sound).max() + 1e-6), voiced


@cache
def _trimmed(clip: Clip) -> tuple[Audio, np.ndarray]:
    """From its first voiced tick to just past its last, with its voice at a fixed power."""
    clean = clip.load()
    spoken = np.flatnonzero(marks := voiced_ticks(clean))
    first, last = (spoken[0], min(spoken[-1] + 4, len(marks))) if len(spoken) else (0, len(marks))
    clean = clean[first * EAR_TICK : last * EAR_TICK]
    return clean * 0.1 / (clean.std() + 1e-6), marks[first:last]


def train(
    speech: list[Clip], acoustics: Acoustics, budget: Budget, work: Path, out: Path, start: Path | None = None
) -> None:
    torch.manual_seed(0)
    model, scenes = Voicing().to(device()), Scenes(speech, acoustics)
    if start:
        model.load_state_dict({name: torch.from_numpy(value) for name, value in widened(load_adapter(start)).items()})

    @cache
    def scene(index: int) -> tuple[Tensor, Tensor]:
        sound, voiced = scenes.make(index)
        return torch.from_numpy(Scaler().features(log_mel(sound))).half(), torch.from_numpy(voiced)

    def losses(step: int) -> Losses:
        made = 64 + SCENES_PER_STEP * min(step, 5000)
        features, voiced = zip(*map(scene, np.random.default_rng(step).integers(made, size=32).tolist()), strict=True)
        logits, wanted = model(torch.stack(features).to(device()).float()), torch.stack(voiced).to(device())
        logits, wanted = logits[~wanted.isnan()], wanted[~wanted.isnan()]
        wrong = ((logits > 0) != (wanted > 0)).float().mean()
        # A missed word is lost, and a false one is only read.
        loss = nn.functional.binary_cross_entropy_with_logits(logits, wanted, 1 + 0.3 * wanted)
        return {"loss": loss, "wrong": wrong}

    fit(model, losses, 3e-3, budget, work / "voicing.checkpoint")
    lora.save(model, out)
