"""What a search remembers of an utterance, so that its frames can come a few at a time."""

from dataclasses import dataclass, field

from torch import Tensor

from synthformer.decoding.hypotheses import Hypothesis
from synthformer.decoding.token import Token


@dataclass(eq=False)
class Carry:
    tokens: list[Token] = field(default_factory=list)  # the best so far, from the first frame on
    settled: int = 0  # how many of them no later frame can replace
    frames: int = 0  # given in earlier calls

    # Greedy search of a transducer.
    time: int = 0  # the frame to read next, which TDT may put beyond those given
    prediction: Tensor | None = None

    # Beam search.
    hypotheses: list[Hypothesis] = field(default_factory=lambda: [Hypothesis()])
    predictions: dict[str, Tensor] = field(default_factory=dict)  # by text

    def advance(self, length: int) -> list[Token]:
        """Count `length` more frames as read. Returns the tokens, none lasting past the end."""
        self.frames += length
        return [t if t.stop <= self.frames else t._replace(stop=self.frames) for t in self.tokens]
