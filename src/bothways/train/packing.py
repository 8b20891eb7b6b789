"""Whole examples packed into rows with no padding. All indices are worked out here, so the device is never asked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bothways.train.loop import on_device
from bothways.train.method import FEATURE, Tokens
from bothways.train.prepared import COLUMNS, Unit

LOOK_AHEAD = 32
"""A row's last gap may be filled by any of this many later examples."""


def rows(units: Iterator[Unit], size: int) -> Iterator[list[Unit]]:
    """A pair that is larger than a row has one to itself."""
    waiting: list[Unit] = []
    while waiting := waiting or list(islice(units, 1)):
        row = [waiting.pop(0)]
        passed: list[Unit] = []
        room = size - row[0].length
        while len(passed) < LOOK_AHEAD and (unit := waiting.pop(0) if waiting else next(units, None)):
            if unit.length <= room:
                row.append(unit)
                room -= unit.length
            else:
                passed.append(unit)
        waiting = passed + waiting
        yield row


class Group(NamedTuple):
    """Neighbours in a row that are run as one batch, padded on the right. A single example needs no indices."""

    length: int
    padded: Tensor | None = None
    unpadded: Tensor | None = None


class Groups:
    """Keeps the examples of a row from seeing each other. `lengths` must not rise."""

    def __init__(self, lengths: Sequence[int], batched: bool) -> None:
        similar: list[list[int]] = []
        for length in lengths:
            if batched and similar and 2 * length > similar[-1][0]:
                similar[-1].append(length)
            else:
                similar.append([length])
        self._groups = [self._group(np.array(each)) for each in similar]

    @staticmethod
    def _group(lengths: np.ndarray) -> Group:
        total, steps = int(lengths.sum()), np.arange(lengths[0])
        if len(lengths) == 1:
            return Group(total)
        padded = ((np.cumsum(lengths) - lengths)[:, None] + steps) % total
        return Group(total, on_device(padded), on_device(np.flatnonzero(steps < lengths[:, None])))

    def apply(self, causal: Callable[..., Tensor], *flat: Tensor) -> Tensor:
        """Run a causal function of (examples, positions, ...) on tensors of (the row's positions, ...)."""
        sizes, results = [group.length for group in self._groups], []
        for group, *parts in zip(self._groups, *(tensor.split(sizes) for tensor in flat), strict=True):
            if group.padded is None or group.unpadded is None:
                results.append(causal(*(part[None] for part in parts)).squeeze(0))
            else:
                batch = (
                    part.index_select(0, group.padded.flatten()).unflatten(0, group.padded.shape) for part in parts
                )
                results.append(causal(*batch).flatten(0, 1).index_select(0, group.unpadded))
        return torch.cat(results) if len(results) > 1 else results[0]


@dataclass
class Packed:
    """One row, on the device."""

    groups: Groups
    positions: Tensor
    text: Tensor
    others: Tensor
    """The positions that hold no text."""
    other_rows: Tensor
    """For each, its row among the added tokens followed by the front end's."""
    features: list[dict[str, Tensor]]
    feature_rows: int
    asked: list[tuple[Tensor, Tensor]]
    """For each head, the positions that have a loss, and their answers' places in it. The rest is in this order."""
    weights: Tensor
    scored: Tensor
    owners: Tensor
    """The example that each belongs to."""
    examples: int


def pack(row: Sequence[Unit], tokens: Tokens, batched: bool) -> Packed:
    """`batched` groups examples of like length, which suits a GPU."""
    read = [(side, *unit.shard.read(index)) for unit in row for side, index in enumerate(unit.indices)]
    order = sorted(range(len(read)), key=lambda index: -len(read[index][1]["tokens"]))
    sides, columns, features = zip(*(read[index] for index in order), strict=True)
    lengths = [len(each["tokens"]) for each in columns]
    flat = {name: np.concatenate([each[name] for each in columns]) for name in COLUMNS}
    ids, weights = flat["tokens"].astype(np.int64), flat["weights"] * (np.repeat(sides, lengths) == 0)
    scored = flat["scored"] * (len(read) > len(row))

    asked = []
    for index, head in enumerate(tokens.spans):
        at = np.flatnonzero((flat["heads"] == index) & (weights + scored > 0))
        starts, stops = np.array(head).T
        asked.append((at, np.clip(flat["targets"][at, None] - starts, 0, stops - starts).sum(1)))
    every = np.concatenate([at for at, _ in asked])

    wanted = [unit.shard.feature_rows(index) for unit in row for index in unit.indices]
    counts = np.array([wanted[index] for index in order])
    other_rows = ids - tokens.text
    firsts = len(tokens.added) + np.cumsum(counts) - counts
    kept = [first + np.arange(np.sum(each["tokens"] == FEATURE)) for first, each in zip(firsts, columns, strict=True)]
    other_rows[ids == FEATURE] = np.concatenate(kept)
    is_text = (ids >= 0) & (ids < tokens.text)
    return Packed(
        Groups(lengths, batched),
        positions=on_device(np.concatenate([np.arange(length) for length in lengths])),
        text=on_device(ids * is_text),
        others=on_device(np.flatnonzero(~is_text)),
        other_rows=on_device(other_rows[~is_text]),
        features=[{name: on_device(array) for name, array in each.items()} for each in features if each],
        feature_rows=int(counts.sum()),
        asked=[(on_device(at), on_device(answers)) for at, answers in asked],
        weights=on_device(weights[every]),
        scored=on_device(scored[every]),
        owners=on_device(np.repeat(order, lengths)[every]),
        examples=len(read),
    )
