from dataclasses import replace

import pytest

from synthformer import lm
from synthformer.errors import DataError, OptionError

SMALL = lm.LanguageConfig(dim=32, layers=1, heads=2, context=16)


def train(text, output, steps, config=SMALL, **options):
    optimization = replace(lm.OPTIMIZATION, steps=steps, validations=2)
    return lm.train(text, output, config, batch_size=8, optimization=optimization, **options)


def test_a_text_in_several_scripts_is_learnt_and_recited(tmp_path):
    line = "Grüße, мир! 你好 🙂\n"
    train(line * 50, tmp_path, 200)
    model = lm.load(tmp_path)
    assert "".join(lm.generate(model, line[:3], length=30, temperature=0)) == (line * 3)[3:33]
    right, wrong = lm.log_probabilities(model, [line.strip(), "мир! Grüße, 你好 🙂"])
    assert right > wrong + 5


def test_shakespeare_is_predicted_better_than_by_pairs_of_letters(tmp_path, data):
    text = (data / "text" / "shakespeare.txt").read_text(encoding="utf-8")
    optimization = replace(lm.OPTIMIZATION, steps=400, validations=1)
    config = replace(SMALL, dim=48)
    lm.train(text[:1_000_000], tmp_path, config, batch_size=32, optimization=optimization)
    # A table of letter pairs gives about 3.55 bits.
    assert lm.score(lm.load(tmp_path), text[-20_000:]).bits_per_byte < 3.4


def test_the_reported_score_is_that_of_the_saved_model(tmp_path):
    summary = train("abc " * 100, tmp_path, 10, valid="abc cab")
    saved = lm.score(lm.load(tmp_path), "abc cab")
    assert summary.scores == {"bits_per_byte": pytest.approx(saved.bits_per_byte)}


def test_held_out_text_is_not_trained_on(tmp_path):
    # Only the ends of the sixteen sections hold a "z".
    summary = train(("a" * 97 + "zzz") * 16, tmp_path, 60)
    assert summary.scores["bits_per_byte"] > 6


def test_one_letter_is_enough_and_ends_long_before_the_budget(tmp_path):
    summary = lm.train("a", tmp_path, SMALL, batch_size=1)
    assert summary.steps == 200
    assert next(lm.generate(lm.load(tmp_path), temperature=0)) == "a"


def test_another_text_does_not_resume_a_run(tmp_path):
    train("one text", tmp_path, 1)
    with pytest.raises(OptionError, match="text was"):
        train("two text", tmp_path, 1)


def test_an_empty_text_is_refused(tmp_path):
    with pytest.raises(DataError, match="empty"):
        train(" \n", tmp_path, 1)
