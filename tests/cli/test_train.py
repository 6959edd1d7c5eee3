import os
import subprocess
import sys
import time

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tone_corpus import small, write_corpus, write_toml

from synthformer.cli import main


def command(folder, output, steps, **tables):
    config = write_toml(folder / "settings.toml", small(**tables))
    options = ["--output", folder / output, "--preset", "tiny", "--steps", steps]
    return ["train", *map(str, [write_corpus(folder), *options, "--config", config])]


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_a_killed_command_resumes_to_the_weights_of_one_left_alone(tmp_path, capsys):
    tables = {"run": {"checkpoint_seconds": 0}, "augmentation": {"join_after": 0}}
    killed, alone = (command(tmp_path, output, 40, **tables) for output in "ab")
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen([sys.executable, "-m", "synthformer", *killed], env=environment) as child:
        while child.poll() is None and not (tmp_path / "a/training/train.safetensors").exists():
            time.sleep(0.005)
        child.kill()
    assert main(killed) == 0
    assert "resumes at step" in capsys.readouterr().err
    assert main(alone) == 0
    torch.testing.assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), rtol=0, atol=0)


def test_two_processes_under_torchrun_train_as_one_does(tmp_path):
    # Batches this small deal out unevenly, and some leave the second process with nothing.
    tables = {
        "model": {"dropout": 0, "head": "tdt"},
        "data": {"batch_seconds": 3},
        "augmentation": {"join_after": 0},
    }
    together, alone = (command(tmp_path, output, 8, **tables) for output in "ab")
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launch = [sys.executable, *torchrun, "--nproc-per-node=2", "-m", "synthformer"]
    result = subprocess.run([*launch, *together], capture_output=True, text=True, timeout=140)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("holds the model") == 1
    assert main(alone) == 0
    runs = [EventAccumulator(str(tmp_path / n / "training/curves/train")).Reload() for n in "ab"]
    for curve in ("train/loss", "train/gradient_norm"):
        first, second = ([point.value for point in run.Scalars(curve)] for run in runs)
        assert len(first) == 8
        assert first == pytest.approx(second, rel=1e-3)


def test_precision_reaches_the_loop(tmp_path):
    for precision in ("float32", "bfloat16"):
        assert main([*command(tmp_path, precision, 2), "--precision", precision]) == 0
    first, second = (
        weights(tmp_path / name)["head.output.weight"] for name in ("float32", "bfloat16")
    )
    assert not torch.equal(first, second)


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, capsys):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "thesis.txt").write_text("years of work")
    assert main(command(tmp_path, "a", 1)) == 1
    assert "already holds thesis.txt" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--mixer", "random"], "mixers that suit speech"),
        (["--max-minutes", "0"], "max_minutes=0"),
        (["--freeze-layers", "1"], "need a model to start --from"),
        (["--config", "absent.toml"], "absent.toml does not exist"),
        (["--valid", "absent.jsonl"], "absent.jsonl does not exist"),
    ],
)
def test_a_bad_option_is_one_line(tmp_path, capsys, option, message):
    assert main([*command(tmp_path, "a", 1), *option]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "a").exists()
