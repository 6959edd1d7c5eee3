"""Whole distillations of tiny random models."""

import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from media import warble, write_audio
from tiny_models import HEADS, PIECES, save_tiny_model, tiny_model, tiny_tokenizer

import synthformer
from synthformer.checkpoints.speech import load_speech_model, save_speech_model
from synthformer.cli import main
from synthformer.decoding.greedy import decode_greedy
from synthformer.text.data import read_data
from synthformer.text.error_rates import word_errors
from synthformer.training.distillation import distiller
from synthformer.training.distillation.packs import read_packs

THREE = {"mixers": ("attention",) * 3}
KILLED_RUN = """
import functools, os, signal, sys
from synthformer.training.distillation import api
from synthformer.training import run
api.RunSettings = functools.partial(api.RunSettings, checkpoint_seconds=0)
run.CHECKPOINT_SHARE = float("inf")
def kill(progress):
    if (progress.stage, progress.step) == ("layer-2", 5):
        os.kill(os.getpid(), signal.SIGKILL)
api.distill(*sys.argv[1:3], model=sys.argv[3], precision="float32", on_progress=kill)
"""


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    for number, samples in enumerate(np.split(warble(24), 6)):
        write_audio(folder / f"{number}.wav", samples)
    return folder


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("teacher"), **THREE)


def distill(audio, output, teacher, **options):
    return synthformer.distill(audio, output, model=teacher, **{"precision": "float32"} | options)


@torch.no_grad()
def save_talkative_model(folder, head):
    """Every token is a word, and depends on attention that no small student can match."""
    model = tiny_model(head)
    starts = torch.tensor([len(piece) == 2 for piece in PIECES])
    model.head.output.bias[: len(PIECES)] += 10 * starts
    for block in model.encoder.blocks:
        block.mixing.mixer.scorers["attention"].query_key.weight *= 3
    save_speech_model(folder, model, tiny_tokenizer())
    return folder


@torch.no_grad()
def encode(model):
    unheard = torch.tensor(warble(30)[24 * 16000 :])
    return model([model.features(unheard)])[0]


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_the_student_has_no_attention_and_follows_its_teacher(audio, teacher, tmp_path, precision):
    report = distill(audio, tmp_path, teacher, precision=precision)
    student, original = load_speech_model(tmp_path)[0], load_speech_model(teacher)[0]
    assert report.layers == (0, 1, 2)
    assert student.config.mixers == ("local",) * 3
    assert not any("query_key" in name for name in student.state_dict())
    expected = encode(original)
    for name, weight in original.state_dict().items():
        if ".mixing." not in name:
            assert torch.equal(student.state_dict()[name], weight)
        elif ".output." in name:
            weight.zero_()
    assert (encode(student) - expected).norm() < 0.5 * (encode(original) - expected).norm()


@pytest.mark.parametrize("head", HEADS)
def test_the_report_compares_the_stored_student_with_its_teacher(audio, tmp_path, head):
    teacher = save_talkative_model(tmp_path / "teacher", head)
    report = distill(audio, tmp_path / "student", teacher)
    clips, texts = [row.clip for row in read_data(audio, labelled=False)], []
    for model, tokenizer in map(load_speech_model, (teacher, tmp_path / "student")):
        frames, layout = model(next(read_packs(clips, model.features, 8, seed=0)).features)
        (tokens,) = decode_greedy(model.head, frames[0].detach(), layout.lengths)
        texts.append([tokenizer.decode([token.id for token in tokens])])
    assert report.differences == word_errors(*texts)
    assert 0 < report.differences.total < report.differences.length
    assert report.held_out_minutes == pytest.approx(4 / 60, rel=0.02)


def test_the_easiest_layers_go_first_and_a_student_can_be_distilled_further(audio, tmp_path):
    model = tiny_model(**THREE)
    for layer in (0, 2):
        model.encoder.blocks[layer].mixing.mixer.output.weight.data *= 0.02
    save_speech_model(tmp_path / "teacher", model, tiny_tokenizer())
    assert distill(audio, tmp_path / "a", tmp_path / "teacher", layers=2).layers == (0, 2)
    assert load_speech_model(tmp_path / "a")[0].config.mixers == ("local", "attention", "local")
    assert distill(audio, tmp_path / "b", tmp_path / "a").layers == (1,)
    with pytest.raises(synthformer.OptionError, match="no attention left"):
        distill(audio, tmp_path / "c", tmp_path / "b")


@pytest.mark.parametrize(
    "shape",
    [{"causal": True}, {"convolution": False, "subsampling": 4}, {"mixers": ("local+attention",)}],
)
def test_any_model_that_we_train_can_be_a_teacher(audio, tmp_path, shape):
    teacher = save_tiny_model(tmp_path / "teacher", **shape)
    distill(audio, tmp_path / "student", teacher)
    student, original = (load_speech_model(tmp_path / name)[0] for name in ("student", "teacher"))
    assert set(student.config.mixers) == {"local"}
    assert (encode(student) - encode(original)).norm() < 0.5 * encode(original).norm()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_resumes_to_the_student_of_one_left_alone(audio, teacher, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_RUN, audio, tmp_path / "a", teacher])
    assert killed.returncode == -signal.SIGKILL
    assert not (tmp_path / "a" / "config.json").exists()
    seen = []
    resumed = distill(audio, tmp_path / "a", teacher, on_progress=seen.append)
    assert {progress.stage for progress in seen} == {"layer-2"}
    assert resumed == distill(audio, tmp_path / "b", teacher)
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in "ab"]
    assert weights[0] == weights[1]
    assert not (tmp_path / "a" / "training" / distiller.SNAPSHOT).exists()


