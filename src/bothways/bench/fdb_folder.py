"""Full-Duplex-Bench on disk: finding the samples, and knowing who wrote each output."""

import filecmp
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from bothways.audio import read_stream
from bothways.bench.player import Span
from bothways.clock import EAR_RATE
from bothways.dialogue import Word
from bothways.parsing import first_problem
from bothways.weights import write_atomically

Task = Literal["pause", "turn_taking", "interruption", "backchannel", "overlap"]
Time = Annotated[float, Field(allow_inf_nan=False)]
ANNOTATIONS: dict[str, Task] = {
    "metadata.json": "overlap",
    "interrupt.json": "interruption",
    "turn_taking.json": "turn_taking",
    "pause.json": "pause",
}
PLAYS = {"input.wav": "output.wav", "clean_input.wav": "clean_output.wav"}
RESULTS = (
    *PLAYS.values(),
    "output.json",
    "clean_output.json",
    "rating.json",
    "content_tag.json",
    "latency_intervals.json",
)
LEDGER = "bothways.json"
LONGEST_S = 1800


class Annotation(BaseModel):
    timestamp: tuple[Time, Time] = (0, 0)
    context: str = ""
    interrupt: str = ""


class _Turn(Annotation):
    timestamp: tuple[Time, Time]


class _Overlap(BaseModel):
    timestamps: Span


class _Chunk(BaseModel):
    text: str
    timestamp: tuple[Time, Time | None]


class _Transcript(BaseModel):
    chunks: list[_Chunk]


class _Ledger(BaseModel):
    format: Literal[1] = 1
    files: dict[str, tuple[str, str]] = {}
    """For each name, what made the file, and the digest of its contents."""


@dataclass(frozen=True)
class Sample:
    folder: Path
    subset: str
    task: Task
    annotation: Annotation

    @property
    def plays(self) -> dict[str, str]:
        """The names of its inputs and their outputs."""
        return PLAYS if self.task == "overlap" else {"input.wav": "output.wav"}


def load(path: Path, kind: Any) -> Any:
    try:
        return TypeAdapter(kind).validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        raise ValueError(f"{path}: {first_problem(error)}") from None


def words(path: Path) -> list[Word]:
    times = [(chunk.text, *chunk.timestamp) for chunk in load(path, _Transcript).chunks]
    return [Word(text, start, start if end is None else end) for text, start, end in times]


def digest(*parts: Path | bytes) -> str:
    return hashlib.sha256(b"".join(p.read_bytes() if isinstance(p, Path) else p for p in parts)).hexdigest()[:16]


def find(root: Path) -> list[Sample]:
    """Every sample in or under `root`, checked."""
    root = root.resolve()
    files = [file for depth in range(4) for file in root.glob("*/" * depth + "input.wav")]
    folders = {file.parent for file in files if not any(p.startswith(".") for p in file.relative_to(root).parts)}
    if not folders:
        raise ValueError(f"{root} holds no sample: a folder with input.wav, at most three levels down")
    return [_sample(folder, root) for folder in sorted(folders, key=lambda f: (f.parent, len(f.name), f.name))]


def _sample(folder: Path, root: Path) -> Sample:
    subset = folder.parent.name if root in (folder, folder.parent) else folder.parent.relative_to(root).as_posix()
    file = next((folder / name for name in ANNOTATIONS if (folder / name).is_file()), None)
    named: Task | None = "pause" if "pause" in subset else "backchannel" if "backchannel" in subset else None
    task = "overlap" if (folder / "clean_input.wav").exists() else ANNOTATIONS[file.name] if file else named
    if task is None:
        raise ValueError(f"{folder} has none of {', '.join(ANNOTATIONS)}, and is not in a backchannel subset")
    annotation = Annotation()
    if task == "overlap":
        annotation = Annotation(timestamp=load(folder / "metadata.json", _Overlap).timestamps)
    elif file and task != "pause":
        annotation = load(file, Annotated[list[_Turn], Field(min_length=1)])[0]
    sample = Sample(folder, subset, task, annotation)
    for name in sample.plays:
        if sum(map(len, read_stream(folder / name, EAR_RATE))) > LONGEST_S * EAR_RATE:
            raise ValueError(f"{folder / name}: longer than {LONGEST_S // 60} minutes")
    return sample


def mirror(samples: Sequence[Sample], root: Path, out: Path, with_sound: bool) -> list[Sample]:
    """The inputs and annotations copied to `out`, so that the benchmark's own scripts run there too."""
    root, out = root.resolve(), out.resolve()
    if out.is_relative_to(root):
        raise ValueError(f"--out must be outside {root}; leave it out to write there")
    copies, pairs = [], []
    for sample in samples:
        copy = Sample(out / sample.subset / sample.folder.name, sample.subset, sample.task, sample.annotation)
        names = [*sample.plays, *(sample.plays.values() if with_sound else ())]
        names += [name for name in ANNOTATIONS if (sample.folder / name).exists()]
        pairs += [(sample.folder / name, copy.folder / name) for name in names]
        copies.append(copy)
    for source, target in pairs:
        if not source.exists():
            raise ValueError(f"{source} is missing")
        if target.exists() and not filecmp.cmp(source, target, shallow=False):
            raise ValueError(f"{target} exists and differs from {source}; choose another --out")
    for source, target in pairs:
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, source.read_bytes())
    return copies


class Outputs:
    """One sample's files. A ledger beside them says what made each, so that others' are never taken for ours."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ledger = load(folder / LEDGER, _Ledger) if (folder / LEDGER).exists() else _Ledger()

    def maker(self, name: str) -> str | None:
        """None if the file is missing, or is not as we wrote it."""
        maker, written = self._ledger.files.get(name, (None, None))
        return maker if (self.folder / name).exists() and digest(self.folder / name) == written else None

    def is_foreign(self, name: str) -> bool:
        return (self.folder / name).exists() and self.maker(name) is None

    def ensure(self, name: str, maker: str, make: Callable[[], bytes | dict[str, Any] | None]) -> Path | None:
        """The file, made unless `maker` has made it already. A foreign one stays as it is. `make` may give up."""
        path = self.folder / name
        if not self.is_foreign(name) and self.maker(name) != maker:
            if (made := make()) is None:
                return None
            content = made if isinstance(made, bytes) else json.dumps(made, indent=1).encode()
            # In this order, a run that is stopped at any point leaves no file that the ledger does not know.
            path.unlink(missing_ok=True)
            self._ledger.files[name] = maker, digest(content)
            write_atomically(self.folder / LEDGER, self._ledger.model_dump_json(indent=1).encode())
            write_atomically(path, content)
        return path
