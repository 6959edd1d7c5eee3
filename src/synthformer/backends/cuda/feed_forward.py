"""The feed-forward branch, with its norm and its addition fused."""

from torch import Tensor, nn
from torch.nn import functional as F

from synthformer.backends.cuda.residual import Residual
from synthformer.nn import FeedForward


class FusedFeedForward(nn.Module):
    def __init__(self, branch: FeedForward) -> None:
        super().__init__()
        self.residual = Residual(branch.norm, branch.project, branch.step)
        self.expand = branch.expand

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x, lambda normed: F.silu(self.expand(normed), inplace=True))
