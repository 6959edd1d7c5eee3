import math
import os
import subprocess
import sys

import pytest
import torch
from toy_training import train

from synthformer.errors import OptionError
from synthformer.hardware import choose_device
from synthformer.training.run import open_run
from synthformer.training.settings import Optimization, RunSettings

CPU = RunSettings(device="cpu")


@pytest.mark.parametrize("name", ["notes.txt", "config.json", ".hidden", "training/mine.txt"])
def test_a_folder_that_holds_anything_else_is_refused_and_left_alone(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(OptionError, match="already holds"):
        train(tmp_path, steps=1)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("output", ["file", "file/folder"])
def test_a_file_is_no_output_folder(tmp_path, output):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(OptionError, match="cannot be the output folder"):
        train(tmp_path / output, steps=1)


def test_a_folder_in_use_is_refused(tmp_path):
    with open_run(tmp_path, {}, CPU), pytest.raises(OptionError, match="in use"):
        train(tmp_path, steps=1)


def test_other_data_or_settings_are_refused_by_name(tmp_path):
    train(tmp_path, steps=2)
    with pytest.raises(OptionError, match=r"learning_rate was 0\.001, now 0\.5"):
        train(tmp_path, steps=2, learning_rate=0.5)
    with pytest.raises(OptionError, match="max_minutes was None, now 3"):
        train(tmp_path, steps=2, settings={"max_minutes": 3})
    with (
        pytest.raises(OptionError, match="data was 'toy', now 'other'"),
        open_run(tmp_path, {"data": "other"}, CPU),
    ):
        pass


def test_a_command_that_failed_before_training_can_be_corrected(tmp_path):
    with pytest.raises(KeyError), open_run(tmp_path, {"mixer": "mistyped"}, CPU):
        raise KeyError
    assert train(tmp_path, steps=1)[1].steps == 1


def test_the_callers_generator_is_left_as_it_was(tmp_path):
    before = torch.get_rng_state()
    train(tmp_path, steps=1)
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize(("has_cuda", "kind"), [(True, "cuda"), (False, "cpu")])
def test_auto_takes_cuda_where_present(monkeypatch, has_cuda, kind):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    assert choose_device("auto").type == kind


@pytest.mark.parametrize("name", ["cuda:99", "gpu", "meta"])
def test_an_absent_device_is_named(name):
    with pytest.raises(OptionError, match=name):
        choose_device(name)


def test_bfloat16_is_not_chosen_where_it_would_be_emulated():
    check = (
        "import torch; from synthformer.hardware import has_fast_bfloat16;"
        "assert not has_fast_bfloat16(torch.device('cpu'))"
    )
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", check], env=environment, check=True)


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        (RunSettings, "max_minutes", 0),
        (RunSettings, "max_minutes", math.nan),
        (RunSettings, "precision", "int8"),
        (RunSettings, "seed", -1),
        (Optimization, "steps", 0),
        (Optimization, "learning_rate", math.inf),
        (Optimization, "warmup", 1000),
        (Optimization, "betas", (0.9,)),
    ],
)
def test_a_setting_that_cannot_work_is_named(settings, name, value):
    with pytest.raises(OptionError, match=name):
        settings(**{name: value})
