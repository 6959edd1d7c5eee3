from pathlib import Path

import pytest

from synthformer import AudioError, Clip, DataError, Segment, Transcript, Word
from synthformer.evaluation.report import aligned_diff
from synthformer.evaluation.scoring import evaluate
from synthformer.text.data import Utterance
from synthformer.text.error_rates import compare


class Scripted:
    """Hears each clip as its file's name."""

    def transcribe_each(self, clips, **_):
        for clip in clips:
            words = tuple(Word(word, 0, 1, 1) for word in clip.path.name.split())
            yield Transcript((Segment(words),), 2.0) if words else AudioError("unreadable")


def rows(*triples):
    return [
        Utterance(Clip(Path(heard)), said, f"row {number}", {"language": language})
        for number, (said, heard, language) in enumerate(triples)
    ]


def test_each_row_is_scored_by_the_rules_of_its_language():
    result = evaluate(
        Scripted(),
        rows(("twenty colours", "20 colors", "en-GB"), ("um acht schön", "acht schon", " DE")),
    )
    assert {name: each.total for name, each in result.words_by_language.items()} == {
        "de": 2,
        "en": 0,
    }
    assert (result.words.rate, result.audio_seconds) == (2 / 5, 4)
    assert result.characters.rate == 4 / len("20 colors" + "um acht schön")


def test_the_worst_have_the_most_errors():
    data = rows(("a", "x", None), ("b", "b", None), ("a b c d", "x y c d", None))
    assert [each.utterance.place for each in evaluate(Scripted(), data).worst(9)] == [
        "row 2",
        "row 0",
    ]


def test_unreadable_audio_is_an_error_unless_it_is_asked_for():
    data, problems = rows(("a", "a", None), ("b", "", None)), []
    with pytest.raises(DataError, match="row 1: unreadable"):
        evaluate(Scripted(), data)
    assert evaluate(Scripted(), data, on_bad_row=problems.append).words.length == 1
    assert problems == ["row 1: unreadable"]


def test_the_diff_lines_up_words_and_marks_each_error():
    alignment = compare("the cat sat on the mat today", "so the kitten sat on the mat").alignment
    assert list(aligned_diff(alignment)) == [
        "REF ** the cat    sat on the mat today",
        "HYP so the kitten sat on the mat *****",
        "    I      S                     D",
    ]


def test_the_diff_of_a_long_recording_shows_only_where_it_is_wrong():
    said = "word " * 1000
    lines = list(aligned_diff(compare(said + "cat " + said, said + "hat " + said).alignment))
    assert len(lines) == 3
    assert lines[0].index("cat") == lines[1].index("hat") == lines[2].index("S")
