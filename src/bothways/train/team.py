"""The processes that train one model together. `accelerate launch` starts them; otherwise there is one."""

import atexit
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from accelerate import PartialState
from accelerate.utils import broadcast, parse_flag_from_env
from torch import nn

PATIENCE = timedelta(hours=12)
"""The others wait while the first prepares data or writes weights."""


class Team:
    def __init__(self) -> None:
        self._state = state = PartialState(cpu=not torch.cuda.is_available(), timeout=PATIENCE)
        self.index, self.size, self.device = state.process_index, state.num_processes, state.device
        self.leads = self.index == 0
        self.was_told_to_shard = parse_flag_from_env("ACCELERATE_USE_FSDP")
        if self.size > 1:
            atexit.register(state.destroy_process_group)

    def replicate(self, model: nn.Module) -> nn.Module:
        """DDP: every process holds the whole model. Call what is returned."""
        model.to(self.device)
        return nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True) if self.size > 1 else model

    def shard(self, model: nn.Module, layers: Iterable[nn.Module], dtype: torch.dtype) -> nn.Module:
        """FSDP: a layer's weights are gathered only while it runs. Accelerate's own wrapper refuses CPUs."""
        from torch.distributed import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

        mesh = init_device_mesh(self.device.type, (self.size,))
        for layer in layers:
            fully_shard(layer, mesh=mesh, mp_policy=MixedPrecisionPolicy(dtype, torch.float32, None, False))
        fully_shard(model, mesh=mesh)
        return model.to(self.device)

    @contextmanager
    def accumulating(self, model: nn.Module, is_last: bool) -> Iterator[None]:
        """Replicas exchange gradients only in a step's last pass."""
        if is_last or not isinstance(model, nn.parallel.DistributedDataParallel):
            yield
        else:
            with model.no_sync():
                yield

    def agree(self, seconds: float) -> float:
        """The first process's clock, so that all stop and save at the same step."""
        if self.size == 1:
            return seconds
        return float(broadcast(torch.tensor(seconds, dtype=torch.float64, device=self.device)))

    def wait(self) -> None:
        self._state.wait_for_everyone()
