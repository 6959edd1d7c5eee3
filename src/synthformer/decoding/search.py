"""One caller's choice of search, ready to run on any pack of utterances."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from synthformer.decoding.greedy import decode_greedy
from synthformer.decoding.token import Token
from synthformer.models.heads import CTCHead, TransducerHead


@dataclass(frozen=True)
class Search:
    """Utterances whose searches are equal are decoded in one batch."""

    def run(
        self, head: CTCHead | TransducerHead, frames: Tensor, lengths: Sequence[int]
    ) -> list[list[Token]]:
        return decode_greedy(head, frames, lengths)
