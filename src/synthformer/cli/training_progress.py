"""The progress bar of every command that trains."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from synthformer.training import progress as training

SMOOTHING = 0.1  # the newest step's share of the loss shown


def is_first_process() -> bool:
    """Under torchrun, only one process speaks."""
    return os.environ.get("RANK", "0") == "0"


@contextmanager
def training_progress() -> Iterator["training.OnProgress"]:
    """Yield the loop's callback. Validations get a line each, so a log file has them too."""
    if not is_first_process():
        logging.getLogger("synthformer").setLevel(logging.ERROR)
    console = Console(stderr=True, highlight=False, markup=False)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    hidden = not (console.is_terminal and is_first_process())
    losses: dict[str, float] = {}

    def show(progress: "training.Progress") -> None:
        if math.isfinite(progress.loss):
            loss = losses.get(progress.stage, progress.loss)
            losses[progress.stage] = loss + SMOOTHING * (progress.loss - loss)
        loss = losses.get(progress.stage, math.nan)
        status = f"{progress.stage} step {progress.step}, loss {loss:.3f}"
        bar.update(task, description=status, completed=progress.fraction)
        if progress.scores:
            scores = ", ".join(f"{name} {value:.4f}" for name, value in progress.scores.items())
            console.print(f"{progress.fraction:4.0%} {status}; validation {scores}", soft_wrap=True)

    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, disable=hidden
    ) as bar:
        task = bar.add_task("preparing", total=1.0)
        try:
            yield show
        except KeyboardInterrupt:
            if losses and is_first_process():
                console.print("Stopped. The same command resumes from the last checkpoint.")
            raise
