"""The backbone on ONNX Runtime: weights that all calls share, and a cache for each."""

import math
import mmap
from collections.abc import Iterable, Sequence
from pathlib import Path as File

import numpy as np
import onnxruntime as ort

from bothways.backbone.tree import Item, Path, Tree
from bothways.weights import Matrix

SLOTS = 2304
"""Positions in one call's cache. Memory is only touched as they are used."""
LONGEST_PASS = 256


class Backbone:
    def __init__(self, compiled: File, options: ort.SessionOptions) -> None:
        self.body = ort.InferenceSession(compiled / "body.onnx", options, providers=["CPUExecutionProvider"])
        self._head = ort.InferenceSession(compiled / "head.onnx", options, providers=["CPUExecutionProvider"])
        self._rows = np.load(compiled / "embeddings.npy", mmap_mode="r").view(np.ndarray)
        with np.load(compiled / "tables.npz") as tables:
            self._scales, self._cues = tables["scales"], tables["cues"]
            self._added_in, self._added_out = tables["added_in"], tables["added_out"]
        self.text_tokens, self.width = self._rows.shape

    def embed(self, item: Item) -> Matrix:
        if isinstance(item, bytes):
            return self._cues[np.frombuffer(item, np.uint8)].sum(0)
        if isinstance(item, tuple):
            return np.sum([self.embed(token) for token in item], axis=0)
        return self._row(item, self._added_in)

    def logits(self, hidden: Matrix, among: Sequence[int] | np.ndarray) -> Matrix:
        """Scores for just the tokens that a slot allows."""
        if len(among) <= 64:
            return np.einsum("td,d->t", [self._row(token, self._added_out) for token in among], hidden)
        text = self._head.run(None, {"hidden": hidden[None]})[0][0]
        return np.concatenate([text, np.einsum("td,d->t", self._added_out, hidden)])[among]

    def _row(self, token: int, added: Matrix) -> Matrix:
        return self._rows[token] * self._scales[token] if token < self.text_tokens else added[token - self.text_tokens]


class Cache:
    """One call's keys, values and hidden states, for every position of its tree."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._tree = Tree()
        self._hidden = np.zeros((SLOTS, backbone.width), np.float32)
        self._binding = backbone.body.io_binding()
        pasts = [value for value in backbone.body.get_inputs() if value.name.startswith("past")]
        shape = len(pasts), *pasts[0].shape
        # numpy would ask for huge pages, and so claim the whole cache at its first use.
        self._past = np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), np.float32).reshape(shape)
        self._binding.bind_output("hidden")
        for index, past in enumerate(self._past):
            self._binding.bind_input(f"past{index}", "cpu", 0, np.float32, past.shape, past.ctypes.data)
            self._binding.bind_output(f"present{index}", "cpu", 0, np.float32, past.shape, past.ctypes.data)
        self.passes = 0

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

    def feed(self, paths: Sequence[Path]) -> None:
        # A pass into an empty cache ignores all positions but the first, so it must hold one plain sequence.
        while (missing := self.missing(paths[0])) > LONGEST_PASS or not self._tree.nodes:
            self._run([paths[0][: len(paths[0]) - missing + LONGEST_PASS]])
        if len(self._tree.nodes) + sum(map(self.missing, paths)) > SLOTS:
            paths = paths[:1]
        self._run(paths)

    def keep(self, paths: Iterable[Path]) -> None:
        """Free all but `paths`, and close the gaps."""
        kept = np.array(self._tree.keep(paths), int)
        moved = np.flatnonzero(kept != np.arange(len(kept)))
        self._past[..., moved, :] = self._past[..., kept[moved], :]
        self._hidden[moved] = self._hidden[kept[moved]]

    def _run(self, paths: Sequence[Path]) -> None:
        if len(self._tree.nodes) + self.missing(paths[0]) > SLOTS:
            self.keep(paths[:1])
        start = len(self._tree.nodes)
        for path in paths:
            self._tree.add(path)
        if not (new := self._tree.nodes[start:]):
            return
        total = start + len(new)
        inputs = {
            "embeddings": np.array([[self._backbone.embed(node.item) for node in new]], np.float32),
            "positions": np.array([[node.depth for node in new]], np.int64),
            "bias": np.where(self._tree.visible(start), np.float32(0), np.float32(-1e30))[None, None],
            "last": np.array([total - 1], np.int32),
            "total": np.array([total], np.int32),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        out = self._hidden[start:total]
        self._binding.bind_output("hidden", "cpu", 0, np.float32, (1, *out.shape), out.ctypes.data)
        self._backbone.body.run_with_iobinding(self._binding)
        self.passes += 1
