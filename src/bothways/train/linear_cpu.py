"""On a CPU, fresh memory costs as much as arithmetic. These keep a training step from asking for it."""

import ctypes
import os
import platform
from typing import Any

import torch
from torch import Tensor, nn

from bothways.train.losses import likelihoods

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
CACHED_LOGITS = 1 << 18
"""About as many as a core's cache holds."""


class CachedLikelihoods(torch.autograd.Function):
    """`likelihoods`, a few positions at a time. The logits are overwritten with their gradient."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, answers: Tensor) -> Tensor:
        ctx.save_for_backward(logits, answers)
        ctx.count = count = max(1, CACHED_LOGITS // logits.shape[1])
        return torch.cat(list(map(likelihoods, logits.split(count), answers.split(count))))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        logits, answers = (saved.detach() for saved in ctx.saved_tensors)
        for part, right, grad in zip(*(each.split(ctx.count) for each in (logits, answers, grads[0])), strict=True):
            chances = part.float().softmax(1).mul_(-grad[:, None])
            part.copy_(chances.scatter_add_(1, right[:, None], grad[:, None]))
        return logits, None


def reuse_between_steps() -> None:
    """Have this process keep the memory that a step frees, and the kernels that it builds for each shape."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, -1)
        mallopt(M_MMAP_MAX, 0)


class _Normalised(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        squares = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32).square()
        scale = (squares / len(weight) + epsilon).rsqrt().to(x.dtype)
        ctx.save_for_backward(normal := x * scale, scale, weight)
        return normal * weight

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        normal, scale, weight = ctx.saved_tensors
        grad = grads[0] * weight
        return grad.addcmul_(normal, (grad * normal).mean(-1, keepdim=True), value=-1).mul_(scale), None, None


class _LeanNorm(nn.Module):
    """A frozen RMS norm. PyTorch's own keeps two copies of its input in float32."""

    def __init__(self, weight: nn.Parameter, epsilon: float) -> None:
        super().__init__()
        self.weight, self._epsilon = weight, epsilon

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = _Normalised.apply(x, self.weight, self._epsilon)
        return out


def lean_norms(model: nn.Module) -> None:
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.RMSNorm) and module.eps and not module.weight.requires_grad:
            model.set_submodule(name, _LeanNorm(module.weight, module.eps))
