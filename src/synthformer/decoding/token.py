"""What every search returns."""

from typing import NamedTuple


class Token(NamedTuple):
    id: int
    start: int  # in encoder frames, from the start of the utterance
    stop: int
    probability: float


def repeated(token: Token, probability: float) -> Token:
    """A CTC token that lasts one more frame. It is as sure as its surest frame."""
    return Token(token.id, token.start, token.stop + 1, max(token.probability, probability))
