"""Samples on disk. A shard is a ZIP file of JSON records and FLAC sound, and a corpus is any number of shards."""

import hashlib
import io
import json
import random
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import av
import numpy as np

from bothways.audio import as_float, as_int16
from bothways.clock import EAR_RATE
from bothways.corpus.records import adapter, checked, dialogue_of, files_in, parsed
from bothways.corpus.sample import Sample, Speakers, Stereo
from bothways.dialogue import Dialogue

FORMAT = 1
SUFFIX = ".shard"
PLAN = "synth.json"
"""Beside the shards that `synth` makes: its settings, and how many there will be."""
SHARD_SAMPLES = 64
MIXED_SHARDS = 32
"""A shuffle mixes the samples of this many shards at a time."""
LARGEST_MEMBER = 1 << 28
_HEADER, _REMARKS = "shard.json", "remarks.json"


@dataclass(frozen=True)
class Header:
    samples: int
    seconds: float
    voiced: int
    """How many of the samples have sound."""
    digest: str


def shard_path(folder: Path, index: int) -> Path:
    return folder / f"{index:06}{SUFFIX}"


def shards_in(folder: Path) -> list[Path]:
    """Those in folders below it too, so that corpora are mixed by moving them together."""
    return [path for path in files_in(folder) if path.suffix.lower() == SUFFIX]


def write_shard(path: Path, samples: Iterable[Sample], remarks: Sequence[str] = ()) -> None:
    """It appears whole or not at all. `remarks` on bad input are read last, so they may grow meanwhile."""
    partial, digest = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial"), hashlib.sha256()
    number, seconds, voiced = 0, 0.0, 0
    try:
        with ZipFile(partial, "w") as shard:

            def add(name: str, content: bytes) -> None:
                shard.writestr(ZipInfo(name), content, ZIP_DEFLATED if name.endswith(".json") else ZIP_STORED)
                digest.update(content * (name != _REMARKS))

            for sample in samples:
                dialogue = adapter(Dialogue).dump_python(sample.dialogue)
                record = {"name": sample.name, "speakers": vars(sample.speakers), **dialogue}
                add(f"{number}.json", json.dumps(record).encode())
                if sample.audio is not None:
                    add(f"{number}.flac", _encoded(sample.audio))
                    voiced += 1
                number, seconds = number + 1, seconds + sample.dialogue.seconds
            add(_REMARKS, json.dumps(list(remarks)).encode())
            header = Header(number, seconds, voiced, digest.hexdigest())
            add(_HEADER, json.dumps({"format": FORMAT, **vars(header)}).encode())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_shards(folder: Path, samples: Iterable[Sample], size: int = SHARD_SAMPLES) -> "Corpus":
    """One sample is held at a time."""
    if shards_in(folder):
        raise ValueError(f"{folder} already holds shards")
    folder.mkdir(parents=True, exist_ok=True)
    rest = iter(samples)
    for index, first in zip(count(), rest):
        write_shard(shard_path(folder, index), chain([first], islice(rest, size - 1)))
    return Corpus(shards_in(folder))


