"""One caller's choice of search, ready to run on any pack of utterances."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from synthformer.decoding.beam import decode_beam
from synthformer.decoding.carry import Carry
from synthformer.decoding.greedy import decode_greedy
from synthformer.decoding.hotwords import HotWords
from synthformer.decoding.hypotheses import Beam
from synthformer.decoding.rescoring import Rescorer
from synthformer.decoding.token import Token
from synthformer.models.heads import CTCHead, TransducerHead


@dataclass(frozen=True, eq=False)
class Search:
    """Greedy, unless told otherwise. Utterances that share one are decoded in one batch."""

    barred: Tensor | None = None  # a flag for each token and the blank
    hotwords: HotWords | None = None
    width: int = 1
    rescorer: Rescorer | None = None

    def run(
        self,
        head: CTCHead | TransducerHead,
        frames: Tensor,
        lengths: Sequence[int],
        carries: Sequence[Carry] | None = None,
    ) -> list[list[Token]]:
        """Each utterance's tokens, from (frames, dim) packed end to end.

        With `carries`, the frames continue those of earlier calls, and so do the tokens.
        """
        if self.width == 1 and self.hotwords is None:
            return decode_greedy(head, frames, lengths, carries, self.barred)
        beam = Beam(self.width, head.blank, self.barred, self.hotwords)
        return decode_beam(head, frames, lengths, carries, beam, self.rescorer)
