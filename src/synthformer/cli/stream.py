"""`synthformer stream`."""

import sys
from contextlib import closing
from typing import Annotated, Literal

import typer

from synthformer.cli import options
from synthformer.errors import AudioError


def stream(
    source: Annotated[
        str, typer.Argument(metavar="PIPE|-", help="A named pipe or a file; - is standard input.")
    ] = "-",
    model: options.Model = None,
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
    language: options.Language = None,
    hotwords: options.Hotwords = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
) -> None:
    """Transcribe a pipe as it arrives: WAV, Ogg, MP3 and the like, or bare 16-bit samples."""
    from synthformer.audio.samples import check_sample_rate
    from synthformer.cli.stream_backlog import Backlog
    from synthformer.cli.stream_display import choose_display
    from synthformer.text.hotwords import read_hotwords

    if sample_rate is not None:
        check_sample_rate(sample_rate)
    if source == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise AudioError("Nothing is piped in: try arecord -f S16_LE -r 16000 | synthformer stream")
    phrases = read_hotwords(hotwords) if hotwords else []
    backlog = Backlog(source, sample_rate)
    recognizer = options.load_recognizer(model, device, precision, threads)
    with closing(choose_display(format)) as display, backlog.ending_on_signals():
        live = recognizer.stream(
            language=language, hotwords=phrases, provisional=display.shows_provisional
        )
        shown = 0
        for samples in backlog:
            update = live.feed(samples)
            display.show(update.final, update.provisional, update.silent)
            shown += len(update.final)
        display.show(live.finish().words[shown:], (), True)
    if backlog.error:
        raise backlog.error
