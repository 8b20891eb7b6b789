"""Strict loading: a file must hold exactly the tensors that its network has, and may hold nothing but tensors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from pickle import UnpicklingError
from typing import TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from bothways.bases import ModelError

Network = TypeVar("Network", bound=nn.Module)
_DAMAGED = "it is damaged, cut short, or a Git LFS pointer"


def read_safetensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """One tensor at a time."""
    try:
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                yield name, file.get_tensor(name)
    except SafetensorError:
        raise ModelError(f"{path}: not a safetensors file: {_DAMAGED}") from None


def read_pt(path: Path) -> dict[str, Tensor]:
    """PyTorch's restricted unpickler refuses a file that would run code."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (UnpicklingError, RuntimeError, EOFError, OSError):
        raise ModelError(f"{path}: not a file of plain tensors: it holds other objects, or {_DAMAGED}") from None
    if not isinstance(state, dict) or not all(isinstance(tensor, Tensor) for tensor in state.values()):
        raise ModelError(f"{path}: expected names and tensors")
    return state


def check_shapes(network: nn.Module, found: Iterable[tuple[str, Tensor]], source: Path) -> None:
    expected: Mapping[str, Tensor] = network.state_dict()
    missing = dict.fromkeys(expected)
    for name, tensor in found:
        if name not in missing:
            raise ModelError(f"{source}: unexpected tensor {name}")
        if tensor.shape != expected[name].shape:
            wanted = list(expected[name].shape)
            raise ModelError(f"{source}: {name} has shape {list(tensor.shape)}, but the settings call for {wanted}")
        del missing[name]
    if missing:
        raise ModelError(f"{source}: tensors missing: {len(missing)}, the first being {next(iter(missing))}")


def filled(build: Callable[[], Network], state: Mapping[str, Tensor], source: Path) -> Network:
    """A network that takes over `state`, with no weights of its own made first."""
    with torch.device("meta"):
        network = build()
    check_shapes(network, state.items(), source)
    network.load_state_dict(state, assign=True)
    return network


def half_precision(device: torch.device) -> torch.dtype:
    """For the codec's transformers. bfloat16 would lose three more bits, and with them more of the nearest codes."""
    return torch.float16 if device.type == "cuda" else torch.float32
