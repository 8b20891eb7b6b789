"""The backbone on ONNX Runtime: weights that all calls share, and a cache for each."""

from collections.abc import Iterable, Sequence
from pathlib import Path as File

import numpy as np
import onnxruntime as ort

from bothways.backbone.passes import Passes, Past, Rows, untouched
from bothways.backbone.tree import Item, Node, Path, Tree
from bothways.batching import Batched
from bothways.sessions import shared_head
from bothways.weights import Matrix

SLOTS = 2304
"""Positions in one call's cache. Memory is only touched as they are used."""
LONGEST_PASS = 32
"""New positions of one path in a pass. Other calls wait for that pass, so it is short."""
FEW_TOKENS = 64
"""A choice among so few reads their rows of the output head, and no others."""
OPENINGS = 4


class Backbone:
    def __init__(self, compiled: File, options: ort.SessionOptions) -> None:
        passes = Passes(compiled, options)
        self.layers, self.head = Batched(passes.run, gathers=True), shared_head(compiled / "head.onnx", options)
        self.past_shape = passes.shape
        self.openings: dict[tuple[Item, ...], tuple[Matrix, Matrix]] = {}
        """The keys and values, and hidden states, of the paths that the latest calls began with."""
        self._rows = np.load(compiled / "embeddings.npy", mmap_mode="r").view(np.ndarray)
        with np.load(compiled / "tables.npz") as tables:
            self._scales, self._cues = tables["scales"], tables["cues"]
            self._added_in, self._added_out = tables["added_in"], tables["added_out"]
            self._out, self._out_scales = self._rows, self._scales
            if "head_scales" in tables:
                self._out = np.load(compiled / "head.npy", mmap_mode="r").view(np.ndarray)
                self._out_scales = tables["head_scales"]
        self.text_tokens, self.width = self._rows.shape

    def embed(self, item: Item) -> Matrix:
        if isinstance(item, bytes):
            return self._cues[np.frombuffer(item, np.uint8)].sum(0)
        if isinstance(item, tuple):
            return np.sum([self.embed(token) for token in item], axis=0)
        added = item - self.text_tokens
        return self._rows[item] * self._scales[item] if added < 0 else self._added_in[added]

    def logits(self, hidden: Matrix, among: Sequence[int] | np.ndarray) -> Matrix:
        """Scores for just the tokens that a slot allows."""
        if len(among) <= FEW_TOKENS:
            return np.einsum("td,d->t", [self._head_row(token) for token in among], hidden)
        return self.all_logits(hidden[None])[0][among]

    def all_logits(self, states: Matrix) -> Matrix:
        return np.hstack([self.head(states), [np.einsum("td,d->t", self._added_out, state) for state in states]])

    def _head_row(self, token: int) -> Matrix:
        added = token - self.text_tokens
        return self._out[token] * self._out_scales[token] if added < 0 else self._added_out[added]


class Cache:
    """One call's keys, values and hidden states, for every position of its tree."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self.passes = 0
        self.clear()

    def clear(self) -> None:
        """Forget everything, and give back its memory."""
        self._tree, self._past = Tree(), Past(self._backbone.past_shape)
        self._hidden = untouched((SLOTS, self._backbone.width))

    def __len__(self) -> int:
        return len(self._tree.nodes)

    def missing(self, path: Path) -> int:
        return len(path) - self._tree.find(path).depth - 1

    def hidden(self, path: Path, drafts: Iterable[Path] = ()) -> Matrix:
        """The state after `path`. If that takes a pass, `drafts` ride along, and cost nothing more when they come."""
        if self.missing(path):
            self.feed([path, *drafts])
        state: Matrix = self._hidden[self._tree.find(path).slot]
        return state

    def node(self, path: Path) -> Node:
        return self._tree.find(path)

    def states(self, nodes: Sequence[Node]) -> Matrix:
        return self._hidden[[node.slot for node in nodes]]

    def restart(self, path: Path) -> None:
        """Hold `path` alone. If another call has lately begun with it, what that computed is copied."""
        openings, key, past = self._backbone.openings, tuple(path), self._past.array[..., : len(path), :]
        self._tree.keep([])
        if known := openings.pop(key, None):
            self._tree.add(path)
            past[:], self._hidden[: len(path)] = known
        else:
            self.feed([path])
        openings[key] = known or (past.copy(), self._hidden[: len(path)].copy())
        for old in list(openings)[:-OPENINGS]:
            openings.pop(old, None)

    def feed(self, paths: Sequence[Path]) -> None:
        # A pass into an empty cache ignores all positions but the first, so it must hold one plain sequence.
        while (missing := self.missing(paths[0])) > LONGEST_PASS or not self._tree.nodes:
            self._run([paths[0][: len(paths[0]) - missing + LONGEST_PASS]])
        paths = [path for path in paths if self.missing(path) <= missing + LONGEST_PASS]
        if len(self._tree.nodes) + sum(map(self.missing, paths)) > SLOTS:
            paths = paths[:1]
        self._run(paths)

    def keep(self, paths: Iterable[Path]) -> None:
        """Free all but `paths`, and close the gaps."""
        kept = np.array(self._tree.keep(paths), int)
        moved = np.flatnonzero(kept != np.arange(len(kept)))
        self._past.array[..., moved, :] = self._past.array[..., kept[moved], :]
        self._hidden[moved] = self._hidden[kept[moved]]

    def _run(self, paths: Sequence[Path]) -> None:
        if len(self._tree.nodes) + self.missing(paths[0]) > SLOTS:
            self.keep(paths[:1])
        start = len(self._tree.nodes)
        for path in paths:
            self._tree.add(path)
        if not (new := self._tree.nodes[start:]):
            return
        embeddings = np.array([self._backbone.embed(node.item) for node in new], np.float32)
        rows = Rows(self._past, embeddings, np.array([node.depth for node in new], np.int64), self._tree.visible(start))
        self._hidden[start : start + len(new)] = self._backbone.layers(rows)
        self.passes += 1
