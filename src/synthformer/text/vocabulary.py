"""Learn word pieces from transcripts."""

from collections.abc import Iterable

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from synthformer.text.tokenizer import WORD_START, Tokenizer


def train_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    """Byte-pair encoding of at most `size` pieces, or of every character if they are more.

    A small corpus gets fewer: merging stops at pairs that are too rare to be learned from.
    """
    tokenizer = tokenizers.Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(WORD_START)]
    )
    tokenizer.decoder = decoders.Metaspace(WORD_START)
    trainer = trainers.BpeTrainer(
        vocab_size=size, min_frequency=5, special_tokens=["<unk>"], show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return Tokenizer(tokenizer.to_str())