def test_a_run_that_is_interrupted_while_it_ranks_resumes(audio, teacher, tmp_path):
    def interrupt(progress):
        if progress.stage == "trial-1":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        distill(audio, tmp_path / "a", teacher, layers=1, on_progress=interrupt)
    reports = [distill(audio, tmp_path / name, teacher, layers=1) for name in "ab"]
    assert reports[0] == reports[1]


def test_a_finished_run_is_left_alone_and_another_teacher_is_refused(audio, teacher, tmp_path):
    own_teacher, output = shutil.copytree(teacher, tmp_path / "teacher"), tmp_path / "student"
    report, seen = distill(audio, output, own_teacher), []
    assert distill(audio, output, own_teacher, on_progress=seen.append) == report
    assert not seen
    save_tiny_model(own_teacher, seed=1, **THREE)
    with pytest.raises(synthformer.OptionError, match="other data or settings"):
        distill(audio, output, own_teacher)


def test_the_work_shrinks_to_the_time_that_is_left(audio, teacher, tmp_path):
    seen = []
    options = {"max_minutes": 1, "started": time.monotonic() - 60, "on_progress": seen.append}
    report = distill(audio, tmp_path, teacher, **options)
    assert [(progress.stage, progress.step) for progress in seen] == [
        (f"layer-{layer}", 1) for layer in range(3)
    ]
    assert report.fitted_minutes == pytest.approx(40.96 / 60)
    assert encode(load_speech_model(tmp_path)[0]).isfinite().all()


@pytest.fixture
def clock(monkeypatch):
    """Time that all but stands still, unless a test moves it on."""
    clock = SimpleNamespace(now=0.0)

    def tick():
        clock.now += 1e-4
        return clock.now

    monkeypatch.setattr(time, "monotonic", tick)
    return clock


def test_each_layer_gets_an_equal_share_of_the_time(audio, teacher, tmp_path, clock):
    seen = []

    def take_ten_seconds(progress):
        clock.now += 10
        seen.append(progress.stage)

    distill(audio, tmp_path, teacher, max_minutes=3, on_progress=take_ten_seconds)
    steps = [seen.count(f"layer-{layer}") for layer in range(3)]
    assert steps == pytest.approx([6, 6, 6], abs=1)


def test_the_last_trials_are_not_starved_by_the_work_between_trials(audio, tmp_path, clock):
    teacher, seen = save_tiny_model(tmp_path / "teacher", mixers=("attention",) * 6), []

    def take_time(progress):
        clock.now += 9 if progress.scores else 1
        seen.append(progress.stage)

    distill(audio, tmp_path / "student", teacher, layers=1, max_minutes=12, on_progress=take_time)
    steps = [seen.count(f"trial-{layer}") for layer in range(1, 6)]
    assert min(steps) > 5 and max(steps) - min(steps) <= 2


def test_the_command_ends_with_the_difference_from_the_teacher(audio, teacher, tmp_path, capsys):
    options = ["--model", str(teacher), "--layers", "all", "--precision", "float32"]
    assert main(["distill", str(audio), "--output", str(tmp_path), *options]) == 0
    assert "differs from its teacher in" in capsys.readouterr().out
    assert synthformer.load(tmp_path, precision="float32").transcribe(audio / "0.wav").text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--layers", "4"], "from 1 to 3"),
        (["--layers", "0"], "from 1 to 3"),
        (["--layers", "half"], "a count of layers or all"),
        (["--max-minutes", "0"], "above 0"),
    ],
)
def test_a_wrong_option_is_named(audio, teacher, tmp_path, capsys, options, message):
    output = tmp_path / "student"
    arguments = ["distill", str(audio), "--output", str(output), "--model", str(teacher)]
    assert main([*arguments, *options]) == 1
    assert message in capsys.readouterr().err
    assert not output.exists()


def test_the_teachers_folder_is_never_written_to(audio, teacher):
    with pytest.raises(synthformer.OptionError, match="no part of a training run"):
        distill(audio, teacher, teacher)


def test_too_little_audio_is_refused_and_more_may_follow(audio, teacher, tmp_path):
    (tmp_path / "few").mkdir()
    write_audio(tmp_path / "few" / "speech.wav", warble(3))
    write_audio(tmp_path / "few" / "silence.wav", np.zeros(48000))
    with pytest.raises(synthformer.DataError, match="too little audio"):
        distill(tmp_path / "few", tmp_path / "student", teacher)
    assert distill(audio, tmp_path / "student", teacher).layers
