"""The synthformer command. Each subcommand imports what is slow to load only when it runs."""

import gc
import io
import logging
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from synthformer.cli import console, distill, evaluate, lm, plot, serve, stream, train, transcribe
from synthformer.errors import SynthformerError

_INTERRUPTED = 130  # the shell's status for Ctrl-C, which Typer also returns

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
# The commands, in the order that --help lists them.
app.command()(transcribe.transcribe)
app.command()(stream.stream)
app.command()(evaluate.evaluate)
app.command()(serve.serve)
app.command()(train.train)
app.command()(distill.distill)
app.add_typer(lm.app, name="lm")
app.command()(plot.plot)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Transcribe recordings, and train Conformer and Synthesizer models."""
    if version:
        from importlib.metadata import version as version_of

        print("synthformer", version_of("synthformer"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Bad input is one line on standard error."""
    if arguments is not None:
        return _run(arguments)
    # The process is ours alone. Torch and Numba make many objects that live to its end, and
    # searching them all for cycles, as they load and again at the exit, takes most of a second.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job's is not
        signal.signal(signal.SIGINT, _interrupt_once)
    status = _run(None)
    gc.freeze()
    return status


def _interrupt_once(*_: object) -> None:
    """Workers finish their step after a Ctrl-C. A second one ends that, with no traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _run(arguments: Sequence[str] | None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Results are UTF-8 whatever the locale, as JSON and WebVTT require.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger, handler = logging.getLogger("synthformer"), console.LogHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        status = app(arguments, prog_name="synthformer", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        console.error(" ".join(error.format_message().split()))
        return error.exit_code
    except SynthformerError as error:
        console.error(str(error))
        return 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            console.error(console.describe(error))
        console.drop_unwritable_output()
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    finally:
        logger.removeHandler(handler)
    return status or 0
