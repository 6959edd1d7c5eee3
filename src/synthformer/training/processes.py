"""The processes that train together under torchrun. A lone process is a group of one."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

# The others wait this long while the first process prepares data or validates.
PATIENCE = timedelta(hours=2)


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def sum(self, values: Sequence[float]) -> list[float]:
        if self.count == 1:
            return list(values)
        totals = torch.tensor(values, dtype=torch.float64, device=self.device)
        dist.all_reduce(totals)
        return totals.tolist()

    def from_first(self, *values: float) -> list[float]:
        """The first process's values: clocks differ, and all must take the same decision."""
        return self.sum(values if self.is_first else [0.0] * len(values))

    def wait(self) -> None:
        self.sum([0.0])


@contextmanager
def join_processes(device: torch.device) -> Iterator[Processes]:
    launched = int(os.environ.get("WORLD_SIZE", "1")) > 1
    joined = dist.is_available() and dist.is_initialized()
    if not (launched or joined):
        yield Processes(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", device.index or 0)))
        torch.cuda.set_device(device)
    if not joined:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield Processes(device, dist.get_rank(), dist.get_world_size())
    finally:
        if not joined:
            # DDP lingers in a cycle and keeps the group's threads, which would abort Python's exit.
            gc.collect()
            dist.destroy_process_group()


class SumOverProcesses(torch.autograd.Function):
    """Every process's loss depends on the sum, so its gradient is summed as well."""

    @staticmethod
    def forward(ctx: Any, local: Tensor) -> Tensor:
        total = local.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return SumOverProcesses.forward(ctx, gradients[0])
