"""The heads that score tokens from encoder frames. The blank is the last token."""

import torch
from torch import Tensor, nn

from synthformer.nn import Linear

LSTMState = tuple[Tensor, Tensor]  # hidden and cell, each (layers, batch, dim)


class CTCHead(nn.Module):
    def __init__(self, dim: int, vocabulary_size: int) -> None:
        super().__init__()
        self.blank = vocabulary_size
        self.output = Linear(dim, vocabulary_size + 1)

    def forward(self, frames: Tensor) -> Tensor:
        return self.output(frames)


class LSTM(nn.LSTM):
    """Takes a search's single steps cell by cell: oneDNN would repack the weights for each."""

    def forward(self, x: Tensor, state: LSTMState | None = None) -> tuple[Tensor, LSTMState]:  # type: ignore[override]
        if state is None or not x.is_cpu or x.shape[1] != 1:
            return super().forward(x, state)
        x, hiddens, cells = x[:, 0], [], []
        for weights, *before in zip(self.all_weights, *state, strict=True):
            x, cell = torch.lstm_cell(x, before, *weights)
            hiddens.append(x)
            cells.append(cell)
        return x[:, None], (torch.stack(hiddens), torch.stack(cells))


class TransducerHead(nn.Module):
    """RNN-T, or TDT when it is given durations, whose logits follow the blank's."""

    def __init__(
        self,
        dim: int,
        vocabulary_size: int,
        predictor_dim: int,
        predictor_layers: int,
        durations: tuple[int, ...] = (),
    ) -> None:
        super().__init__()
        self.blank = vocabulary_size
        self.durations = durations
        self.frame_projection = Linear(dim, predictor_dim)
        self.embedding = nn.Embedding(vocabulary_size + 1, predictor_dim, padding_idx=self.blank)
        self.lstm = LSTM(predictor_dim, predictor_dim, predictor_layers, batch_first=True)
        self.prediction_projection = Linear(predictor_dim, predictor_dim)
        self.output = Linear(predictor_dim, vocabulary_size + 1 + len(durations))

    def predict(self, tokens: Tensor, state: LSTMState | None = None) -> tuple[Tensor, LSTMState]:
        """(batch, tokens) ids to (batch, tokens, predictor_dim). A text starts with the blank."""
        hidden, next_state = self.lstm(self.embedding(tokens), state)
        return self.prediction_projection(hidden), next_state

    def join(self, projected_frames: Tensor, predictions: Tensor) -> Tensor:
        return self.output((projected_frames + predictions).relu_())
