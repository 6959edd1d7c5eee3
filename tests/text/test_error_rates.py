import random

import pytest

from synthformer.text.error_rates import Errors, compare, guess_language, normalise, word_errors


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, start=1):
        above, row = row, [i]
        for j, y in enumerate(b, start=1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]


def test_errors_are_the_edit_distance_and_the_alignment_spells_both_texts():
    generator = random.Random(0)
    for _ in range(200):
        said, heard = (
            generator.choices(["cat", "hat", "dog"], k=generator.randrange(7)) for _ in "ab"
        )
        result = compare(" ".join(said), " ".join(heard))
        assert (result.words.total, result.words.length) == (edit_distance(said, heard), len(said))
        assert result.characters.total == edit_distance(" ".join(said), " ".join(heard))
        assert [word for word, _ in result.alignment if word] == said
        assert [word for _, word in result.alignment if word] == heard


def test_each_kind_of_error_is_counted_and_rates_are_pooled():
    errors = word_errors(["a b c d e f", "g h", ""], ["a x c e f", "g h", "y z"])
    assert errors == Errors(length=8, substitutions=1, deletions=1, insertions=2)
    assert errors.rate == 0.5


def test_english_spelling_and_style_are_not_errors():
    said, heard = "MISTER GRAY DIDN'T LIKE TWENTY COLOURS", "Mr. Gray didn’t like 20 colors!"
    assert compare(said, heard).words.total == 0


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("Ten byt, ten být.", "cs", "ten byt ten být"),
        ("Um acht Uhr!", "de", "um acht uhr"),
        ("L’été, c'est ça.", "fr", "l été c est ça"),
        ("Мой — не мои.", None, "мой не мои"),
    ],
)
def test_other_languages_keep_their_accents_and_escape_the_english_rules(text, language, expected):
    assert normalise(text, language) == expected


def test_the_letters_of_the_references_choose_the_rules():
    assert guess_language(["a café", *["the quick brown fox"] * 100]) == "en"
    assert guess_language(["Das gehört mir", "Wir gehen um acht"]) is None
    assert word_errors(["schön"], ["schon"]).total == 1
