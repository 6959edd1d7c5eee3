"""The random Synthesizers (Tay et al., 2020): logits that ignore the input."""

from torch import Tensor, nn

from synthformer.nn.mixers.scorer import Features, Scorer, leading, random_weight


class RandomScorer(Scorer):
    """S = R, a matrix a head, which is learned or else stays as it was drawn."""

    def __init__(self, heads: int, max_length: int, learned: bool = True) -> None:
        super().__init__()
        self.max_length = max_length
        # A learned matrix starts small, since its noise would have to be unlearned.
        matrix = random_weight(heads, max_length, max_length, std=0.02 if learned else 1.0)
        self.matrix = matrix if learned else nn.Buffer(matrix.data)

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        return leading(leading(self.matrix, 1, time, skip=past), 2, past + time)


class FactorizedRandomScorer(Scorer):
    """S = R₁ R₂ᵀ, with factors of shape (max_length, rank)."""

    def __init__(self, heads: int, max_length: int, rank: int) -> None:
        super().__init__()
        self.max_length = max_length
        self.rows = random_weight(heads, max_length, rank, std=rank**-0.5)
        self.columns = random_weight(heads, max_length, rank, std=rank**-0.5)

    def logits(self, features: Features, time: int, past: int) -> Tensor:
        return leading(self.rows, 1, time, skip=past) @ leading(self.columns, 1, past + time).mT
