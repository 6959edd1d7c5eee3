"""One optimizer step, the same on one process as on many."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from synthformer.nn.batch_norm import MaskedBatchNorm
from synthformer.training.optimizer import AdamW
from synthformer.training.processes import SumOverProcesses
from synthformer.training.run import Run
from synthformer.training.settings import Optimization
from synthformer.training.task import Task


@dataclass(frozen=True)
class Share:
    """One process's part of a batch."""

    batch: Any
    # A process left without examples must still join every exchange: it repeats one at weight 0.
    weight: float


@dataclass(frozen=True)
class StepResult:
    loss: float
    gradient_norm: float
    applied: bool


class Stepper:
    def __init__(self, run: Run, task: Task, optimization: Optimization) -> None:
        self.run, self.task, self.optimization = run, task, optimization
        self.optimizer = AdamW(task, optimization)
        self._norms = [
            module
            for module in task.model.modules()
            if getattr(module, "running_mean", None) is not None
        ]
        self._share_weight = 1.0
        self._objective: nn.Module = _Objective(task)
        if run.processes.count > 1:
            self._objective = DistributedDataParallel(self._objective)

    def load(self, step: int) -> list[Share]:
        processes, batches = self.run.processes, self.optimization.batches_per_step
        shares = []
        for number in range(step * batches, (step + 1) * batches):
            examples = self.task.examples(number)
            mine = examples[processes.rank :: processes.count]
            shares.append(Share(self.task.load(mine or examples[:1]), weight=float(bool(mine))))
        return shares

    def step(self, step: int, shares: Sequence[Share], learning_rate: float) -> StepResult:
        processes = self.run.processes
        # A step's dropout depends on its number alone, so checkpoints hold no generator.
        entropy = np.random.SeedSequence([self.run.settings.seed, step, processes.rank])
        self.run.seed_torch(int(entropy.generate_state(1)[0]))
        statistics = [buffer for norm in self._norms for buffer in norm.buffers(recurse=False)]
        before = [buffer.clone() for buffer in statistics]
        total, count = self._accumulate_gradients(shares)
        # A variance can overflow while the loss stays finite.
        is_ruined = (
            bool(statistics) and not torch.cat([s.flatten() for s in statistics]).isfinite().all()
        )
        total, count = processes.sum([math.nan if is_ruined else total, count])

        # DDP has averaged over processes the gradients of sums; we want the mean over terms.
        scale = processes.count / count if count else math.nan
        weights = self.optimizer.weights.values()
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True).item() * scale
        applied = math.isfinite(total) and math.isfinite(norm)
        if applied:
            clip = self.optimization.clip_norm
            torch._foreach_mul_(gradients, scale * clip / max(norm, clip))
            self.optimizer.step(learning_rate)
        else:
            for buffer, old in zip(statistics, before, strict=True):
                buffer.copy_(old)
        for weight in weights:
            weight.grad = None
        return StepResult(total * scale / processes.count, norm, applied)

    def _accumulate_gradients(self, shares: Sequence[Share]) -> tuple[float, float]:
        objective = self._objective
        total = count = 0.0
        self._pool_statistics(self.run.processes.count > 1)
        for share in shares:
            self._share_weight = share.weight
            postpones = isinstance(objective, DistributedDataParallel) and share is not shares[-1]
            with objective.no_sync() if postpones else nullcontext():  # type: ignore[operator]
                with self.run.autocast():
                    loss, terms = objective(share.batch)
                (loss * share.weight).backward()
            total += share.weight * loss.item()
            count += share.weight * terms
        self._pool_statistics(False)
        return total, count

    def _pool_statistics(self, enabled: bool) -> None:
        """Have BatchNorm see the whole batch, wherever its examples are."""
        for norm in self._norms:
            if isinstance(norm, MaskedBatchNorm):
                norm.pool = self._sum_over_processes if enabled else None

    def _sum_over_processes(self, sums: Tensor) -> Tensor:
        return SumOverProcesses.apply(sums * self._share_weight)


class _Objective(nn.Module):
    """DDP watches one forward call, and a task may call its model's parts in any way."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task, self.model = task, task.model

    def forward(self, batch: Any) -> tuple[Tensor, float]:
        loss = self.task.loss(batch)
        return loss.total, float(loss.count)
