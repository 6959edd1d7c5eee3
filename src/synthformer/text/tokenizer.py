"""Word pieces: text to ids, and ids back to words."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import tokenizers

WORD_START = "▁"
_CONTROL_PIECE = re.compile(r"<(unk|pad|blank|\|.*\|)>")


class Tokenizer:
    """A SentencePiece-style vocabulary, whose pieces mark the start of a word."""

    def __init__(self, serialised: str) -> None:
        """`serialised` is the content of a `tokenizer.json`."""
        self.serialised = serialised
        self._tokenizer = tokenizers.Tokenizer.from_buffer(serialised.encode())

    @cached_property
    def pieces(self) -> list[str]:
        """Each id's text. Control tokens, such as `<unk>`, have none."""
        pieces = map(self._tokenizer.id_to_token, range(self._tokenizer.get_vocab_size()))
        return ["" if not piece or _CONTROL_PIECE.fullmatch(piece) else piece for piece in pieces]

    @cached_property
    def _encoder(self) -> tokenizers.Tokenizer:
        # Parakeet lists its digits as added tokens, which would move the spaces around numbers.
        settings = json.loads(self.serialised)
        settings["added_tokens"] = [token for token in settings["added_tokens"] if token["special"]]
        return tokenizers.Tokenizer.from_str(json.dumps(settings))

    def encode(self, text: str) -> list[int]:
        return self._encoder.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(word for word, _ in self.words(ids))

    def words(self, ids: Sequence[int]) -> Iterator[tuple[str, range]]:
        """Each word, with the positions in `ids` that spell it."""
        pieces = [self.pieces[token] for token in ids]
        starts = [i for i, piece in enumerate(pieces) if i == 0 or piece.startswith(WORD_START)]
        for start, stop in zip(starts, [*starts[1:], len(pieces)], strict=False):
            if word := "".join(pieces[start:stop]).replace(WORD_START, ""):
                yield word, range(start, stop)
