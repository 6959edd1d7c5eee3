"""A transducer's LSTM in int8, a step to a kernel."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from synthformer.backends.cpu.compiling import inlined, kernel
from synthformer.backends.cpu.linear import Int8Linear
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.product import Weights, add_product, multiply
from synthformer.backends.cpu.rows import quantised_rows
from synthformer.backends.cpu.scalars import gate
from synthformer.backends.cpu.sharing import Desk, this_thread
from synthformer.models.heads import LSTMState


class Int8LSTM(nn.Module):
    """Holds the weights. An input and a hidden state differ too much to share a product's scale."""

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.from_input, self.from_hidden = (
            nn.ModuleList(Int8Linear(parts[side], parts[2 + side]) for parts in lstm.all_weights)
            for side in (0, 1)
        )


class FusedLSTM(nn.Module):
    def __init__(self, lstm: Int8LSTM) -> None:
        super().__init__()
        sides = (cast(Sequence[Int8Linear], side) for side in (lstm.from_input, lstm.from_hidden))
        self.layers = [
            (first.weights, second.weights) for first, second in zip(*sides, strict=True)
        ]

    def forward(self, x: Tensor, state: LSTMState | None = None) -> tuple[Tensor, LSTMState]:
        if state is None:
            state = (x.new_zeros(len(self.layers), len(x), x.shape[2]),) * 2
        hidden, cell = (part.numpy().copy() for part in state)
        steps = x.detach().numpy().swapaxes(0, 1).copy()
        for step in steps:
            for layer, weights in enumerate(self.layers):
                _step(step, hidden[layer], cell[layer], *weights, this_thread.desk)
        return torch.from_numpy(steps.swapaxes(0, 1)), (
            torch.from_numpy(hidden),
            torch.from_numpy(cell),
        )


@kernel
def _step(
    x: Floats, hidden: Floats, cell: Floats, from_input: Weights, from_hidden: Weights, desk: Desk
) -> None:
    """Update `hidden` and `cell`, and overwrite `x` with the layer's output."""
    count, dim = x.shape
    gates = multiply(quantised_rows(x), from_input, desk)[:count]
    add_product(gates, multiply(quantised_rows(hidden), from_hidden, desk), np.float32(1))
    for row in range(count):
        write, keep = gates[row, :dim], gates[row, dim : 2 * dim]
        content, show = gates[row, 2 * dim : 3 * dim], gates[row, 3 * dim :]
        for i in range(dim):
            cell[row, i] = gate(cell[row, i], keep[i]) + gate(_tanh(content[i]), write[i])
            x[row, i] = hidden[row, i] = gate(_tanh(cell[row, i]), show[i])


@inlined
def _tanh(x: np.float32) -> np.float32:
    return gate(np.float32(2), x + x) - np.float32(1)
