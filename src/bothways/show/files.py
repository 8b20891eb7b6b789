"""Scenes from what `reply` and `synth` write."""

import wave
from itertools import islice
from pathlib import Path

import numpy as np

from bothways.audio import as_float
from bothways.clock import EAR_RATE, TICK_S
from bothways.corpus.records import beside, dialogue_of, events_in, records
from bothways.corpus.shards import SUFFIX, Corpus, shards_in
from bothways.show.scene import Scene, levels, of_events, of_sample


def read(path: Path, index: int | None = None) -> Scene:
    """A call, by either of its files, or sample `index` of what `synth` wrote, counted from 0."""
    if shards := [path] if path.suffix.lower() == SUFFIX else shards_in(path):
        return _of_corpus(path, Corpus(shards), index or 0)
    if path.is_dir() and not (path := path / "dialogues.jsonl").is_file():
        raise ValueError(f"{path.parent}: no samples to show; give a folder that synth wrote")
    lines = beside(path, ".jsonl") if path.suffix.lower() == ".wav" else path
    if not lines or (first := next(records(lines), None)) is None:
        raise ValueError(f"{path}: no events to show; give a file that reply wrote, or synth's dialogues.jsonl")
    if "type" in first[1]:
        if index is not None:
            raise ValueError(f"{path} is one call, so leave out --index")
        scene = of_events(events_in(lines))
        sound = beside(path, ".wav")
    else:
        if (found := next(islice(records(lines), index or 0, None), None)) is None:
            raise ValueError(f"{lines} has {sum(1 for _ in records(lines))} samples, and --index counts from 0")
        scene = of_sample(dialogue_of(*found))
        sound = lines.parent / Path(str(found[1]["audio"])).name if "audio" in found[1] else None
    if sound and sound.is_file():
        scene.assistant, scene.user = _levels(sound)
    return scene


def _of_corpus(path: Path, corpus: Corpus, index: int) -> Scene:
    if index >= len(corpus):
        raise ValueError(f"{path} has {len(corpus)} samples, and --index counts from 0")
    scene = of_sample((sample := corpus[index]).dialogue)
    if sample.audio is not None:
        scene.assistant, scene.user = (levels(channel, EAR_RATE) for channel in sample.audio.T)
    return scene


def _levels(path: Path) -> np.ndarray:
    """A row for each channel."""
    try:
        with wave.open(str(path)) as file:
            if (file.getnchannels(), file.getsampwidth()) != (2, 2):
                raise wave.Error
            rate, pieces = file.getframerate(), [np.zeros((2, 0), np.float32)]
            while data := file.readframes(1000 * round(rate * TICK_S)):
                stereo = as_float(np.frombuffer(data, "<i2")).reshape(-1, 2)
                pieces.append(np.stack([levels(channel, rate) for channel in stereo.T]))
    except (wave.Error, EOFError, ValueError):
        raise ValueError(f"{path}: not a 16-bit stereo WAV file, as reply and synth write") from None
    return np.concatenate(pieces, 1)
