import pytest

from synthformer.decoding.alphabets import LANGUAGES, foreign_pieces, language_code
from synthformer.errors import OptionError
from synthformer.text.data import read_data

PIECES = ["", "▁the", "▁Über", "č", "▁Да", "ї", "Ά", "7", "▁¿", "'"]


@pytest.mark.parametrize("typed", ["en", "EN", "en-US", "en_GB.UTF-8", " English "])
def test_a_language_is_known_however_it_is_typed(typed):
    assert language_code(typed) == "en"


@pytest.mark.parametrize("typed", ["xx", "zh-CN", "e", "-", 7])
def test_an_unknown_language_gets_the_list(typed):
    with pytest.raises(OptionError, match=r"is not one of bg, cs, .* uk: leave it out"):
        language_code(typed)


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("en", ["▁the"]),
        ("de", ["▁the", "▁Über"]),
        ("cs", ["▁the", "č"]),
        ("ru", ["▁Да"]),
        ("uk", ["▁Да", "ї"]),
        ("el", ["Ά"]),
    ],
)
def test_only_pieces_with_foreign_letters_are_barred(code, kept):
    foreign = foreign_pieces(PIECES, code)
    allowed = [piece for token, piece in enumerate(PIECES) if token not in foreign]
    assert allowed == ["", *kept, "7", "▁¿", "'"]


def test_a_model_without_the_script_is_refused():
    with pytest.raises(OptionError, match="none of the letters of Russian"):
        foreign_pieces(["▁the", "'"], "ru")


def test_real_sentences_keep_to_their_alphabets(data):
    for utterance in read_data(data / "multilingual" / "all.jsonl"):
        letters = {letter for letter in utterance.text.lower() if letter.islower()}
        assert letters - {"ː"} <= set(LANGUAGES[utterance.language][1]), utterance.text
