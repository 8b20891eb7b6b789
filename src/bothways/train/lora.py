"""Low-rank adapters, merged into the frozen weight before each pass so that a layer stays one matrix product."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from bothways import weights
from bothways.bases import ModelError


class _MergedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, down: Tensor, up: Tensor) -> Tensor:
        down, up = down.to(x.dtype), up.to(x.dtype)
        merged = torch.addmm(weight, up, down)
        ctx.save_for_backward(x, merged, down, up)
        return nn.functional.linear(x, merged, bias)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, merged, down, up = ctx.saved_tensors
        rows, grad = x.flatten(0, -2), grads[0].flatten(0, -2)
        to_input = (grad @ merged).view(x.shape) if ctx.needs_input_grad[0] else None
        return to_input, None, None, ((grad @ up).T @ rows).float(), (grad.T @ (rows @ down.T)).float()


class LowRank(nn.Module):
    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = base.weight, base.bias
        self.lora_a = nn.Parameter(torch.randn(rank, base.in_features) / base.in_features**0.5)
        self.lora_b = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = _MergedProduct.apply(x, self.weight, self.bias, self.lora_a, self.lora_b)
        return out


def adapt(model: nn.Module, pattern: str, rank: int) -> None:
    """Freeze `model` and give an adapter to every linear layer whose name matches."""
    model.requires_grad_(False)
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear) and re.search(pattern, name):
            model.set_submodule(name, LowRank(module, rank))


def trained(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: value for name, value in model.named_parameters() if value.requires_grad}


def save(model: nn.Module, path: Path) -> None:
    weights.save_adapter(path, {name: value.detach().float().cpu().numpy() for name, value in trained(model).items()})


def load(model: nn.Module, path: Path) -> None:
    assign(model, {name: torch.from_numpy(value) for name, value in weights.load_adapter(path).items()}, path)


def assign(model: nn.Module, stored: Mapping[str, Tensor], path: Path) -> None:
    """Set all that is trained. Whatever is missing, left over or of another shape is an error."""
    values = trained(model)
    for name in sorted(values.keys() | stored.keys()):
        if name not in values or name not in stored or values[name].shape != stored[name].shape:
            raise ModelError(f"{path} does not fit this model: they differ in {name}")
    for name, value in values.items():
        value.data.copy_(stored[name])


def merge(model: nn.Module) -> None:
    """Put plain linear layers back, with their adapters added in."""
    for name, module in list(model.named_modules()):
        if isinstance(module, LowRank):
            plain = nn.Linear(module.weight.shape[1], module.weight.shape[0], device="meta")
            module.weight.data = torch.addmm(module.weight.data, module.lora_b.data, module.lora_a.data)
            plain.weight, plain.bias = module.weight, module.bias
            model.set_submodule(name, plain)
