"""Weight files: base checkpoints, and the int8 low-rank adapters that we train on top of them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save

Matrix = NDArray[np.float32]
LOW_RANK = (".lora_a", ".lora_b")


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)


def quantise_rows(matrix: Matrix) -> tuple[NDArray[np.int8], Matrix]:
    scales = np.maximum(np.abs(matrix).max(-1, keepdims=True), 1e-12) / 127
    return np.rint(matrix / scales).astype(np.int8), scales.astype(np.float32)


def save_adapter(path: Path, tensors: Mapping[str, Matrix]) -> None:
    stored: dict[str, np.ndarray] = {}
    for name, tensor in tensors.items():
        if name.endswith(LOW_RANK):
            stored[name], stored[name + ".scale"] = quantise_rows(tensor)
        else:
            stored[name] = np.ascontiguousarray(tensor)
    write_atomically(path, save(stored))


def load_adapter(path: Path) -> dict[str, Matrix]:
    stored = load_file(path)
    return {
        name: (tensor * stored[name + ".scale"] if name.endswith(LOW_RANK) else tensor).astype(np.float32)
        for name, tensor in stored.items()
        if not name.endswith(".scale")
    }


class Merged:
    """A base checkpoint with an adapter added in, read one tensor at a time."""

    def __init__(self, base: Path, adapter: Path) -> None:
        import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)

        self._base = safe_open(base / "model.safetensors", "np", backend="pread")
        self.adapter = load_adapter(adapter)

    def __contains__(self, name: str) -> bool:
        return name in self._base.keys()  # noqa: SIM118

    def __getitem__(self, name: str) -> Matrix:
        tensor: Matrix = self._base.get_tensor(name).astype(np.float32)
        down, up = (name.removesuffix(".weight") + suffix for suffix in LOW_RANK)
        if down in self.adapter:
            tensor += self.adapter[up] @ self.adapter[down]
        return tensor
