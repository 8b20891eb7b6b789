"""Examples on disk, as shards of plain arrays. They are read a few shards at a time, with no audio library."""

import hashlib
import random
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import safe_open
from safetensors.numpy import save
from tqdm import tqdm

from bothways.train.method import FEATURE, Example, Pair, Tokens
from bothways.weights import readable

MANIFEST = "prepared.json"
SHARD_BYTES = 1 << 24
MIXED_SHARDS = 32
"""A shuffle mixes the examples of this many shards at a time."""
COLUMNS = {"tokens": np.int32, "targets": np.int32, "weights": np.float32, "scored": np.float32, "heads": np.int16}
Arrays = dict[str, np.ndarray]


class Manifest(BaseModel):
    format: Literal[1] = 1
    tokens: Tokens
    made_by: dict[str, Any] | None = None
    """A recipe's method and options."""
    paired: bool = False
    shards: int = 0
    units: int = 0
    """Examples, or pairs."""
    positions: int = 0
    longest: int = 0
    digest: str = ""


def write(
    folder: Path, tokens: Tokens, examples: Iterable[Example] | Iterable[Pair], made_by: dict[str, Any] | None = None
) -> "Prepared":
    """The folder appears whole or not at all."""
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(f"{folder} is not empty, and nothing is overwritten")
    partial = folder.resolve().with_name(f".{folder.resolve().name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    manifest, digest = Manifest(tokens=tokens, made_by=made_by), hashlib.sha256(tokens.model_dump_json().encode())
    try:
        for shard in _shards(examples, manifest):
            digest.update(content := save(shard))
            _shard(partial, manifest.shards).write_bytes(content)
            manifest.shards += 1
        if not manifest.units:
            raise ValueError("the data gave no example to train on")
        manifest.digest = digest.hexdigest()
        (partial / MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")
        partial.replace(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return Prepared(folder)


def _shard(folder: Path, index: int) -> Path:
    return folder / f"{index:06}.safetensors"


def _shards(examples: Iterable[Example] | Iterable[Pair], manifest: Manifest) -> Iterator[Arrays]:
    columns: list[Arrays] = []
    features: Arrays = {}
    size = 0
    for unit in chain(tqdm(examples, "preparing", unit=" examples"), [None]):
        if columns and (unit is None or size >= SHARD_BYTES):
            joined = {name: np.concatenate([each[name] for each in columns]) for name in COLUMNS}
            yield features | joined | {"ends": np.cumsum([len(each["tokens"]) for each in columns])}
            columns, features, size = [], {}, 0
        if unit is None:
            return
        if manifest.units and manifest.paired != isinstance(unit, Pair):
            raise ValueError("a method must give either examples or pairs")
        manifest.paired, manifest.units = isinstance(unit, Pair), manifest.units + 1
        for example in unit if isinstance(unit, Pair) else [unit]:
            own = {f"{len(columns)}/{name}": np.array(array, order="C") for name, array in example.features.items()}
            features |= own
            columns.append(arrays := _checked(example, manifest.tokens, f"example {manifest.units}"))
            size += sum(array.nbytes for array in (*arrays.values(), *own.values()))
            manifest.positions += len(arrays["tokens"])
            manifest.longest = max(manifest.longest, len(arrays["tokens"]))


def _checked(example: Example, tokens: Tokens, place: str) -> Arrays:
    given = vars(example) | {
        "scored": np.not_equal(example.weights, 0) if example.scored is None else example.scored,
        "heads": np.zeros(np.shape(example.tokens)) if example.heads is None else example.heads,
    }
    arrays: Arrays = {name: np.array(given[name], kind) for name, kind in COLUMNS.items()}
    ids, weights = arrays["tokens"], np.concatenate([arrays["weights"], arrays["scored"]], None)
    if ids.ndim != 1 or not ids.size or any(array.shape != ids.shape for array in arrays.values()):
        raise ValueError(f"{place}: its arrays must be flat, of one length, and not empty")
    if ids.min() < (FEATURE if example.features else 0) or ids.max() >= tokens.size:
        raise ValueError(f"{place}: it has a token outside the vocabulary of {tokens.size}")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{place}: its weights must be finite and not negative")
    wrong = (arrays["weights"] > 0) | (arrays["scored"] > 0)
    for index, head in enumerate(tokens.spans):
        for start, stop in head:
            wrong &= ~((arrays["heads"] == index) & (start <= arrays["targets"]) & (arrays["targets"] < stop))
    if wrong.any():
        raise ValueError(f"{place}: the target at position {wrong.argmax()} is not in its head")
    return arrays


class Shard:
    def __init__(self, path: Path, longest: int) -> None:
        """Examples are cut to `longest` positions."""
        with readable(path):
            self._file = safe_open(path, "np")
        self._ends = ends = self._file.get_tensor("ends")
        self._starts = np.append(0, ends[:-1])
        self.lengths = np.minimum(ends - self._starts, longest)
        sums = np.append(0, np.cumsum(self._file.get_tensor("weights"), dtype=np.float64))
        self.weights = sums[self._starts + self.lengths] - sums[self._starts]
        self._features: dict[int, list[str]] = {}
        for key in self._file.keys():  # noqa: SIM118
            if "/" in key:
                self._features.setdefault(int(key.split("/")[0]), []).append(key)

    def read(self, index: int) -> tuple[Arrays, Arrays]:
        """An example's columns, and its features."""
        start = int(self._starts[index])
        columns = {name: self._file.get_slice(name)[start : start + int(self.lengths[index])] for name in COLUMNS}
        return columns, {key.split("/", 1)[1]: self._file.get_tensor(key) for key in self._features.get(index, [])}

    def feature_rows(self, index: int) -> int:
        """How many rows the front end makes for an example, which is not told of a cut."""
        ids = self._file.get_slice("tokens")[int(self._starts[index]) : int(self._ends[index])]
        return int(np.sum(ids == FEATURE))


@dataclass(frozen=True)
class Unit:
    """An example, or a pair with the preferred side first, not yet read."""

    shard: Shard
    indices: range
    length: int
    weight: float


class Prepared:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
        except ValidationError:
            raise ValueError(f"{folder / MANIFEST} is damaged, or of another format: prepare the data again") from None

    def units(self, longest: int, seed: int) -> Iterator[Unit]:
        """Epoch after epoch, each in another order."""
        sides = 1 + self.manifest.paired
        for epoch in count():
            rng = random.Random(f"{seed} {epoch}")
            order = rng.sample(range(self.manifest.shards), self.manifest.shards)
            for first in range(0, len(order), MIXED_SHARDS):
                shards = [Shard(_shard(self.folder, index), longest) for index in order[first : first + MIXED_SHARDS]]
                places = [(shard, index) for shard in shards for index in range(0, len(shard.lengths), sides)]
                rng.shuffle(places)
                for shard, index in places:
                    length = int(shard.lengths[index : index + sides].sum())
                    yield Unit(shard, range(index, index + sides), length, float(shard.weights[index]))
