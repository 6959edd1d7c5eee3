"""What every branch begins and ends with: its norm, and its addition.

One pass over x gives its norm, and x plus the last product's bias. That product then accumulates
onto the sum, so the addition needs no pass of its own.
"""

# Triton reads annotations as its own types, so kernels carry only `tl.constexpr`.
# mypy: allow-untyped-defs

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from synthformer.nn.kernels.tiles import block_indices, load_row, load_tile, store_tile

TILE = 2048  # elements


class Residual(nn.Module):
    """x + step · last(middle(norm(x))), where `middle` sees (frames, dim)."""

    def __init__(self, norm: nn.LayerNorm, last: nn.Linear, step: float = 1.0) -> None:
        super().__init__()
        self.norm = norm
        self.last = last
        self.step = step

    def forward(self, x: Tensor, middle: Callable[[Tensor], Tensor]) -> Tensor:
        rows = x.flatten(0, 1).contiguous()
        normed, total = torch.empty_like(rows), torch.empty_like(rows)
        frames, width = rows.shape
        padded_width = triton.next_power_of_2(width)
        tile_frames = max(TILE // padded_width, 1)
        with torch.cuda.device_of(x):  # Triton launches on the current card, `middle` included.
            _norm_and_residual[(triton.cdiv(frames, tile_frames),)](
                rows, self.norm.weight, self.norm.bias, self.last.bias, normed, total, frames,
                EPSILON=self.norm.eps, STEP=self.step,
                WIDTH=width, PADDED_WIDTH=padded_width, FRAMES=tile_frames,
            )  # fmt: skip
            return total.addmm_(middle(normed), self.last.weight.T, alpha=self.step).view_as(x)


@triton.jit(do_not_specialize=["frames"])
def _norm_and_residual(
    x, gain, shift, last_bias, normed, total, frames, EPSILON: tl.constexpr, STEP: tl.constexpr,
    WIDTH: tl.constexpr, PADDED_WIDTH: tl.constexpr, FRAMES: tl.constexpr,
):  # fmt: skip
    rows, columns = block_indices(0, FRAMES), tl.arange(0, PADDED_WIDTH)
    inside = rows < frames
    tile = load_tile(x, WIDTH, rows, inside, columns, WIDTH).to(tl.float32)
    biased = tile + STEP * load_row(last_bias, 0, columns, WIDTH)
    store_tile(total, WIDTH, rows, inside, columns, WIDTH, biased)
    centred = tl.where((columns < WIDTH)[None, :], tile - tl.sum(tile, 1)[:, None] / WIDTH, 0.0)
    unit = centred * tl.rsqrt(tl.sum(centred * centred, 1) / WIDTH + EPSILON)[:, None]
    scaled = unit * load_row(gain, 0, columns, WIDTH) + load_row(shift, 0, columns, WIDTH)
    store_tile(normed, WIDTH, rows, inside, columns, WIDTH, scaled)
