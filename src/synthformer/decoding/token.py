"""What every search returns."""

from typing import NamedTuple


class Token(NamedTuple):
    id: int
    start: int  # in encoder frames, from the start of the utterance
    stop: int
    probability: float
