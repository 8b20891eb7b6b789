"""CUDA graphs: a function's kernels are recorded once for each shape, and then launched as one."""

from collections.abc import Callable

import torch
from torch import Tensor


class Graphed:
    """`function` may not copy to or from the host, and runs twice on its first inputs. On a CPU it is just called."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    @torch.inference_mode()
    def __call__(self, *inputs: Tensor) -> Tensor:
        if not inputs[0].is_cuda:
            return self.function(*inputs)
        with torch.cuda.device(inputs[0].device):
            key = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
            if key not in self._graphs:
                self._graphs[key] = self._record([tensor.clone() for tensor in inputs])
            graph, held, output = self._graphs[key]
            for target, tensor in zip(held, inputs, strict=True):
                target.copy_(tensor)
            graph.replay()
            # The graphs share their memory, so the next one may overwrite this output.
            return output.clone()

    def _record(self, held: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        self.function(*held)
        pool = next((graph.pool() for graph, _, _ in self._graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool, capture_error_mode="thread_local"):
            output = self.function(*held)
        return graph, held, output


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to `device` without waiting for the work that is queued there."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
