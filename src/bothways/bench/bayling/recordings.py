"""The questions in sound, as the ear hears them. Each recording is heard once and kept."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bothways.bench.bayling.material import TOPICS
from bothways.corpus.sample import USER
from bothways.corpus.studio import Studio
from bothways.data.talker import in_a_row
from bothways.dialogue import Dialogue, Speech
from bothways.ears.mimi import FRAME, Mimi
from bothways.weights import write_atomically

TRAINING_VOICES = ("flite-slt", "flite-rms", "flite-awb", "flite-kal16", "en_US-ljspeech-medium")
TEST_VOICES = ("en_US-john-medium", "en_GB-cori-high")
NEAREST = 6
Range = tuple[float, float]


@dataclass(frozen=True)
class Plan:
    """One speaker in one room asks some questions. Times are in seconds."""

    name: str
    voices: tuple[str, ...]
    questions: int
    lead: Range
    gap: Range
    tail: float


TRAINING = Plan("training", TRAINING_VOICES, 8, (1.0, 1.6), (0.64, 0.8), 4.5)
TEST = Plan("test", TEST_VOICES, 2, (1.2, 2.0), (3.0, 3.8), 4.4)
"""The second question breaks into the answer to the first."""


class Recording(NamedTuple):
    nearest: np.ndarray
    """For each frame, its code and then the next best."""
    spans: np.ndarray
    """The start and end of each question."""
    topics: np.ndarray


def recording(plan: Plan, number: int, ear: Mimi, folder: Path) -> Recording:
    if not (file := folder / f"{plan.name}-{number}.npz").exists():
        np.savez(content := io.BytesIO(), **_record(plan, number, ear)._asdict())
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content.getvalue())
    with np.load(file) as stored:
        return Recording(**stored)


def _record(plan: Plan, number: int, ear: Mimi) -> Recording:
    take = Studio([plan.voices[number % len(plan.voices)]], roughness=0.4).take(f"{plan.name} {number}")
    rng, turns = take.rng, []
    t, topics = rng.uniform(*plan.lead), rng.sample(range(len(TOPICS)), plan.questions)
    for topic in topics:
        words = in_a_row(t, take.words("user", rng.choice(TOPICS[topic].asked)))
        turns.append(Speech(words[0].start, words[-1].end, words))
        t = words[-1].end + rng.uniform(*plan.gap)
    audio = take.sample(plan.name, Dialogue(turns[-1].end + plan.tail, turns)).audio
    assert audio is not None
    distances = ear.distances(ear.open().latents(audio[: len(audio) // FRAME * FRAME, USER]))
    nearest = distances.argsort(1)[:, :NEAREST].astype(np.int16)
    return Recording(nearest, np.array([(turn.start, turn.end) for turn in turns]), np.array(topics))
