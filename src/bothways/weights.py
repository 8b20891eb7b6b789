"""Weight files: base checkpoints, and the int8 low-rank adapters that we train on top of them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from bothways.bases import ModelError, weight_files

Matrix = NDArray[np.float32]
LOW_RANK = (".lora_a", ".lora_b")


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except SafetensorError as error:
        raise ModelError(f"{path} is damaged, or not a safetensors file ({error})") from None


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
    with readable(path):
        stored = load_file(path)
    return {
        name: (tensor * stored[name + ".scale"] if name.endswith(LOW_RANK) else tensor).astype(np.float32)
        for name, tensor in stored.items()
        if not name.endswith(".scale")
    }


class Merged:
    """A base checkpoint with any adapter added in, read one tensor at a time."""

    def __init__(self, base: Path, adapter: Path | None = None) -> None:
        import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)

        self._folder = base
        self._files: dict[str, safe_open] = {}
        for path in weight_files(base):
            with readable(path):
                file = safe_open(path, "np", backend="pread")
            self._files |= dict.fromkeys(file.keys(), file)
        self.adapter = load_adapter(adapter) if adapter else {}
        for layer in {name.rsplit(".", 1)[0] for name in self.adapter if name.endswith(LOW_RANK)}:
            down, up = (self.adapter.get(layer + suffix, np.zeros((0, 0))).shape for suffix in LOW_RANK)
            name = layer + ".weight"
            shape = self._files[name].get_slice(name).get_shape() if name in self else None
            if shape != [up[0], down[1]] or up[1] != down[0]:
                raise ModelError(f"{adapter} does not fit {base}: there is no {layer} of its shape")

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def __getitem__(self, name: str) -> Matrix:
        if name not in self:
            raise ModelError(f"{self._folder} has no tensor {name}")
        tensor: Matrix = self._files[name].get_tensor(name).astype(np.float32)
        down, up = (name.removesuffix(".weight") + suffix for suffix in LOW_RANK)
        if down in self.adapter:
            tensor += self.adapter[up] @ self.adapter[down]
        return tensor
