"""Remove the words that a transducer makes up when it stops listening."""

from collections.abc import Sequence

from synthformer.transcript import Word

# Nobody says this many words in so short a time. True repetition, at a speaking pace, stays.
_CROWD, _CROWD_SECONDS = 6, 0.3
_SHORTEST_WORD_SECONDS = 0.1


def without_loops(words: Sequence[Word]) -> list[Word]:
    crowded = set()
    for first in range(len(words) - _CROWD + 1):
        if words[first + _CROWD - 1].start - words[first].start < _CROWD_SECONDS:
            crowded.update(range(first + 1, first + _CROWD))
    return [
        word
        for index, word in enumerate(words)
        if index not in crowded or word.start - words[index - 1].start > _SHORTEST_WORD_SECONDS
    ]
