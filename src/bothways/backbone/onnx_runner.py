"""Linear orders on the compiled int8 backbone, with no PyTorch."""

from collections.abc import Sequence
from pathlib import Path as File

import numpy as np
import onnxruntime as ort

from bothways.backbone.runner import SLOTS, Backbone, Cache
from bothways.backbone.sequence import Input, Pick, Runner
from bothways.backbone.tree import Item
from bothways.weights import Matrix


class OnnxRunner(Runner):
    limit = SLOTS

    def __init__(self, compiled: File, options: ort.SessionOptions) -> None:
        self.backbone = _RowBackbone(compiled, options)

    def context(self) -> "_Context":
        return _Context(self.backbone)


class _RowBackbone(Backbone):
    """A tree's items must be hashable, so an embedding row travels as its bytes."""

    def embed(self, item: Item) -> Matrix:
        return np.frombuffer(item, np.float32) if isinstance(item, bytes) else super().embed(item)


class _Context:
    def __init__(self, backbone: Backbone) -> None:
        self._backbone, self._cache = backbone, Cache(backbone)
        self._path: list[Item] = []

    def run(self, start: int, inputs: Sequence[Input], picks: Sequence[Pick]) -> list[int]:
        if start < len(self._path):
            del self._path[start:]
            self._cache.keep([self._path])
        self._path += [x.astype(np.float32).tobytes() if isinstance(x, np.ndarray) else int(x) for x in inputs]
        self._cache.feed([self._path])
        states = [self._cache.hidden(self._path[: pick.position + 1]) for pick in picks]
        return [
            choose(self._backbone.logits(state, pick.head.tokens), pick)
            for state, pick in zip(states, picks, strict=True)
        ]

    def close(self) -> None:
        self._path.clear()
        self._cache.keep([])


def choose(logits: Matrix, pick: Pick) -> int:
    """`logits` are those of the head's tokens."""
    logits, sampling = logits + pick.head.bias, pick.sampling
    if not sampling.temperature:
        return int(pick.head.tokens[logits.argmax()])
    order = np.argsort(-logits, kind="stable")
    running = np.cumsum(np.exp((logits[order] - logits.max()) / sampling.temperature), dtype=np.float64)
    kept = running[np.searchsorted(running, sampling.top_p * running[-1])]
    return int(pick.head.tokens[order[np.searchsorted(running, pick.draw * kept)]])
