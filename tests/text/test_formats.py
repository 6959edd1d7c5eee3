import io
import json
import random
from itertools import pairwise

import av
import pysubs2
import pytest

from synthformer import Segment, Transcript, Word
from synthformer.text.cues import make_cues
from synthformer.text.formats import render


def spoken(text, start=0.0, speaker=None, pace=0.3):
    words = [
        Word(word, start + i * pace, start + (i + 1) * pace, 0.9)
        for i, word in enumerate(text.split())
    ]
    return Segment(tuple(words), speaker)


def transcript_of(*segments):
    ordered = sorted(segments, key=lambda segment: segment.start)
    return Transcript(tuple(ordered), max(segment.end for segment in segments) + 5)


def random_talk(generator, speaker):
    time = generator.uniform(0, 4000 if speaker is None else 3)
    for _ in range(30):
        words = [
            "".join(generator.choices("abcdé", k=generator.choice([1, 3, 5, 5, 9, 20])))
            + generator.choice(["", "", "", ","])
            for _ in range(generator.choice([1, 2, 8, 15, 60]))
        ]
        yield (segment := spoken(" ".join(words), time, speaker, generator.uniform(0.25, 0.7)))
        time = segment.end + generator.choice([0, 0.1, 0.5, 20])


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("speakers", [[None], ["A", "Speaker 2"]])
@pytest.mark.parametrize("seed", range(5))
def test_an_independent_parser_finds_every_word_in_readable_cues(format, speakers, seed):
    generator = random.Random(seed)
    talks = {speaker: list(random_talk(generator, speaker)) for speaker in speakers}
    transcript = transcript_of(*(segment for talk in talks.values() for segment in talk))
    events = pysubs2.SSAFile.from_string(render(transcript, format, ""), format)
    for event in events:
        lines = event.plaintext.split("\n")
        assert len(lines) <= 2
        assert max(map(len, lines)) <= 42
        assert 699 <= event.duration <= 7001
    assert all(first.end <= second.start for first, second in pairwise(events))
    for speaker, talk in talks.items():
        label = f"{speaker}: " if speaker else ""
        shown = [
            (word, event)
            for event in events
            if event.plaintext.startswith(label)
            for word in event.plaintext.removeprefix(label).split()
        ]
        words = [word for segment in talk for word in segment.words]
        assert [text for text, _ in shown] == [word.word for word in words]
        if speaker is None:
            for word, (_, event) in zip(words, shown, strict=True):
                assert event.start / 1000 - 0.5 <= word.start <= event.end / 1000


def lines_of(*segments):
    return [cue.lines for cue in make_cues(transcript_of(*segments))]


def test_cues_break_at_sentences_and_commas():
    text = "When the rain had stopped at last, we walked down to the harbour, "
    text += "where the boats were waiting for the evening tide to turn."
    assert lines_of(spoken(text, pace=0.25), spoken("Nobody said a single word.", 6)) == [
        ("When the rain had stopped at last,", "we walked down to the harbour,"),
        ("where the boats were waiting", "for the evening tide to turn."),
        ("Nobody said a single word.",),
    ]


def test_a_sentence_that_would_flash_by_joins_its_neighbour():
    assert lines_of(spoken("Yes."), spoken("I think so too.", 0.3)) == [("Yes. I think so too.",)]


def test_a_cue_stays_long_enough_to_read_but_not_through_a_silence():
    first, second = make_cues(transcript_of(spoken("Yes.", 1), spoken("No.", 60)))
    assert (first.start, first.end, second.start) == (1, 2, 60)


def test_an_interruption_waits_a_moment_and_does_not_wipe_the_cue():
    talk = transcript_of(spoken("I called about my card", 0, "A"), spoken("Yes", 0.1, "B"))
    first, second = make_cues(talk)
    assert 1.2 < first.end == second.start <= 1.6


def test_a_word_longer_than_a_line_is_cut():
    assert lines_of(spoken("x" * 100)) == [("x" * 42, "x" * 42), ("x" * 16,)]


@pytest.mark.parametrize(
    ("format", "expected"),
    [("vtt", "AT&T <i>a</i> --> &lt;"), ("srt", "AT&T ＜i＞a＜/i＞ --＞ &lt;")],
)
def test_markup_stays_text_in_ffmpegs_player(format, expected):
    content = render(transcript_of(spoken("AT&T <i>a</i> --> &lt;")), format, "")
    with av.open(io.BytesIO(content.encode()), "r") as container:
        shown = [each.ass.split(b",", 8)[8].decode() for each in container.decode(subtitles=0)]
    assert shown == [expected]


def test_srt_holds_no_styling_code():
    content = render(transcript_of(spoken(r"{\an8}top a\Nb")), "srt", "")
    assert pysubs2.SSAFile.from_string(content)[0].plaintext == "｛＼an8｝top a＼Nb"


def test_silence_gives_valid_empty_output():
    silence = Transcript((), 3.0)
    assert [render(silence, each, "a") for each in ("text", "srt", "vtt")] == [
        "\n",
        "",
        "WEBVTT\n\n",
    ]


def test_text_has_a_line_for_each_turn_or_paragraph():
    call = transcript_of(spoken("Hi.", 0, "A"), spoken("Hello.", 1, "B"), spoken("Yes?", 2, "B"))
    assert render(call, "text", "") == "A: Hi.\nB: Hello. Yes?\n"
    talk = transcript_of(spoken("One."), spoken("Two.", 1), spoken("Three.", 9))
    assert render(talk, "text", "") == "One. Two.\nThree.\n"


def test_json_is_one_line_with_the_documented_fields():
    content = render(transcript_of(spoken("Hé", 1, "A", pace=0.5)), "json", "a\n.wav")
    assert content.count("\n") == 1
    word = {"word": "Hé", "start": 1, "end": 1.5, "confidence": 0.9}
    assert json.loads(content) == {
        "audio_filepath": "a\n.wav",
        "duration": 6.5,
        "text": "Hé",
        "segments": [{"start": 1, "end": 1.5, "text": "Hé", "speaker": "A", "words": [word]}],
    }
