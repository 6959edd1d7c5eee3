"""`synthformer stream`."""

import sys
from contextlib import closing
from typing import Annotated, Literal

import typer

from synthformer.cli import options
from synthformer.cli.option_groups import with_option_groups
from synthformer.errors import AudioError


@with_option_groups
def stream(
    source: Annotated[
        str, typer.Argument(metavar="PIPE|-", help="A named pipe or a file; - is standard input.")
    ] = "-",
    format: Annotated[
        Literal["text", "json"],
        typer.Option("--format", "-f", help="json gives a line to each change, with word times."),
    ] = "text",
    sample_rate: Annotated[
        int | None,
        typer.Option(
            "--sample-rate", metavar="HZ", help="Of bare 16-bit mono samples.  [default: 16000]"
        ),
    ] = None,
    *,
    hints: options.Hints,
    loading: options.Loading,
) -> None:
    """Transcribe a pipe as it arrives: WAV, Ogg, MP3 and the like, or bare 16-bit samples."""
    from synthformer.audio.samples import check_sample_rate
    from synthformer.cli.stream_backlog import Backlog
    from synthformer.cli.stream_display import choose_display

    if sample_rate is not None:
        check_sample_rate(sample_rate)
    if source == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise AudioError("Nothing is piped in: try arecord -f S16_LE -r 16000 | synthformer stream")
    keywords = hints.keywords()
    backlog = Backlog(source, sample_rate)
    recognizer = loading.load()
    with closing(choose_display(format)) as display, backlog.ending_on_signals():
        live = recognizer.stream(provisional=display.shows_provisional, **keywords)
        shown = 0
        for samples in backlog:
            update = live.feed(samples)
            display.show(update.final, update.provisional, update.silent)
            shown += len(update.final)
        display.show(live.finish().words[shown:], provisional=(), silent=True)
    if backlog.error:
        raise backlog.error
