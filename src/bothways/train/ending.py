"""Fit the ear's sense of an ending: the same recordings, heard to their end and broken off before it."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from bothways.clock import EAR_TICK, Audio
from bothways.data.acoustics import Acoustics, tick_levels_db, voiced_ticks
from bothways.ears.ending import newest_states
from bothways.ears.mel import log_mel
from bothways.ears.reader import Reader
from bothways.train.loop import Budget
from bothways.weights import Matrix, save_adapter

PENALTY = 0.05
CAUTION, LEAN = 0.7, 0.8
"""The fitted odds are shrunk and raised: the endings of unfamiliar voices sound less final than these."""


def examples(reader: Reader, clean: Audio, acoustics: Acoustics) -> Iterator[tuple[Matrix, bool]]:
    """One break and the end, in the same room. The break is at a real pause if there is one, or else at a dip."""
    rng, spoken = acoustics.rng, np.flatnonzero(voiced_ticks(clean))
    if len(spoken) < 20:
        return
    inner = spoken[4:-7]
    pauses, near = inner[np.diff(spoken)[4:-6] > 1], rng.choice(inner)
    dip = near + int(tick_levels_db(clean)[near : near + 3].argmin())
    broken = (rng.choice(pauses) + 1, 2) if len(pauses) and rng.random() < 0.6 else (dip, 0)
    seed = rng.integers(1 << 30)
    for (end, decay), is_end in ((broken, False), ((spoken[-1] + 1, rng.integers(4)), True)):
        quiet, start = int(rng.integers(1, 7)), max(0, spoken[0] - 6, end - rng.integers(40, 100))
        sound = np.pad(clean[start * EAR_TICK : (end + decay) * EAR_TICK], (0, quiet * EAR_TICK))
        acoustics.rng = np.random.default_rng(seed)
        sound = acoustics.degrade(sound[: (end - start + quiet) * EAR_TICK], 0.6, 12)
        yield newest_states(reader.encode(log_mel(sound)), quiet), is_end
    acoustics.rng = rng


def fit(states: np.ndarray, is_end: np.ndarray) -> dict[str, Matrix]:
    """Logistic regression on standardised states, folded back into one weight for each."""
    mean, spread = states.mean(0), states.std(0) + 1e-3
    x, y = torch.from_numpy((states - mean) / spread), torch.from_numpy(is_end).float()
    weight, bias = torch.zeros(len(mean), requires_grad=True), torch.zeros(1, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        total = torch.nn.functional.binary_cross_entropy_with_logits(x @ weight + bias, y) + PENALTY * weight @ weight
        total.backward()
        return total

    optimiser.step(loss)
    scaled = CAUTION * weight.detach().numpy() / spread
    return {"weight": scaled, "bias": CAUTION * bias.detach().numpy() - scaled @ mean + LEAN}


def train(reader: Reader, utterances: Iterator[Audio], acoustics: Acoustics, budget: Budget, out: Path) -> None:
    began = time.monotonic()
    found: list[tuple[Matrix, bool]] = []
    for step, clean in enumerate(tqdm(utterances, "endings")):
        if found and budget.spent(step, time.monotonic() - began) >= 1:
            break
        found += list(examples(reader, clean, acoustics))
    save_adapter(out, fit(*map(np.array, zip(*found, strict=True))))
