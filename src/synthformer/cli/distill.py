"""synthformer distill"""

import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from synthformer.cli import console
from synthformer.cli.options import Device, Model
from synthformer.cli.training_options import MaxMinutes, Output
from synthformer.errors import OptionError


def distill(
    data: Annotated[
        Path, Argument(metavar="DATA", help="A folder of audio, a manifest or a table. No text.")
    ],
    output: Output,
    model: Model = None,
    layers: Annotated[
        str, Option(metavar="N|all", help="How many layers to replace, the easiest first.")
    ] = "all",
    max_minutes: MaxMinutes = None,
    device: Device = "auto",
    precision: Annotated[
        Literal["auto", "float32"],
        Option(help="The arithmetic; auto is the fastest that is accurate."),
    ] = "auto",
    seed: Annotated[int, Option(metavar="N")] = 0,
) -> None:
    """Replace a model's attention with Synthesizer mixers. The same command resumes it."""
    started = time.monotonic()
    try:
        count: int | Literal["all"] = "all" if layers.lower() == "all" else int(layers)
    except ValueError:
        raise OptionError(f"--layers takes a count of layers or all, not {layers!r}.") from None
    from synthformer.cli.training_progress import training_progress
    from synthformer.recognition.loading import DEFAULT_MODEL
    from synthformer.training.distillation import api

    with training_progress() as on_progress:
        report = api.distill(
            data,
            output,
            model=model or DEFAULT_MODEL,
            layers=count,
            max_minutes=max_minutes,
            device=device,
            precision=precision,
            seed=seed,
            on_progress=on_progress,
            started=started,
        )
    console.note(
        f"{output} holds the student, with `local` mixers in layers "
        f"{', '.join(map(str, report.layers))}, fitted on {report.fitted_minutes:.1f} minutes."
    )
    differences = report.differences
    print(
        f"The student differs from its teacher in {differences.rate:.2%} of words "
        f"({differences.total} of {differences.length}), "
        f"on {report.held_out_minutes:.1f} minutes of audio that were set aside."
    )