class Corpus:
    """Shards as a stream. Only their headers are kept in memory."""

    def __init__(self, shards: Sequence[Path]) -> None:
        self._headers = {path: _header(path) for path in shards}
        headers = self._headers.values()
        self.seconds = sum(header.seconds for header in headers)
        self.has_audio = all(header.voiced == header.samples for header in headers)
        self.fingerprint = hashlib.sha256("".join(header.digest for header in headers).encode()).hexdigest()[:16]
        """The same for the same samples, wherever they lie."""

    def __len__(self) -> int:
        return sum(header.samples for header in self._headers.values())

    def __iter__(self) -> Iterator[Sample]:
        return self.samples()

    def __getitem__(self, index: int) -> Sample:
        for sample in self.samples(skip=index) if index >= 0 else ():
            return sample
        raise IndexError(index)

    def remarks(self) -> Iterator[str]:
        """What was left out when the shards were made, and why."""
        for path in self._headers:
            with _undamaged(path), ZipFile(path) as shard:
                found = json.loads(_member(shard, _REMARKS)) if _REMARKS in shard.namelist() else []
            yield from found

    def samples(
        self, *, seed: int | None = None, part: int = 0, parts: int = 1, skip: int = 0, audio: bool = True
    ) -> Iterator[Sample]:
        """One pass, shuffled if there is a `seed`, from after its first `skip` samples.

        Processes that give the same seed and each their own `part` get every sample once between them.
        """
        if not 0 <= part < parts:
            raise ValueError(f"part {part} is not one of {parts}, counted from 0")
        rng, paths = random.Random(seed), list(self._headers)
        if seed is not None:
            rng.shuffle(paths)
        first = part + skip * parts
        for start in range(0, len(paths), MIXED_SHARDS):
            places = [(p, n) for p in paths[start : start + MIXED_SHARDS] for n in range(self._headers[p].samples)]
            if seed is not None:
                rng.shuffle(places)
            yield from _read(places[first::parts], audio)
            first = max(first - len(places), (first - len(places)) % parts)


@contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, KeyError, EOFError, RuntimeError, zlib.error, av.FFmpegError) as error:
        raise ValueError(f"{path}: not a shard, or a truncated or damaged one") from error


def _header(path: Path) -> Header:
    with _undamaged(path), ZipFile(path) as shard:
        record = parsed(str(path), _member(shard, _HEADER))
    if record.get("format") != FORMAT:
        raise ValueError(f"{path}: a shard of format {record.get('format')}, and this version reads format {FORMAT}")
    header: Header = checked(Header, str(path), record)
    if not 0 <= header.samples < len(shard.namelist()):
        raise ValueError(f"{path}: it does not hold the {header.samples} samples that it promises")
    return header


def _read(places: list[tuple[Path, int]], audio: bool) -> Iterator[Sample]:
    opened: dict[Path, ZipFile] = {}
    with ExitStack() as stack:
        for path, number in places:
            with _undamaged(path):
                if path not in opened:
                    opened[path] = stack.enter_context(ZipFile(path))
                shard, place, flac = opened[path], f"{path}, sample {number}", f"{number}.flac"
                record: dict[str, Any] = parsed(place, _member(shard, f"{number}.json"))
                sound = _decoded(place, _member(shard, flac)) if audio and flac in shard.namelist() else None
                speakers = checked(Speakers, place, record["speakers"])
                sample = Sample(str(record["name"]), dialogue_of(place, record), sound, speakers)
            yield sample


def _member(shard: ZipFile, name: str) -> bytes:
    if shard.getinfo(name).file_size > LARGEST_MEMBER:
        raise ValueError(f"{shard.filename}: {name} is larger than {LARGEST_MEMBER >> 20} MB")
    return shard.read(name)


def _encoded(audio: Stereo) -> bytes:
    if audio.ndim != 2 or audio.shape[1] != 2 or not len(audio):
        raise ValueError(f"a sample's audio must have two columns and some rows, not the shape {audio.shape}")
    with av.open(content := io.BytesIO(), "w", "flac", container_options={"fflags": "bitexact"}) as container:
        stream = container.add_stream("flac", EAR_RATE, layout="stereo", format="s16")
        frame = av.AudioFrame.from_ndarray(as_int16(audio).reshape(1, -1), "s16", "stereo")
        frame.sample_rate = EAR_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return content.getvalue()


def _decoded(place: str, flac: bytes) -> Stereo:
    with av.open(io.BytesIO(flac), "r", "flac") as container:
        stream = container.streams.audio[0]
        codec = stream.codec_context
        if (codec.sample_rate, codec.channels, codec.format and codec.format.name) != (EAR_RATE, 2, "s16"):
            raise ValueError(f"{place}: its sound is not 16-bit stereo at {EAR_RATE} Hz")
        return as_float(np.concatenate([frame.to_ndarray()[0] for frame in container.decode(stream)])).reshape(-1, 2)
