import os
import signal
import subprocess
import sys

import pytest

from synthformer.cli import console, main


def test_help_lists_the_commands_and_loads_nothing_heavy():
    script = (
        "import sys; from synthformer.cli import main; main(['--help']);"
        "main(['transcribe', '--help']);"
        "sys.exit(' '.join({'torch', 'numpy', 'av'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "evaluate" in result.stdout
    assert "--hotwords" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["transcribe"], "FILE"),
        (["transcibe"], "transcribe"),
        (["transcribe", "a.wav", "--format", "pdf"], "pdf"),
        (["transcribe", "a.wav", "--threads", "0"], "--threads"),
        (["transcribe", "a.wav", "--beam", "65"], "--beam"),
        (["transcribe", "a.wav", "--lm", "absent"], "absent"),
    ],
)
def test_a_mistyped_command_gets_one_line(capsys, arguments, named):
    assert main(arguments) == 2
    output, errors = capsys.readouterr()
    assert (output, errors.count("\n")) == ("", 1)
    assert named in errors


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_a_second_ctrl_c_ends_the_tidying_up_without_a_traceback():
    script = """
import signal, sys
from synthformer import cli

def command(*_, **__):
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        print("tidying", flush=True)
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.app = command
sys.exit(cli.main())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (-signal.SIGINT, "tidying\n", "")


def test_a_name_cannot_break_a_message_or_steer_the_terminal(capsys):
    assert main(["transcribe", "a\n\x1b[2J\udcff.wav"]) == 1
    assert capsys.readouterr().err == "Error: a\\n\\x1b[2J\\udcff.wav does not exist.\n"


def test_the_bar_shows_the_time_left_only_on_a_terminal(capsys, monkeypatch):
    def show():
        with console.ProgressBar("Working", console.total([30, None, 50])) as bar:
            bar.advance(60)
        return capsys.readouterr()

    assert show() == ("", "")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    output, errors = show()
    assert output == ""
    assert "50%" in errors
    assert "left" in errors
