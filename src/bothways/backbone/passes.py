"""One pass through the backbone's layers, for several calls at once."""

import math
import mmap
import threading
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime as ort
from filelock import FileLock
from numpy.typing import NDArray

from bothways.sessions import in_pairs, open_session
from bothways.weights import Matrix

LANES = 4
"""Calls in one pass. With this many, the arithmetic costs more than reading the weights."""
_NUMBERS = count()


def untouched(shape: tuple[int, ...]) -> Matrix:
    """Zeros that take memory only as they are used. numpy's come from the heap or in huge pages."""
    return np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape)), np.float32).reshape(shape)


class Past:
    """One call's keys and values: (2 * layers, 1, heads, slots, size)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.array = untouched(shape)
        self.number = next(_NUMBERS)


class Rows(NamedTuple):
    """New positions, whose keys and values go into the last of the slots that `visible` has columns for."""

    past: Past
    embeddings: Matrix
    positions: NDArray[np.int64]
    visible: NDArray[np.bool_]


class Passes:
    def __init__(self, compiled: Path, options: ort.SessionOptions) -> None:
        if not (file := compiled / f"body-{LANES}.onnx").exists():
            from bothways.backbone.lanes import add_lanes  # onnx is slow to import

            with FileLock(compiled / "lanes.lock"):
                add_lanes(compiled / "body.onnx", file, LANES)
        self._session = open_session(file, options)
        pasts = [value for value in self._session.get_inputs() if value.name.startswith("past")]
        self.shape: tuple[int, ...] = len(pasts) // LANES, *pasts[0].shape
        self._binding, self._bound, self._lock = self._session.io_binding(), [-1] * LANES, threading.Lock()
        self._binding.bind_output("hidden")
        self._idle = Rows(Past(self.shape), np.zeros(0, np.float32), np.zeros(1, np.int64), np.ones((1, 1), bool))
        """A lane with no call attends to one row of another's, and its result is not used."""

    def run(self, calls: list[Rows]) -> list[Matrix]:
        """Each call's hidden states."""
        with self._lock:
            return [states for first in range(0, len(calls), LANES) for states in self._pass(calls[first:][:LANES])]

    def _pass(self, calls: list[Rows]) -> list[Matrix]:
        edges = np.cumsum([0, *(len(rows.positions) for rows in calls)])
        order = in_pairs(np.arange(edges[-1], dtype=np.int64))
        inputs = {"embeddings": np.concatenate([rows.embeddings for rows in calls])[order][None], "order": order}
        for lane, rows in enumerate([*calls, *[self._idle] * (LANES - len(calls))]):
            self._bind(lane, rows.past)
            new, total = rows.visible.shape
            inputs |= {
                f"rows.{lane}": np.arange(new, dtype=np.int64) + (edges[lane] if lane < len(calls) else 0),
                f"positions.{lane}": rows.positions[None],
                f"bias.{lane}": np.where(rows.visible, np.float32(0), np.float32(-1e30))[None, None],
                f"last.{lane}": np.array([total - 1], np.int32),
                f"total.{lane}": np.array([total], np.int32),
            }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        hidden = np.empty(inputs["embeddings"].shape, np.float32)
        self._binding.bind_output("hidden", "cpu", 0, np.float32, hidden.shape, hidden.ctypes.data)
        self._session.run_with_iobinding(self._binding)
        return np.split(hidden[0], edges[1:])[:-1]

    def _bind(self, lane: int, past: Past) -> None:
        """Only a number is kept, so a call that ends frees its cache."""
        if self._bound[lane] != past.number:
            self._bound[lane] = past.number
            for index, array in enumerate(past.array):
                place = "cpu", 0, np.float32, array.shape, array.ctypes.data
                self._binding.bind_input(f"past{index}.{lane}", *place)
                self._binding.bind_output(f"present{index}.{lane}", *place)
