"""Messages and the progress bar, on standard error."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import typer

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever a file's name holds."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def note(message: str) -> None:
    # While a progress bar shows, sys.stderr is its stand-in, which writes above it.
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"Warning: {message}")


def error(message: str) -> None:
    note(f"Error: {message}")


def describe(fault: OSError) -> str:
    cause = fault.strerror or str(fault)
    return f"{fault.filename}: {cause}." if fault.filename else f"{cause}."


def drop_unwritable_output() -> None:
    """Without this, Python tries a closed pipe or a full disk again as it exits, and complains."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Failures:
    """Call it to report a fault and carry on. Any fault makes the command's status 1."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, message: str) -> None:
        self.count += 1
        error(message)

    def __enter__(self) -> "Failures":
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if self.count and raised is None:
            raise typer.Exit(1)


class LogHandler(logging.Handler):
    """Shows what the library logs."""

    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else note)(record.getMessage())


def total(amounts: Iterable[float | None]) -> float | None:
    """The sum for a progress bar, with each unknown amount taken as average."""
    amounts = list(amounts)
    known = [amount for amount in amounts if amount is not None]
    return sum(known) * len(amounts) / len(known) if known else None


class ProgressBar:
    """Work done and time left. It shows only on a terminal, and leaves nothing behind."""

    def __init__(self, description: str, total: float | None) -> None:
        from rich import progress
        from rich.console import Console

        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=120,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._progress.add_task(printable(description), total=total)

    def __enter__(self) -> "ProgressBar":
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._progress.disable:
            self._progress.stop()

    def advance(self, amount: float) -> None:
        self._progress.advance(self._task, amount)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Step aside while results are printed to the same terminal."""
        if not sys.stdout.isatty():
            yield
            return
        self.__exit__()
        yield
        self.__enter__()
