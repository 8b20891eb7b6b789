"""Transcribed clips as log-mel levels with timed words, in shards that need no audio library."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from bothways.dialogue import Word
from bothways.train.sla_examples import Recording, spoken
from bothways.weights import write_atomically

FORMAT = "1"
MIXED_SHARDS = 32


def write_clips(file: Path, clips: Sequence[Recording]) -> None:
    index = [(clip.speaker, len(clip.levels), list(map(astuple, clip.words))) for clip in clips]
    levels = np.concatenate([clip.levels for clip in clips] or [np.zeros((0, 0), np.uint8)])
    write_atomically(file, save({"levels": levels}, {"format": FORMAT, "clips": json.dumps(index)}))


def read_clips(file: Path) -> list[Recording]:
    with safe_open(file, "np") as stored:
        about = stored.metadata() or {}
        if about.get("format") != FORMAT or "clips" not in about:
            raise ValueError(f"{file} does not hold clips of format {FORMAT}")
        index = json.loads(about["clips"])
        sounds = np.split(stored.get_tensor("levels"), np.cumsum([rows for _, rows, _ in index], dtype=int))
    return [
        spoken([Word(*word) for word in words], levels, speaker)
        for (speaker, _, words), levels in zip(index, sounds, strict=False)
    ]


def shuffled(files: Sequence[Path], rng: random.Random) -> Iterator[Recording]:
    """One pass, which holds only a few shards at a time."""
    order = rng.sample(files, len(files))
    for first in range(0, len(order), MIXED_SHARDS):
        clips = [clip for file in order[first : first + MIXED_SHARDS] for clip in read_clips(file)]
        yield from rng.sample(clips, len(clips))
