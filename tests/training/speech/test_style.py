import random
import re

import pytest
from tiny_models import tiny_tokenizer

from synthformer.text.vocabulary import train_tokenizer
from synthformer.training.speech.style import Spelling, is_plain, restyle


@pytest.mark.parametrize(
    ("text", "heard", "expected"),
    [
        ("HELLO ANNA HOW ARE YOU", "Hello, Anna. How are you?", "Hello, Anna. How are you?"),
        ("seven", "7.", "Seven."),
        ("seven", "", "Seven."),
        ("we met zork then left", "We met Sauk, then left.", "We met zork, then left."),
        ("yes it is", "Yes, it is so.", "Yes, it is."),
        ("i don't know", "Well, I don't know!", "I don't know!"),
        ("call McKay now", "Call Mackay, NOW.", "Call McKay, now."),
        ("YES; NO.", "Yes, no?", "Yes; no."),
        ("it costs 3.5 euros", "It costs 3.5 euros.", "It costs 3.5 euros."),
        ("я дома", "Я дома.", "Я дома."),
    ],
)
def test_restyling_borrows_only_what_the_transcript_lacks(text, heard, expected):
    assert is_plain(text)
    assert restyle(text, heard) == expected


def test_restyling_never_changes_a_word():
    rng, words = random.Random(0), ["a", "it's", "straße", "b", "3.5", "x-ray", "ß"]
    for _ in range(500):
        text = " ".join(rng.choices(words, k=rng.randint(1, 8)))
        heard = [word.title() + rng.choice(["", ",", "?", '."']) for word in rng.sample(words, 4)]
        restyled = re.sub(r"[.,?]+( |$)", r"\1", restyle(text, " ".join(heard)))
        assert restyled.casefold() == text.casefold()


def test_a_written_sentence_is_not_plain():
    assert not is_plain('She said "No."')


def test_text_takes_the_case_and_marks_of_the_vocabulary_and_keeps_what_is_spoken():
    assert Spelling(tiny_tokenizer()).fit("“Well-KNOWN”, 5% (sic)!") == "well known 5% sic"
    punctuating = Spelling(train_tokenizer(["It's Tim."], 50))
    assert punctuating.fit("It’s Tim.") == "It's Tim."
    assert punctuating.punctuates
    assert not Spelling(tiny_tokenizer()).punctuates
