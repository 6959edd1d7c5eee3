"""The Conformer's feed-forward branch."""

from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.nn.checks import check_frames, check_positive
from synthformer.nn.dropout import Dropout
from synthformer.nn.linear import Linear


class FeedForward(nn.Module):
    """x + step · W₂ Swish(W₁ LayerNorm(x)). A Conformer block takes two half steps."""

    def __init__(
        self, dim: int, hidden_dim: int | None = None, dropout: float = 0.1, step: float = 1.0
    ) -> None:
        super().__init__()
        check_positive(dim=dim, hidden_dim=hidden_dim)
        self.dim = dim
        self.step = step
        self.norm = nn.LayerNorm(dim)
        self.expand = Linear(dim, hidden_dim or 4 * dim)
        self.project = Linear(hidden_dim or 4 * dim, dim)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        check_frames("x", x, self.dim)
        hidden = self.dropout(F.silu(self.expand(self.norm(x))))
        return x.add(self.dropout(self.project(hidden)), alpha=self.step)
