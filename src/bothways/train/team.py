"""The processes that train one model together. `accelerate launch` starts them; otherwise there is one."""

import atexit
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import broadcast
from torch import nn

PATIENCE = timedelta(hours=12)
"""The others wait while the first prepares data or writes weights."""


class Team:
    def __init__(self) -> None:
        patience = InitProcessGroupKwargs(timeout=PATIENCE)
        self._engine = Accelerator(cpu=not torch.cuda.is_available(), mixed_precision="no", kwargs_handlers=[patience])
        self.index, self.size, self.device = self._engine.process_index, self._engine.num_processes, self._engine.device
        self.leads = self.index == 0
        if self.size > 1:
            atexit.register(self._engine.state.destroy_process_group)

    def replicate(self, model: nn.Module) -> nn.Module:
        """DDP: every process holds the whole model. Call what is returned."""
        shared: nn.Module = self._engine.prepare_model(model)
        return shared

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
        self._engine.wait_for_everyone()
