"""All that a killed run needs, in one safetensors file. It is the same however many processes wrote it."""

import os
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from bothways.bases import ModelError
from bothways.weights import readable

Values = dict[str, nn.Parameter]


def store(path: Path, values: Values, optimiser: torch.optim.AdamW, step: int, seconds: float, writes: bool) -> None:
    """Every process must call this, since shards are gathered."""
    tensors = {"progress": torch.tensor([step, seconds], dtype=torch.float64)}
    for name, value in values.items():
        parts = {name: value.detach()} | {f"{name}:{key}": state for key, state in optimiser.state[value].items()}
        for key, part in parts.items():
            whole = part.full_tensor() if isinstance(part, DTensor) else part
            if writes:
                tensors[key] = whole.cpu().contiguous()
    if writes:
        save_file(tensors, partial := path.with_name(path.name + ".partial"))
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)


def restore(path: Path, values: Values, optimiser: torch.optim.AdamW) -> tuple[int, float]:
    with readable(path), safe_open(path, "pt") as file:
        stored = set(file.keys())
        for name, value in values.items():
            if name not in stored or file.get_slice(name).get_shape() != list(value.shape):
                raise ModelError(f"{path} is of another model: they differ in {name}")
            with torch.no_grad():
                value.copy_(_placed(file.get_tensor(name), value))
            if f"{name}:step" in stored:
                state = {key: _placed(file.get_tensor(f"{name}:{key}"), value) for key in ("exp_avg", "exp_avg_sq")}
                optimiser.state[value] = state | {"step": file.get_tensor(f"{name}:step").to(value.device, copy=True)}
        step, seconds = file.get_tensor("progress").tolist()
    return int(step), seconds


def weights(path: Path) -> dict[str, Tensor]:
    """What was trained, without the optimiser's state."""
    with readable(path), safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in set(file.keys()) - {"progress"} if ":" not in name}


def _placed(whole: Tensor, like: Tensor) -> Tensor:
    whole = whole.to(like.device, copy=True)
    return distribute_tensor(whole, like.device_mesh, like.placements) if isinstance(like, DTensor) else whole
