import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pysubs2
import pytest
from media import write_audio
from sounds import voice
from tiny_models import save_tiny_model

import synthformer
from synthformer.audio.folders import find_recordings
from synthformer.cli import main, options


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), "tdt")


@pytest.fixture(scope="module")
def recognizer(model):
    return synthformer.load(model, precision="float32")


class Watched:
    """The real recognizer. It notes what it is asked for, and can press Ctrl-C."""

    def __init__(self, recognizer):
        self.recognizer = recognizer
        self.audios, self.options, self.interrupt_at = [], None, None

    def transcribe_each(self, audios, **options):
        self.audios, self.options = list(audios), options
        for index, audio in enumerate(self.audios):
            if index == self.interrupt_at:
                raise KeyboardInterrupt
            yield from self.recognizer.transcribe_each([audio], **options)


@pytest.fixture(autouse=True)
def watched(recognizer, tmp_path, monkeypatch):
    """Work in a folder whose subfolder in/ holds a.wav, b.wav and c.wav."""
    monkeypatch.chdir(tmp_path)
    for index, name in enumerate("abc"):
        record(f"in/{name}.wav", index)
    watched = Watched(recognizer)
    monkeypatch.setattr(options.Loading, "load", lambda *_: watched)
    return watched


def record(name, variety):
    """Each variety has its own length, and so its own nonsense from the tiny model."""
    return write_audio(Path(name), voice(2 + variety / 2))


def run(command):
    return main(["transcribe", *command.split()])


def contents(folder):
    paths = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


@pytest.fixture
def text_of(recognizer):
    def text(name):
        result = recognizer.transcribe(name).text
        assert result
        return result + "\n"

    return text


def test_one_file_prints_its_text_and_several_print_a_named_line_each(capsys, text_of):
    assert run("in/a.wav") == 0
    assert capsys.readouterr() == (text_of("in/a.wav"), "")
    assert run("in") == 0
    names = [str(Path("in", f"{name}.wav")) for name in "abc"]
    assert capsys.readouterr().out == "".join(f"{name}\t{text_of(name)}" for name in names)


def test_json_has_a_line_a_file_in_the_order_given(capsys, recognizer):
    names = ["in/c.wav", "./in/a.wav", "in/c.wav"]
    assert run(" ".join(names) + " --format JSON") == 0
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert records == [{"audio_filepath": n, **recognizer.transcribe(n).to_dict()} for n in names]


@pytest.mark.parametrize("name", ["new/a.srt", "a.VTT"])
def test_the_outputs_name_chooses_the_format(name, text_of):
    assert run(f"in/a.wav -o {name}") == 0
    shown = "".join(event.plaintext for event in pysubs2.load(name))
    assert "".join(shown.split()) == "".join(text_of("in/a.wav").split())


def test_standard_input_is_read(capsys, monkeypatch, text_of):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("in/a.wav").read_bytes())))
    assert run("-") == 0
    assert capsys.readouterr().out == text_of("in/a.wav")


def test_decoding_options_reach_the_recognizer(watched):
    Path("words.txt").write_text("abc\nde f\n")
    assert run("in/a.wav --hotwords words.txt --channels split --language de") == 0
    wanted = {"hotwords": ["abc", "de f"], "channels": "split", "language": "de"}
    assert watched.options.items() >= wanted.items()


def test_bad_files_get_a_line_each_and_the_rest_are_finished(capsys, text_of):
    Path("in/b.wav").write_text("not sound")
    assert run("absent.mp3 in -o out") == 1
    errors = capsys.readouterr().err.splitlines()
    assert [line.split()[1] for line in errors] == ["absent.mp3", str(Path("in/b.wav"))]
    assert contents("out") == {"a.txt": text_of("in/a.wav"), "c.txt": text_of("in/c.wav")}


