import json
import re

import pytest

from synthformer import Clip, DataError
from synthformer.text.data import read_data

ROWS = [("a.wav", 'Él dijo "sí", y; se fue', 1.5, 2.25), ("sub/b c.wav", "two", 0.0, None)]
MANIFEST = (
    '{"audio_filepath": "a.wav", "text": "Él dijo \\"sí\\", y; se fue", "offset": 1.5, '
    '"duration": 2.25}\n{"audio_filepath": "sub/b c.wav", "text": "two"}\n'
)
TABLE = 'audio_filepath|text|offset|duration\na.wav|"Él dijo ""sí"", y; se fue"|1.5|2.25\n'
TABLE += "sub/b c.wav|two||\n"
CSV = TABLE.replace("|", ",")


@pytest.fixture
def save(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, *_ in ROWS:
        (tmp_path / name).touch()

    def write(content, name="data.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


def assert_holds_the_rows(path):
    expected = [(Clip(path.parent / name, *times), text) for name, text, *times in ROWS]
    assert [(each.clip, each.text) for each in read_data(path)] == expected


@pytest.mark.parametrize("content", [MANIFEST, CSV, *(TABLE.replace("|", s) for s in "\t;|")])
@pytest.mark.parametrize(
    "saved_as",
    [
        lambda text: text,
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n", "  \n \n\n"),
        lambda text: "# exported on Monday\n" + text,
        lambda text: text.replace("audio_filepath", "Audio Filepath").replace("text", "TEXT"),
        lambda text: text.replace("audio_filepath", "path").replace("text", " Sentence "),
        lambda text: text.replace("duration", "Duration (s)"),
        lambda text: text.replace("sub/", "sub\\\\"),
        lambda text: text.replace("í", "i\u0301"),
    ],
)
def test_data_is_the_same_however_it_was_saved(save, content, saved_as):
    assert_holds_the_rows(save(saved_as(content)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("content", [MANIFEST, CSV])
def test_a_byte_order_mark_is_obeyed(save, content, encoding):
    assert_holds_the_rows(save(content, encoding=encoding))


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\n" + TABLE.replace("|", ";").replace(".5", ",5").replace(".25", ",250"),
        "Our calls,,,\n,,,\n" + CSV + ",,,\n",
        TABLE.replace("|", ", "),
        CSV.replace("\n", ",\n"),
        CSV.replace("y; se", "y;\nse"),
    ],
)
def test_what_spreadsheets_add_changes_nothing(save, content):
    assert_holds_the_rows(save(content))


@pytest.mark.parametrize("written", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1\u00a0234,5"])
def test_seconds_are_read_in_any_unambiguous_spelling(save, written):
    assert read_data(save(f"path;text;offset\na.wav;x;{written}"))[0].clip.offset == 1234.5


def test_common_voice_tables_are_read_with_their_unquoted_quotations(save, tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "c.mp3").touch()
    sentences = ['"Go', 'she said"', '"Now" he said', "end"]
    path = save("path\tsentence\tlocale\n" + "".join(f"c.mp3\t{s}\ten-GB\n" for s in sentences))
    utterances = read_data(path)
    assert [each.text for each in utterances] == sentences
    assert (utterances[0].clip.path.parent.name, utterances[0].language) == ("clips", "en")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"audio_filepath": "gone.wav"}, "gone.wav does not exist (paths are relative"),
        ({"audio_filepath": "x" * 5000}, "does not exist"),
        ({"audio_filepath": "a\0.wav"}, "does not exist"),
        ({"audio_filepath": None}, "there is no audio_filepath"),
        ({"text": None}, "there is no text"),
        ({"text": ["a"]}, "the text is not a string"),
        ({"text": "\ud800"}, "half of a Unicode character"),
        ({"offset": -1}, "the offset '-1' is not a number of seconds"),
        ({"duration": "soon"}, "the duration 'soon' is not"),
        ({"duration": float("nan")}, "the duration 'nan' is not"),
        ({"duration": 0}, "the duration is 0"),
        ({"offset": "1,234"}, "ambiguous"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(save, change, cause):
    path = save(MANIFEST + "\n" + json.dumps({"audio_filepath": "a.wav", "text": "x"} | change))
    with pytest.raises(DataError, match=rf"data.txt, line 4: .*{re.escape(cause)}"):
        read_data(path)


def test_every_bad_row_can_be_reported_and_the_rest_kept(save):
    path = save('path,text\na.wav,"two\nlines"\na.wav,one, two\na.wav,"open\na.wav\na.wav,last\n')
    problems = []
    assert [each.text for each in read_data(path, on_bad_row=problems.append)] == [
        "two lines",
        "last",
    ]
    assert [re.search(r"line (\d+)", each)[1] for each in problems] == ["4", "5", "6"]
    with pytest.raises(DataError, match=r"line 4: there are more cells.* 3 bad rows"):
        read_data(path)


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        ("", "utf-8", "is empty"),
        ("path,text\n", "utf-8", "holds no utterances"),
        ("a.wav,hello\n", "utf-8", "header names audio_filepath"),
        ("path,text,Text\n", "utf-8", "line 1: two columns are named text"),
        ('[{"audio_filepath": "a.wav"}]', "utf-8", "JSON array"),
        (MANIFEST + '{"text": \n', "utf-8", "line 3: this is not a JSON object"),
        (CSV, "cp1252", "line 2: this is not UTF-8"),
    ],
)
def test_an_unusable_file_gets_its_cause(save, content, encoding, message):
    with pytest.raises(DataError, match=message):
        read_data(save(content, encoding=encoding))


def test_unlabelled_data_needs_no_text_and_may_be_a_folder(save, tmp_path):
    assert read_data(save("path\na.wav\n"), labelled=False)[0].text is None
    clips = [each.clip for each in read_data(tmp_path, labelled=False)]
    assert clips == [Clip(tmp_path / name) for name, *_ in ROWS]
    with pytest.raises(DataError, match="not a LibriSpeech folder"):
        read_data(tmp_path)


def test_a_librispeech_folder_names_its_bad_lines(tmp_path):
    (tmp_path / "7-1-0.flac").touch()
    (tmp_path / "7-1.trans.txt").write_text("7-1-0 IT'S HERE\n7-1-1 GONE\n")
    problems = []
    (utterance,) = read_data(tmp_path, on_bad_row=problems.append)
    assert (utterance.text, utterance.fields["speaker"]) == ("it's here", "7")
    assert "7-1.trans.txt, line 2: 7-1-1.flac does not exist" in problems[0]


def test_a_real_librispeech_folder_equals_its_manifest(data):
    def texts(path):
        return {each.clip.path: each.text for each in read_data(data / "librispeech" / path)}

    assert texts("dev-clean") == texts("dev-clean.jsonl")
