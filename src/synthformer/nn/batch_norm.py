"""BatchNorm over the real frames of a (batch, time, channels) tensor."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class MaskedBatchNorm(nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`'s parameters, with channels last and statistics that skip padding."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    # A differentiable sum over processes. When set, they all share one set of statistics.
    pool: Callable[[Tensor], Tensor] | None = None

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        frames = x.flatten(0, 1)
        if self.training and (mask is not None or self.pool is not None or len(frames) < 2):
            real = torch.ones_like(frames[:, :1]) if mask is None else mask.reshape(-1, 1)
            return self._normalise_real(frames, real.bool()).view_as(x)
        return super().forward(frames).view_as(x)

    def scale_and_shift(
        self, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The scale and shift that take y to norm(y + bias), under these statistics."""
        scale = self.weight * torch.rsqrt(variance + self.eps)
        return scale, torch.addcmul(self.bias, bias - mean, scale)

    def _normalise_real(self, frames: Tensor, real: Tensor) -> Tensor:
        # Sums, not a selection of rows: shapes stay static, and a GPU never waits for the count.
        pool = self.pool or (lambda sums: sums)
        wide = frames.to(torch.promote_types(frames.dtype, torch.float32))
        totals = pool(torch.cat([real.sum(0).to(wide.dtype), torch.where(real, wide, 0).sum(0)]))
        count = totals[0].detach()
        mean = totals[1:] / count.clamp(min=1)
        centred = torch.where(real, wide - mean, 0)
        variance = pool(centred.square().sum(0)) / count.clamp(min=1)
        self.track(mean, variance, count)
        scale = self.weight * torch.rsqrt(variance + self.eps)
        return torch.addcmul(self.bias, centred, scale).to(frames.dtype)

    @torch.no_grad()
    def track(self, mean: Tensor, variance: Tensor, count: Tensor) -> None:
        """Move the running statistics towards a batch's. Under two frames have no variance."""
        usable = count > 1
        self.num_batches_tracked += usable
        rate = 1 / self.num_batches_tracked.clamp(min=1) if self.momentum is None else self.momentum
        unbiased = variance * count / (count - 1).clamp(min=1)
        self.running_mean += usable * rate * (mean - self.running_mean)
        self.running_var += usable * rate * (unbiased - self.running_var)
