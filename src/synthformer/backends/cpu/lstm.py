"""The int8 stand-in for a transducer's LSTM."""

import torch
from torch import Tensor, nn

from synthformer.backends.cpu.linear import Int8Linear
from synthformer.models.heads import LSTMState


class Int8LSTM(nn.Module):
    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        # Two products a layer: an input and a hidden state differ too much to share a scale.
        self.from_input, self.from_hidden = (
            nn.ModuleList(
                Int8Linear(weights[side], weights[2 + side]) for weights in lstm.all_weights
            )
            for side in (0, 1)
        )

    def forward(self, x: Tensor, state: LSTMState | None = None) -> tuple[Tensor, LSTMState]:
        if state is None:
            state = (x.new_zeros(len(self.from_input), len(x), x.shape[2]),) * 2
        hidden, cell = list(state[0].unbind()), list(state[1].unbind())
        outputs = []
        for below in x.unbind(1):
            for layer, from_input in enumerate(self.from_input):
                gates = from_input(below) + self.from_hidden[layer](hidden[layer])
                write, keep, _, show = gates.sigmoid().chunk(4, 1)
                cell[layer] = keep * cell[layer] + write * gates.chunk(4, 1)[2].tanh()
                hidden[layer] = below = show * cell[layer].tanh()
            outputs.append(below)
        return torch.stack(outputs, 1), (torch.stack(hidden), torch.stack(cell))
