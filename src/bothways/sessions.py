"""ONNX graphs as networks that calls share. A call's result is exactly what it would be alone."""

from pathlib import Path

import numpy as np
import onnxruntime as ort

from bothways.batching import Batched
from bothways.weights import Matrix


def open_session(file: Path, options: ort.SessionOptions) -> ort.InferenceSession:
    return ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def in_turns(file: Path, options: ort.SessionOptions) -> Batched[dict[str, np.ndarray], list[np.ndarray]]:
    """For a graph whose cost is its arithmetic and not the reading of its weights, so that merging saves nothing."""
    session = open_session(file, options)
    return Batched(lambda feeds: [session.run(None, feed) for feed in feeds])


def shared_head(file: Path, options: ort.SessionOptions) -> Batched[Matrix, Matrix]:
    """Rows of hidden states to rows of logits, with all calls' rows in one product."""
    session = open_session(file, options)

    def run(states: list[Matrix]) -> list[Matrix]:
        logits = session.run(None, {"hidden": in_pairs(np.concatenate(states))})[0]
        return np.split(logits, np.cumsum([len(rows) for rows in states]))[:-1]

    return Batched(run)


def in_pairs(rows: np.ndarray) -> np.ndarray:
    """With the last row repeated if it has no partner: the int8 kernels round an odd row out in another way."""
    return np.concatenate([rows, rows[-1:]]) if len(rows) % 2 else rows
