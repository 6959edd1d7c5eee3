import sys
import wave

import numpy as np
import pytest
import torch
from tiny_language import ALL_MIXERS, tiny_language_model
from tiny_models import save_tiny_model, tiny_model

from synthformer.checkpoints.language import save_language_model
from synthformer.cli import main
from synthformer.evaluation.mixing_plot import plot_recording, plot_text

pytest.importorskip("matplotlib")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_language_model(tmp_path / "language", tiny_language_model())
    save_tiny_model(tmp_path / "speech")
    (tmp_path / "text.txt").write_text("$x^$ 語 and more than the context", encoding="utf-8")
    with wave.open("noise.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(np.random.default_rng(0).integers(-999, 999, 48000, np.int16).tobytes())
    return tmp_path


def panels(figure):
    return {axes.get_title(): axes.images[0] for axes in figure.axes if axes.images}


def test_a_panel_shows_its_own_layer_and_head():
    model = tiny_language_model("random")
    drawn = panels(plot_text(model, "aé b", layers=[1]))
    assert list(drawn) == ["layer 1, head 0", "layer 1, head 1"]
    logits = model.blocks[1].mixing.mixer.scorers["random"].matrix.detach()[1, :5, :5]
    expected = (logits + torch.full((5, 5), -torch.inf).triu(1)).softmax(1)
    image = drawn["layer 1, head 1"]
    np.testing.assert_allclose(image.get_array(), expected, atol=1e-6)
    assert [label.get_text() for label in image.axes.get_xticklabels()] == list("aé·␣b")


@pytest.mark.parametrize("mixer", ALL_MIXERS)
def test_every_mixer_is_drawn_with_rows_that_sum_to_one(mixer):
    drawn = panels(plot_text(tiny_language_model(mixer), "abcdef", layers=[0]))
    np.testing.assert_allclose([image.get_array().sum(1) for image in drawn.values()], 1, atol=1e-5)


def test_a_recording_is_drawn_against_its_own_seconds():
    model = tiny_model(mixers=("attention", "local"))
    drawn = panels(plot_recording(model, "noise.wav", start=1.0, seconds=1.6))
    assert len(drawn) == 4
    assert drawn["layer 1, head 0"].get_extent() == pytest.approx([1.0, 2.6, 2.6, 1.0], abs=0.09)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("command", "name", "signature"),
    [
        ("text.txt --model language", "mixing.png", b"\x89PNG"),
        ("--text hello --model language --output a.svg", "a.svg", b"<?xml"),
        ("noise.wav --model speech --layer 1 --output new/a.pdf", "new/a.pdf", b"%PDF"),
    ],
)
def test_the_command_writes_a_picture(folder, capsys, command, name, signature):
    assert main(["plot", *command.split()]) == 0
    assert (folder / name).read_bytes().startswith(signature)
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("--model language", "either a FILE or --text"),
        ("--text hello --model speech", "holds a speech model"),
        ("noise.wav --model language", "noise.wav"),
        ("text.txt --model speech", "text.txt"),
        ("--text hello --model language --layer 2", "no layer 2"),
        ("--text hello --model language --output text.txt", "must end in .png"),
        ("noise.wav --model speech --seconds 3600", "seconds=3600"),
        ("noise.wav --model speech --start 50", "noise.wav"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(capsys, command, cause):
    assert main(["plot", *command.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_missing_matplotlib_names_the_extra(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main(["plot", "--text", "a", "--model", "language"]) != 0
    assert ".[plot]" in capsys.readouterr().err
