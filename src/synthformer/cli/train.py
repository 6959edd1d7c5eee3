"""synthformer train"""

import time
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from synthformer.cli import console
from synthformer.cli.training_options import MaxMinutes, Output, Precision


def train(
    data: Annotated[
        Path, Argument(metavar="DATA", help="A manifest, a table or a LibriSpeech folder.")
    ],
    output: Output,
    preset: Annotated[
        Literal["tiny", "s", "m", "l"] | None,
        Option(case_sensitive=False, help="The size to train from scratch.  [default: s]"),
    ] = None,
    from_model: Annotated[
        str | None, Option("--from", metavar="NAME|DIR", help="Fine-tune this model instead.")
    ] = None,
    mixer: Annotated[
        str | None,
        Option(metavar="NAME", help="attention, local or attention+local.  [default: attention]"),
    ] = None,
    head: Annotated[
        Literal["ctc", "rnnt", "tdt"] | None,
        Option(case_sensitive=False, help="[default: ctc for tiny, rnnt for s, m and l]"),
    ] = None,
    causal: Annotated[
        bool, Option("--causal", help="Hear nothing ahead, so as to stream with little delay.")
    ] = False,
    valid: Annotated[
        Path | None,
        Option(metavar="DATA", help="Chooses the best model.  [default: 5% of DATA, held out]"),
    ] = None,
    max_minutes: MaxMinutes = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="[default: 100 epochs, or 5 with --from]")
    ] = None,
    freeze_layers: Annotated[
        int | None, Option(metavar="N", help="With --from: leave the lowest N layers as they are.")
    ] = None,
    new_vocabulary: Annotated[
        bool, Option("--new-vocabulary", help="With --from: train a new tokenizer and head.")
    ] = False,
    skip_bad_lines: Annotated[
        bool, Option("--skip-bad-lines", help="Report unusable lines, and train on the rest.")
    ] = False,
    device: Annotated[str | None, Option(metavar="NAME", help="auto, cpu or cuda[:N].")] = None,
    precision: Precision = None,
    seed: Annotated[int | None, Option(metavar="N", help="[default: 0]")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Settings that override the defaults.")
    ] = None,
) -> None:
    """Train or fine-tune a speech model on labelled audio. The same command resumes it."""
    started = time.monotonic()
    from synthformer.cli.training_progress import is_first_process, training_progress
    from synthformer.training.speech import api

    with training_progress() as on_progress:
        summary = api.train(
            data,
            output,
            preset=preset,
            from_model=from_model,
            mixer=mixer,
            head=head,
            causal=causal or None,
            valid=valid,
            max_minutes=max_minutes,
            steps=steps,
            freeze_layers=freeze_layers,
            new_vocabulary=new_vocabulary or None,
            skip_bad_lines=skip_bad_lines or None,
            device=device,
            precision=precision,
            seed=seed,
            config=config,
            on_progress=on_progress,
            started=started,
        )
    if is_first_process():
        console.note(
            f"{output} holds the model of step {summary.best_step} of {summary.steps}, "
            f"with a validation WER of {summary.scores['wer']:.2%}."
        )