def test_a_truncated_file_gives_a_result_and_a_warning(capsys):
    Path("cut.wav").write_bytes(Path("in/a.wav").read_bytes()[:48_000])
    assert run("cut.wav -f json") == 0
    output, errors = capsys.readouterr()
    assert errors == "Warning: cut.wav: The file is incomplete: its audio ends at 0:00:01.5.\n"
    assert json.loads(output)["warnings"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("absent.wav", "does not exist"),
        ("words.txt", "not audio or video"),
        ("empty", "holds no audio or video"),
        ("- -", "only once"),
        ("in -f srt", "needs its own srt file"),
        ("in -o all.vtt", "needs its own vtt file"),
        ("in/a.wav -o in/../in/a.wav", "never overwritten"),
        ("-o in/a.wav in/b.wav in/c.wav", "never overwritten"),
        ("in/a.wav -o dictation.001", "never overwritten"),
        ("in/a.wav --language klingon", "is not one of"),
        ("in/a.wav -o link.txt", "never overwritten"),
        ("in/a.wav --hotwords words.txt -o words.txt", "never overwritten"),
        ("in/a.wav --hotwords absent.txt", "does not exist"),
        ("in -o words.txt/", "is a file"),
        ("in/a.wav -o words.txt/deeper/a.txt", "cannot be written"),
    ],
)
def test_a_mistake_is_found_before_the_model_loads(capsys, monkeypatch, command, message):
    monkeypatch.setattr(options.Loading, "load", None)
    Path("words.txt").write_text("one\n")
    Path("empty").mkdir()
    record("dictation.wav", 0).rename("dictation.001")
    Path("link.txt").hardlink_to("in/a.wav")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert run(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize(("output", "is_folder"), [("all.tsv", False), ("run-1.2", True)])
def test_a_new_output_for_several_inputs_is_a_file_if_it_is_named_like_one(output, is_folder):
    assert run(f"in -o {output}") == 0
    assert Path(output).is_dir() == is_folder


@pytest.mark.skipif(os.name != "posix", reason="makes a named pipe")
def test_a_named_pipe_in_a_folder_is_not_waited_for():
    os.mkfifo("in/live.wav")
    assert [path.name for path in find_recordings(Path("in"))] == ["a.wav", "b.wav", "c.wav"]


def test_a_folders_layout_is_kept(text_of):
    record("in/day2/a.wav", 4)
    assert run("in -o out") == 0
    assert contents("out").keys() == {"a.txt", "b.txt", "c.txt", "day2/a.txt"}
    assert contents("out")["day2/a.txt"] == text_of("in/day2/a.wav")


def test_inputs_with_one_name_keep_their_own_results(text_of):
    names = ["x/t.wav", "x/t.flac", "y/T.wav", "z/x/t.wav", "t-1.wav"]
    for index, name in enumerate(names):
        record(name, index)
    assert run(" ".join(names) + " x/../x/t.wav -o out") == 0
    outputs = ["t-2.txt", "t.flac.txt", "y-T.txt", "t-3.txt", "t-1.txt"]
    assert contents("out") == dict(zip(outputs, map(text_of, names), strict=True))
    assert len(set(contents("out").values())) == 5


def test_a_later_run_overwrites_neither_another_result_nor_the_users_file(text_of):
    record("other/a.wav", 7)
    assert run("in/a.wav -o out/") == 0
    Path("out/b.txt").write_text("my notes")
    assert run("other/a.wav in/b.wav -o out") == 0
    assert contents("out") == {
        "a.txt": text_of("in/a.wav"),
        "a.wav.txt": text_of("other/a.wav"),
        "b.txt": "my notes",
        "b.wav.txt": text_of("in/b.wav"),
    }


@pytest.mark.parametrize("output", ["{}/", "{}/all.jsonl"])
def test_ctrl_c_keeps_what_is_finished_and_the_same_command_goes_on(watched, output):
    assert run(f"in -f json -o {output.format('whole')}") == 0
    command = f"in -f json -o {output.format('out')}"
    watched.interrupt_at = 2
    assert run(command) == 130
    lines = "".join(contents("out").values()).splitlines()
    assert sorted(Path(json.loads(line)["audio_filepath"]).stem for line in lines) == ["a", "b"]
    watched.interrupt_at = None
    assert run(command) == 0
    assert watched.audios == [str(Path("in/c.wav"))]
    assert contents("out") == contents("whole")
    assert sorted(os.listdir("out")) == sorted(os.listdir("whole"))  # noqa: PTH208


def test_ctrl_c_does_not_replace_a_whole_output_with_a_part(watched):
    assert run("in -o all.jsonl") == 0
    whole = Path("all.jsonl").read_text()
    watched.interrupt_at = 1
    assert run("in -o all.jsonl") == 130
    assert Path("all.jsonl").read_text() == whole
    watched.interrupt_at = None
    assert run("in -o all.jsonl") == 0
    assert (len(watched.audios), Path("all.jsonl").read_text()) == (2, whole)


def test_an_interrupted_write_leaves_the_old_result_and_no_draft(monkeypatch):
    assert run("in -o out") == 0
    before = {path: path.read_bytes() for path in Path("out").glob("*.txt")}
    record("in/a.wav", 9)

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", interrupt)
        assert run("in -o out") == 130
    assert {p: p.read_bytes() for p in Path("out").iterdir() if "ledger" not in p.name} == before
    assert run("in -o out") == 0
    assert Path("out/a.txt").read_bytes() != before[Path("out/a.txt")]


def test_only_what_has_changed_is_done_again(watched, monkeypatch, text_of):
    assert run("in -o out") == 0
    record("in/a.wav", 9)
    Path("out/b.txt").unlink()
    Path("out/c.txt").write_text("corrected")
    with next(Path("out").glob(".*")).open("a") as ledger:
        ledger.write('\n[1, "cut sh')
    assert run("in -o out") == 0
    expected = {"a.txt": text_of("in/a.wav"), "b.txt": text_of("in/b.wav"), "c.txt": "corrected"}
    assert contents("out") == expected
    assert run("in -o out --channels split") == 0
    assert len(watched.audios) == 3
    monkeypatch.setattr(options.Loading, "load", None)
    assert run("in -o out --channels split") == 0


def test_a_replaced_file_stays_private():
    Path("a.txt").touch(0o600)
    assert run("in/a.wav -o a.txt") == 0
    assert Path("a.txt").read_text()
    assert Path("a.txt").stat().st_mode & 0o777 == 0o600


def test_the_real_command_reads_a_pipe_and_leaves_quietly_when_its_reader_does(model):
    command = [sys.executable, "-m", "synthformer", "transcribe", "-", "in"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, "--model", model, "--precision", "float32"], **pipes) as child:
        child.stdout.close()
        _, errors = child.communicate(Path("in/a.wav").read_bytes(), timeout=120)
    assert (child.returncode, errors) == (1, b"")
