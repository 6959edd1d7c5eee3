import json
import subprocess
import sys
from unittest.mock import patch

import pytest
from tiny_language import tiny_language_model
from tiny_models import save_tiny_model

from synthformer import lm
from synthformer.checkpoints.language import save_language_model
from synthformer.cli import main
from synthformer.nn import MIXERS

SMALL = ["--dim", "16", "--layers", "1", "--context", "8", "--steps", "4"]
TEXT = "Où est la bibliothèque ?\nТам.\n" * 30


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    save_language_model(tmp_path / "model", tiny_language_model())
    return tmp_path


def test_train_writes_a_model_and_a_second_command_leaves_it_alone(folder, capsys):
    command = ["lm", "train", "text.txt", "--output", "new", "--mixer", "local", *SMALL]
    assert main(command) == 0
    output = capsys.readouterr()
    assert output.out == ""
    assert "validation bits_per_byte" in output.err
    config = lm.load("new").config
    assert (config.mixer, config.dim, config.layers, config.context) == ("local", 16, 1, 8)
    written = (folder / "new" / "model.safetensors").stat().st_mtime_ns
    assert main(command) == 0
    assert "already complete" in capsys.readouterr().err
    assert (folder / "new" / "model.safetensors").stat().st_mtime_ns == written


def test_a_run_that_ran_out_of_memory_says_so_and_can_be_corrected(capsys):
    command = ["lm", "train", "text.txt", "--output", "new", *SMALL]
    for option in ("--dim", "--batch-size"):
        assert main([*command, option, str(2**48)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert "Memory ran out" in line
    assert main(command) == 0


def test_ctrl_c_says_how_to_go_on(capsys):
    command = ["lm", "train", "text.txt", "--output", "new", *SMALL]
    scores = [{"bits_per_byte": 9.0}, KeyboardInterrupt]
    with patch("synthformer.training.language.NextByteTask.validate", side_effect=scores):
        assert main(command) == 130
    assert "same command resumes" in capsys.readouterr().err
    assert main(command) == 0


def test_no_command_waits_for_the_import_of_the_compiler():
    train = ["lm", "train", "text.txt", "--output", "new", "--mixer", "+".join(MIXERS), *SMALL]
    script = (
        f"import sys; from synthformer.cli import main; assert main({train}) == 0;"
        "assert main(['lm', 'score', 'text.txt', '--model', 'new']) == 0;"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_score_is_the_same_however_the_file_was_saved(folder, capsys, encoding, newline):
    (folder / "saved.txt").write_text(TEXT, encoding=encoding, newline=newline)
    assert main(["lm", "score", "saved.txt", "--model", "model", "--json"]) == 0
    expected = lm.score(tiny_language_model(), TEXT).bits_per_byte
    assert json.loads(capsys.readouterr().out)["bits_per_byte"] == pytest.approx(expected)


def test_generate_prints_the_prompt_and_nothing_that_steers_a_terminal(capsys):
    options = ["--prompt", "Où", "--length", "300", "--temperature", "100", "--seed", "0"]
    assert main(["lm", "generate", "--model", "model", *options]) == 0
    output = capsys.readouterr().out
    assert output.startswith("Où")
    assert len(output) > 300
    assert not any(ord(character) < 32 for character in set(output) - {"\n", "\t"})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train absent.txt --output new", "absent.txt does not exist"),
        ("train empty.txt --output new", "empty.txt holds no text"),
        ("train text.txt --output new --mixer sparse", "'sparse' is unknown"),
        ("train text.txt --output new --dim 30 --heads 4", "not divisible"),
        ("train text.txt --output new --max-minutes 0", "max_minutes=0"),
        ("train text.txt --output new --dropout 1", "dropout=1"),
        ("train text.txt --output new --context 100000", "from 2 to 4096"),
        ("train text.txt --output model", "already holds"),
        ("score text.txt --model absent", "absent"),
        ("score text.txt --model speech", "holds a speech model"),
        ("generate --model model --temperature nan", "temperature=nan"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(folder, capsys, command, cause):
    (folder / "empty.txt").write_text("\n")
    save_tiny_model(folder / "speech")
    assert main(["lm", *command.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (folder / "new").exists()
