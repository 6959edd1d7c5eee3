"""One caller's choice of search, ready to run on any pack of utterances."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from synthformer.decoding.greedy import decode_greedy
from synthformer.decoding.token import Token
from synthformer.models.heads import CTCHead, TransducerHead


@dataclass(frozen=True, eq=False)
class Search:
    """Utterances that share one instance are decoded in one batch."""

    barred: Tensor | None = None  # a flag for each token and the blank

    def run(
        self, head: CTCHead | TransducerHead, frames: Tensor, lengths: Sequence[int]
    ) -> list[list[Token]]:
        return decode_greedy(head, frames, lengths, self.barred)
