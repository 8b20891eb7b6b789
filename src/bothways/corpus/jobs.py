"""A source as jobs that can run in any order and any process, each of which makes one shard."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from bothways.card import Card
from bothways.corpus import voices
from bothways.corpus.annotator import Annotator
from bothways.corpus.chats import script_of
from bothways.corpus.recordings import read_stereo, recorded
from bothways.corpus.records import dialogue_of, files_in, lines, parsed
from bothways.corpus.sample import Sample
from bothways.corpus.shards import SHARD_SAMPLES, shard_path, write_shard
from bothways.corpus.studio import Studio
from bothways.corpus.transcripts import transcript_file
from bothways.data.corpus import Clip

Kind = Literal["chats", "timed", "manifest", "recordings"]
KINDS: dict[str, Kind] = {"messages": "chats", "seconds": "timed", "path": "manifest"}
"""A JSONL file's kind, by a field of its records."""
SOUND_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".mp4", ".aac", ".webm", ".aif", ".aiff", ".wma")
SHARD_RECORDINGS = 16


class Options(BaseModel):
    """All that the samples depend on, besides the source."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: int = 0
    takes: int = 4
    voices: tuple[str, ...] = voices.PIPER
    assistant_voice: str = Card().voice
    noise: Path | None = None
    roughness: float = 0.6
    punctual: bool = False
    backend: str | None = None
    backend_model: str | None = None
    whisper: str = "openai/whisper-base"


@dataclass(frozen=True)
class Job:
    """`count` lines of a JSONL file from `offset`, or some `files` of a folder."""

    kind: Kind
    source: Path
    index: int
    count: int = 0
    offset: int = 0
    line: int = 1
    files: tuple[Path, ...] = ()


def sounds_in(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if path.suffix.lower() in SOUND_SUFFIXES]


def jobs_of(source: Path, options: Options) -> tuple[list[Job], str]:
    """Also returns a digest of the source: of a file's content, and of recordings' names, sizes and times."""
    if not source.exists():
        raise ValueError(f"{source} does not exist")
    if (source / "dialogues.jsonl").is_file():
        source /= "dialogues.jsonl"
    jobs: list[Job] = []
    digest = hashlib.sha256()
    if source.is_dir() or source.suffix.lower() in SOUND_SUFFIXES:
        if (source / "text").is_dir() or any(source.glob("speech/*/manifest.jsonl")):
            raise ValueError(f"{source} is a corpus folder, which holds no dialogues with sound")
        folder, files = (source, sounds_in(source)) if source.is_dir() else (source.parent, [source])
        for start in range(0, len(files), SHARD_RECORDINGS):
            jobs.append(Job("recordings", folder, len(jobs), files=tuple(files[start : start + SHARD_RECORDINGS])))
        digest.update(repr([(str(file.relative_to(folder)), _stamp(file)) for file in files]).encode())
    elif kind := _kind(source):
        size = {"chats": max(1, SHARD_SAMPLES // options.takes), "manifest": SHARD_RECORDINGS}.get(kind, SHARD_SAMPLES)
        for count, (number, offset, line) in enumerate(lines(source)):
            if count % size == 0:
                jobs.append(Job(kind, source, len(jobs), size, offset, number))
            digest.update(repr((number, line, kind != "chats" and _stamp(_named(source, line)))).encode())
    if not jobs:
        raise ValueError(
            f"{source} holds no samples: no shards or recordings, nor a JSON object a line with 'messages' or 'path'"
        )
    return jobs, digest.hexdigest()[:16]


def run(job: Job, options: Options, out: Path) -> None:
    remarks: list[str] = []

    def samples() -> Iterator[Sample]:
        found = islice(lines(job.source, job.offset, job.line), job.count)
        for item in job.files or found:
            try:
                if isinstance(item, Path):
                    yield from recorded(item, item.relative_to(job.source).as_posix(), options.whisper)
                else:
                    yield from _of_line(job, item[0], item[2], options, remarks)
            except ValueError as error:
                remarks.append(" ".join(f"Left out {error}".split()))

    write_shard(shard_path(out, job.index), samples(), remarks)


def _of_line(job: Job, number: int, line: bytes, options: Options, remarks: list[str]) -> list[Sample]:
    record = parsed(place := f"{job.source}, line {number}", line)
    name, sound = f"{job.source.stem}-{number}", _named(job.source, line)
    if job.kind == "timed":
        return [Sample(name, dialogue_of(place, record), read_stereo(sound) if sound else None)]
    if job.kind == "manifest":
        if not sound:
            raise ValueError(f"{place}: path: must name a recording")
        return recorded(sound, record["path"], options.whisper)
    script = script_of(place, record)
    if options.backend:
        script, faults = _annotator(options.backend, options.backend_model).annotate(script)
        remarks += [f"Kept the default plans of a turn in {place}: {fault}" for fault in faults]
    # A dialogue's seeds come from its words, so that its samples stay the same wherever it stands in the file.
    seed = f"{options.seed} {hashlib.sha256(repr(script).encode()).hexdigest()}"
    try:
        return [_studio(options).sample(script, f"{seed} {take}", f"{name}-{take}") for take in range(options.takes)]
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _kind(path: Path) -> Kind | None:
    """By the first record that tells. A bad line before it is named later, with the others."""
    for _, _, line in islice(lines(path), 100):
        with suppress(ValueError):
            if kinds := [kind for field, kind in KINDS.items() if field in parsed("", line)]:
                return kinds[0]
    return None


def _named(source: Path, line: bytes) -> Path | None:
    """The recording of a line of a manifest, or of a timed dialogue."""
    with suppress(ValueError):
        record = parsed("", line)
        if isinstance(name := record.get("path"), str):
            return source.parent / name
        if "audio" in record:
            return source.parent / Path(str(record["audio"])).name
    return None


def _stamp(recording: Path | None) -> list[tuple[int, int]]:
    files = [recording, transcript_file(recording)] if recording and recording.is_file() else []
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file]


_annotator = cache(Annotator)


@cache
def _studio(options: Options) -> Studio:
    noises = [Clip(path, "", "", 0) for path in sounds_in(options.noise)] if options.noise else []
    return Studio(options.voices, [options.assistant_voice], noises, options.roughness, options.punctual, keep=False)


def prepare(kind: Kind, options: Options) -> None:
    """Fail now on a bad option, which a job would blame on every dialogue."""
    if kind == "chats":
        for voice in (*options.voices, options.assistant_voice):
            voices.require(voice)
        if options.noise and not _studio(options).acoustics.noises:
            raise ValueError(f"{options.noise} holds no recordings of noise")
        if options.backend:
            _annotator(options.backend, options.backend_model)
