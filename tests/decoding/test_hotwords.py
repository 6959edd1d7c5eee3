import math

import pytest
import torch
from tiny_heads import scripted

from synthformer.decoding.hotwords import HotWords
from synthformer.decoding.search import Search

PIECES = [
    *("▁Sid", "▁Syd", "▁S", "yd", "ney", "s", "'", ",", "-", "▁", "▁the", "▁Opera", "▁opal"),
    *("▁Jos", "▁Jaz", "e", "▁Пётр", "▁Петр", "▁Ветр", "▁Γιώργο", "▁γύρω", "▁Strasse", "4", "▁for"),
]
SILENCE = {"": 0}
SIDNEY = [{"▁Sid": 0, "▁Syd": -4}, {"ney": 0}]


@pytest.fixture(params=["ctc", "tdt"])
def hear(request):
    def hear(script, phrases, width=1, pieces=PIECES):
        head, frames = scripted(request.param, pieces, script)
        search = Search(hotwords=HotWords(phrases, pieces), width=width)
        (hear.tokens,) = search.run(head, frames, [len(frames)])
        return "".join(pieces[token.id] for token in hear.tokens).replace("▁", " ").strip()

    return hear


@pytest.mark.parametrize(
    "phrase", ["Sydney", "sydney", "SYDNEY", " Sydney! ", "Ｓｙｄｎｅｙ", "Sýdney"]
)
def test_a_hot_word_replaces_a_close_call_however_it_is_typed(hear, phrase):
    assert hear(SIDNEY, [phrase]) == "Sydney"


def test_confidence_stays_the_probability_that_the_model_gave(hear):
    hear(SIDNEY, ["Sydney"])
    assert hear.tokens[0].probability == pytest.approx(1 / (1 + math.exp(4)), rel=1e-4)


def test_any_split_into_pieces_counts(hear):
    script = [{"▁Sid": 0, "▁S": -2}, {"": 0, "yd": -2}, {"ney": 0}]
    assert hear(script, ["Sydney"]) == "Sydney"
    assert hear([{"▁for": 0, "▁": -1}, {"e": 0, "4": -1}, {"s": 0}], ["4s"]) == "4s"


def test_clear_speech_is_left_alone(hear):
    assert hear([{"▁Sid": 0, "▁Syd": -12}, {"ney": 0}], ["Sydney"]) == "Sidney"


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (["▁the"], "Sydney the"),
        (["", "", ","], "Sydney,"),
        (["'", "s"], "Sydney's"),
        (["s"], "Sidneys"),
    ],
)
def test_only_a_whole_word_counts(hear, after, expected):
    assert hear(SIDNEY + [{piece: 0} for piece in after], ["Sydney"]) == expected


@pytest.mark.parametrize("between", [[], [{",": 0}], [SILENCE] * 20])
def test_a_phrase_counts_only_once_it_is_complete(hear, between):
    phrases = ["Sydney Opera", "the Sidney opal"]
    assert hear([*SIDNEY, *between, {"▁Opera": 0}], phrases).startswith("Sydney")
    assert hear([*SIDNEY, *between, {"▁opal": 0}], phrases).startswith("Sidney")
    assert hear(SIDNEY + between, phrases).startswith("Sidney")


def test_a_phrase_may_begin_inside_one_that_fails(hear):
    script = [{"▁the": 0}, *SIDNEY]
    assert hear(script, ["the Sydney Opera", "Sydney"]) == "the Sydney"


def test_a_phrase_may_follow_an_opening_quote(hear):
    assert hear([{"'": 0}, {"s": 0, "yd": -1}, {"ney": 0}], ["ydney"]) == "'ydney"


@pytest.mark.parametrize(
    ("phrase", "script", "expected"),
    [
        ("José", [{"▁Jaz": 0, "▁Jos": -3}, {"e": 0}], "Jose"),
        ("ПЁТР", [{"▁Ветр": 0, "▁Петр": -2, "▁Пётр": -3}], "Пётр"),
        ("ΓΙΏΡΓΟΣ", [{"▁γύρω": 0, "▁Γιώργο": -3}], "Γιώργο"),
        ("Straße", [{"▁the": 0, "▁Strasse": -3}], "Strasse"),
    ],
)
def test_phrases_are_spelled_with_the_letters_that_the_model_has(hear, phrase, script, expected):
    assert hear(script, [phrase]) == expected


def test_a_phrase_that_the_model_cannot_write_is_named(hear, caplog):
    assert hear(SIDNEY, ["東京", "", "Sydney"]) == "Sydney"
    assert "1 of the hot words, such as '東京'" in caplog.text
    assert hear(SIDNEY, ["東京"]) == "Sidney"


@pytest.mark.parametrize("width", [1, 4])
def test_a_hot_word_never_begins_where_the_model_heard_nothing(hear, width):
    assert hear([SILENCE, {"": 0, "▁Opera": -0.5}, SILENCE], ["Opera"], width) == ""
    assert hear([{"": 0, "▁": -0.5}, {"": 0, "4": -0.5}], ["4"], width) == ""
    assert hear([{"▁the": 0}, {"": 0, "▁Opera": -0.5}], ["Opera"], width) == "the"
    assert hear([{"▁the": 0}, {"": 0, "▁Opera": -0.5}], ["the Opera"], width) == "the"


def test_a_long_list_asks_for_more_evidence_but_still_works(hear):
    crowd = ["Sydney", *(f"the {'e' * (n // 70)} {'s' * (n % 70)}e" for n in range(5000))]
    assert hear([{"▁Sid": 0, "▁Syd": -3}, {"ney": 0}], crowd) == "Sydney"
    assert hear([{"▁Sid": 0, "▁Syd": -6}, {"ney": 0}], crowd) == "Sidney"
    assert hear([{"▁Sid": 0, "▁Syd": -6}, {"ney": 0}], crowd[:50]) == "Sydney"


@pytest.mark.parametrize("kind", ["ctc", "tdt"])
def test_a_hot_word_may_be_outside_the_alphabet(kind):
    head, frames = scripted(kind, PIECES, [{"▁Петр": 0, "": -5}, {"▁Ветр": 0, "▁the": -5}])
    barred = torch.tensor([not piece.strip("▁").isascii() for piece in [*PIECES, ""]])
    (tokens,) = Search(barred, HotWords(["Петр"], PIECES)).run(head, frames, [2])
    assert [PIECES[token.id] for token in tokens] == ["▁Петр", "▁the"]
