import math
import random
import unicodedata

import pytest
import torch
from tiny_language import tiny_language_model

from synthformer.decoding.text_scoring import log_probabilities, score
from synthformer.errors import DataError


def plain_log_probability(model, text):
    """One forward pass a byte, dropping half the context whenever it overflows."""
    context, seen, total = model.config.context, [ord("\n")], 0.0
    for byte in text.encode():
        if len(seen) > context:
            seen = seen[context // 2 :]
        total += model(torch.tensor([seen]))[0, -1].log_softmax(0)[byte].item()
        seen.append(byte)
    return total


@pytest.mark.parametrize(("mixer", "context"), [("dense", 8), ("attention", 5), ("random", 2)])
def test_a_batch_of_texts_scores_as_each_does_byte_by_byte(mixer, context, monkeypatch):
    monkeypatch.setattr("synthformer.decoding.text_scoring.BATCH_BYTES", 24)
    model, rng = tiny_language_model(mixer, context), random.Random(0)
    texts = ["".join(rng.choices("ab é語🙂\n", k=n)) for n in (9, 0, 30, 1, 4, 2, 3, 0)]
    expected = [plain_log_probability(model, text + "\n") for text in texts]
    assert log_probabilities(model, texts) == pytest.approx(expected, rel=1e-4)
    assert log_probabilities(model, texts * 3) == pytest.approx(expected * 3, rel=1e-4)
    assert log_probabilities(model, []) == []


def test_a_score_counts_bytes_and_words():
    model, text = tiny_language_model(), "один two\nthree"
    done = []
    nats, result = -plain_log_probability(model, text), score(model, text, done.append)
    assert (result.bytes, sum(done), result.words) == (18, 18, 3)
    assert result.bits_per_byte == pytest.approx(nats / 18 / math.log(2), rel=1e-4)
    assert result.byte_perplexity == pytest.approx(2**result.bits_per_byte)
    assert math.log(result.word_perplexity) == pytest.approx(nats / 3, rel=1e-4)


@pytest.mark.parametrize("text", ["語" * 500, " \n", "\0\ud800" * 200])
def test_a_model_that_knows_nothing_gives_any_text_eight_bits_a_byte(text):
    model = tiny_language_model()
    torch.nn.init.zeros_(model.tokens.weight)
    result = score(model, text)
    assert result.bits_per_byte == pytest.approx(8)
    assert result.word_perplexity is None


def test_accents_score_the_same_however_they_are_stored():
    model = tiny_language_model()
    assert score(model, unicodedata.normalize("NFD", "déjà vu")) == score(model, "déjà vu")


def test_an_empty_text_has_no_score():
    with pytest.raises(DataError, match="empty"):
        score(tiny_language_model(), "")
