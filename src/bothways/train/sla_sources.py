"""What `sla-cpt` reads: folders of transcribed speech, samples, and plain text."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from tqdm import tqdm

from bothways.audio import read_audio
from bothways.clock import EAR_RATE, EAR_TICK, TICK_S, Audio
from bothways.compiled import cache_folder
from bothways.corpus.aligner import shared_aligner
from bothways.corpus.records import checked, records
from bothways.corpus.sample import USER, Sample
from bothways.data.acoustics import voiced_ticks
from bothways.data.corpus import is_held_out
from bothways.dialogue import Word
from bothways.ears.features import Levels, levels
from bothways.ears.whisper import plain
from bothways.train.claim import fingerprint
from bothways.train.sla_clips import FORMAT, write_clips
from bothways.train.sla_examples import Recording, spoken

MANIFEST = "manifest.jsonl"
CLIPS_PER_SHARD = 256
log = logging.getLogger("bothways")


@dataclass(frozen=True)
class Line:
    """Of a manifest."""

    audio: str
    text: str
    speaker: str = ""
    split: str = ""

    @property
    def is_held_out(self) -> bool:
        return self.split == "test" or is_held_out(self.audio if self.speaker in ("", "unknown") else self.speaker)


def is_speech(folder: Path) -> bool:
    """Whether it lists clips with their text. A manifest of stereo recordings has no `text`."""
    return (folder / MANIFEST).is_file() and "text" in next(records(folder / MANIFEST), ("", {}))[1]


def cached_speech(folder: Path) -> list[Path]:
    out = cache_folder() / f"speech-{FORMAT}-{fingerprint(folder)}"
    with FileLock(out.with_suffix(".lock")):
        return prepare_speech(folder.resolve(), out)


def prepare_speech(folder: Path, out: Path, held_out: bool = False) -> list[Path]:
    """One side of a speech folder as shards in `out`. Those that are there already are kept."""
    if not is_speech(folder):
        raise ValueError(f"{folder} is not a folder of transcribed speech: it needs a {MANIFEST} with audio and text")
    listed: list[Line] = [checked(Line, place, record) for place, record in records(folder / MANIFEST)]
    listed = [line for line in listed if line.is_held_out == held_out]
    out.mkdir(parents=True, exist_ok=True)
    files = []
    for first in tqdm(range(0, len(listed), CLIPS_PER_SHARD), f"aligning {folder.name}", unit=" shards"):
        files.append(file := out / f"{folder.name}-{first // CLIPS_PER_SHARD:05}.safetensors")
        if not file.exists():
            write_clips(file, [c for line in listed[first:][:CLIPS_PER_SHARD] if (c := _clip(folder, line))])
    return files


def _clip(folder: Path, line: Line) -> Recording | None:
    try:
        audio = read_audio(folder / line.audio, EAR_RATE)
        return spoken(_timed(audio, plain(line.text)), _levels(audio), line.speaker)
    except ValueError as error:
        log.warning("Left out %s: %s", line.audio, error)
        return None


def _timed(audio: Audio, text: str) -> list[Word]:
    """A single word needs no aligner: it is where the sound is."""
    if not text:
        return []
    if len(audio) < EAR_TICK or not len(voiced := np.flatnonzero(voiced_ticks(audio))):
        raise ValueError("it is silent")
    if " " in text:
        # Twice as fast, and hardly a word moves by a frame.
        with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
            if words := shared_aligner().align(audio, text):
                return words
        raise ValueError("it is silent")
    longest = max(np.split(voiced, np.flatnonzero(np.diff(voiced) > 5) + 1), key=len)
    return [Word(text, float(longest[0] * TICK_S), float((longest[-1] + 1) * TICK_S))]


def _levels(audio: Audio) -> Levels:
    return levels(np.pad(audio, (0, EAR_TICK - len(audio) % EAR_TICK)))


def recording_of(sample: Sample) -> Recording:
    """The user's words are spelled as they are transcribed: in lower case, without punctuation."""
    assert sample.audio is not None
    user = [
        replace(speech, words=[replace(word, text=text) for word in speech.words if (text := plain(word.text))])
        for speech in sample.dialogue.user
    ]
    return Recording(replace(sample.dialogue, user=user), _levels(sample.audio[:, USER]), sample.speakers.user)


@dataclass(frozen=True)
class _Document:
    text: str


def documents(file: Path) -> Iterator[str]:
    """The lines of a text file, or the `text` of each line of a JSONL file."""
    if file.suffix.lower() == ".jsonl":
        yield from (checked(_Document, place, record).text for place, record in records(file))
        return
    try:
        with file.open(encoding="utf-8-sig") as lines:
            yield from filter(None, map(str.strip, lines))
    except UnicodeDecodeError:
        raise ValueError(f"{file}: not UTF-8 text") from None
