import pytest
import torch
from tiny_language import tiny_language_model
from tiny_models import tiny_tokenizer

from synthformer.decoding.hypotheses import Hypothesis
from synthformer.decoding.rescoring import Rescorer
from synthformer.decoding.token import Token


@pytest.fixture(scope="module")
def best():
    """Rescores with a model that ignores context, likes "a", and finds all other bytes alike."""
    model, tokenizer = tiny_language_model().requires_grad_(False), tiny_tokenizer()
    model.norm.weight.zero_()
    model.norm.bias.copy_(torch.eye(16)[0])
    model.tokens.weight.zero_()[ord("a"), 0] = 5

    def best(scores):
        hypotheses = [
            Hypothesis(score, tokens=tuple(Token(i, 0, 1, 1.0) for i in tokenizer.encode(text)))
            for text, score in scores.items()
        ]
        return list(scores)[hypotheses.index(Rescorer(model, tokenizer).best(hypotheses))]

    return best


def test_the_language_model_decides_close_calls_only(best):
    assert best({"the cot": -1.0, "the cat": -1.2}) == "the cat"
    assert best({"the cot": -1.0, "the cat": -6.0}) == "the cot"


def test_length_is_neither_punished_nor_rewarded(best):
    assert best({"one two three": -1.0, "one": -1.1, "": -1.2}) == "one two three"
    assert best({"one": -1.0, "one two three": -1.1}) == "one"


def test_the_language_model_neither_fills_nor_empties_an_utterance(best):
    assert best({"": -1.0, "aaa": -1.1, "zzz": -1.2}) == ""
    assert best({"zzzzzz": -1.0, "": -1.1, "a" * 12: -60.0}) == "zzzzzz"
