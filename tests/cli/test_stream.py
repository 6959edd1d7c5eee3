import json
import os
import signal
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from media import warble, write_audio
from tiny_models import save_tiny_model
from tone_corpus import say, small, write_corpus, write_toml

import synthformer
from synthformer.cli import main

SAMPLES = (np.concatenate([warble(3), np.zeros(32000), warble(2)]) * 32767).astype("<i2")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("model"), causal=True))


@pytest.fixture
def stream(model, tmp_path, monkeypatch, capsys):
    def run(content, *arguments):
        (tmp_path / "input").write_bytes(content)
        with (tmp_path / "input").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return main(["stream", "--model", model, *arguments]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("rate", [None, 8000])
def test_bare_samples_give_a_line_to_each_segment(stream, model, rate):
    expected = synthformer.load(model).transcribe(SAMPLES, sample_rate=rate or 16000)
    lines = "".join(segment.text + "\n" for segment in expected.segments)
    assert len(expected.segments) > 1
    assert stream(SAMPLES.tobytes(), *["--sample-rate", "8000"] * bool(rate)) == (0, lines, "")


def test_json_holds_each_final_word_once(stream, model, tmp_path):
    path = write_audio(tmp_path / "a.wav", SAMPLES / 32768)
    status, output, _ = stream(path.read_bytes(), "--format", "json")
    changes = [json.loads(line) for line in output.splitlines()]
    expected = synthformer.load(model).transcribe(path).words
    final = [word for change in changes for word in change["final"]]
    assert final == [pytest.approx(asdict(word), abs=0.0011) for word in expected]
    assert (status, changes[-1]["provisional"]) == (0, [])


def test_a_model_from_train_causal_gives_each_word_as_the_next_begins(tmp_path):
    config = write_toml(tmp_path / "settings.toml", small(augmentation={"join_after": 0}))
    options = ["--preset", "tiny", "--causal", "--steps", 100, "--config", config]
    arguments = ["train", write_corpus(tmp_path), "--output", tmp_path / "model", *options]
    assert main([*map(str, arguments)]) == 0
    spoken = ["low", "high", "mid", "low", "mid", "high"]
    live = synthformer.load(tmp_path / "model").stream()
    final = [word.word for word in live.feed(say(spoken)).final]
    assert len(final) >= 4
    assert live.finish().text.split() == spoken


def test_a_terminal_is_left_with_the_final_lines(stream, monkeypatch):
    lines = stream(SAMPLES.tobytes())[1].splitlines()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    output = stream(SAMPLES.tobytes())[1]
    assert "\x1b[2m" in output  # dim
    assert all(f"\x1b[2K{line}\n" in output for line in lines)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (b"", [], "Standard input is empty"),
        (b"RIFF" + bytes(500), [], "cannot be decoded"),
        (b"\0\0\0\x20ftypM4A " + bytes(500), [], "use synthformer transcribe"),
        (bytes(500), ["--sample-rate", "16"], "not a rate"),
        (bytes(500), ["absent.pipe"], "absent.pipe: No such file"),
        (bytes(500), ["."], ".: Is a directory"),
    ],
)
def test_bad_input_is_one_line(stream, content, arguments, message):
    status, output, errors = stream(content, *arguments)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_words_come_while_the_pipe_is_open_and_ctrl_c_gives_the_rest(model):
    samples = SAMPLES[:30_000]
    command = [sys.executable, "-m", "synthformer", "stream", "--model", model]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(samples.tobytes())
        first = process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        output, errors = first + process.stdout.read(), process.stderr.read()
    assert (process.returncode, errors) == (0, b"")
    expected = synthformer.load(model).transcribe(samples, sample_rate=16000)
    assert output.decode().split() == expected.text.split()
