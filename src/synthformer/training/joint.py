"""A transducer's joint network, run a block of cells at a time in both directions.

A lattice needs only two token scores a cell. So each block's logits are reduced and dropped, and
the backward pass computes them again: memory holds one block, whatever the batch.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from synthformer.models.heads import TransducerHead
from synthformer.nn.linear import linear

# A block stays in the CPU's cache, and is large enough on a GPU to hide its kernel launches.
CPU_BLOCK_LOGITS = 2**20
GPU_BLOCK_LOGITS = 2**26
FEWEST_BLOCK_CELLS = 512  # fewer would spend their time reading the weights


def joint_scores(
    head: TransducerHead, frames: Tensor, predictions: Tensor, rows: Tensor, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Score the cells whose frames and predictions are the (2, cells) `rows`.

    Returns log probabilities: (cells, 2) of the blank and the cell's label, (cells, durations).
    """
    picks = torch.stack([torch.full_like(labels, head.blank), labels], 1)
    weight, bias = head.output.weight, head.output.bias
    with torch.autocast(frames.device.type, enabled=False):
        tokens, durations = _Joint.apply(
            frames, predictions.to(frames.dtype), weight, bias, rows, picks, head.blank + 1
        )
    return tokens, durations.log_softmax(1)


class _Joint(torch.autograd.Function):
    """Products run in the frames' precision; softmax and all sums in the weight's."""

    @staticmethod
    def forward(
        ctx: Any,
        frames: Tensor,
        predictions: Tensor,
        weight: Tensor,
        bias: Tensor,
        rows: Tensor,
        picks: Tensor,
        token_count: int,
    ) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(frames, predictions, weight, bias, rows, picks)
        ctx.token_count = token_count
        scores = weight.new_empty(picks.shape)
        durations = weight.new_empty(len(picks), len(weight) - token_count)
        for block, _, logits in _blocks(frames, predictions, weight, bias, rows):
            log_probs = logits[:, :token_count].log_softmax(1, dtype=weight.dtype)
            scores[block] = log_probs.gather(1, picks[block])
            durations[block] = logits[:, token_count:]
        return scores, durations

    @staticmethod
    def backward(ctx: Any, score_grads: Tensor, duration_grads: Tensor) -> Any:
        frames, predictions, weight, bias, rows, picks = ctx.saved_tensors
        frame_grads, prediction_grads, weight_grads, bias_grads = (
            weight.new_zeros(tensor.shape) for tensor in (frames, predictions, weight, bias)
        )
        # Most cells lie far from every likely path. Denormal gradients there would be slow.
        score_grads, duration_grads = map(_without_negligible, (score_grads, duration_grads))
        live = (score_grads.any(1) | duration_grads.any(1)).nonzero()[:, 0]
        rows, picks = rows[:, live], picks[live]
        score_grads, duration_grads = score_grads[live], duration_grads[live]
        rounded_weight = weight.to(frames.dtype)
        for block, hidden, logits in _blocks(frames, predictions, weight, bias, rows):
            grads = logits[:, : ctx.token_count].softmax(1, dtype=weight.dtype)
            grads.mul_(-score_grads[block].sum(1, keepdim=True))
            grads.scatter_add_(1, picks[block], score_grads[block])
            logit_grads = logits
            logit_grads[:, : ctx.token_count] = grads
            logit_grads[:, ctx.token_count :] = duration_grads[block]
            weight_grads += logit_grads.T @ hidden
            bias_grads += logit_grads.sum(0, dtype=weight.dtype)
            hidden_grads = (
                linear(logit_grads, rounded_weight.T).mul_(hidden.sign()).to(weight.dtype)
            )
            frame_grads.index_add_(0, rows[0, block], hidden_grads)
            prediction_grads.index_add_(0, rows[1, block], hidden_grads)
        return frame_grads, prediction_grads, weight_grads, bias_grads, None, None, None


def _without_negligible(grads: Tensor) -> Tensor:
    """Zero what is too small to change a sum with the largest gradient."""
    if not grads.numel():
        return grads
    return grads.masked_fill(grads.abs() < grads.abs().max() * torch.finfo(grads.dtype).eps / 16, 0)


def _blocks(
    frames: Tensor, predictions: Tensor, weight: Tensor, bias: Tensor, rows: Tensor
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Each block's cells, hidden values and logits, as `TransducerHead.join` defines them."""
    budget = CPU_BLOCK_LOGITS if frames.is_cpu else GPU_BLOCK_LOGITS
    size = max(budget // max(weight.shape), FEWEST_BLOCK_CELLS)
    weight, bias = weight.to(frames.dtype), bias.to(frames.dtype)
    for start in range(0, rows.shape[1], size):
        block = slice(start, start + size)
        hidden = frames.index_select(0, rows[0, block])
        hidden.add_(predictions.index_select(0, rows[1, block])).relu_()
        yield block, hidden, linear(hidden, weight, bias)
