"""`synthformer evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from synthformer.cli import console, options
from synthformer.cli.option_groups import with_option_groups

_MOST_HEADERS_READ = 500  # enough to estimate the time left


@with_option_groups
def evaluate(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A manifest, a CSV or TSV, or a LibriSpeech folder."),
    ],
    as_json: options.Json = False,
    worst: Annotated[
        int, typer.Option("--worst", metavar="N", min=0, help="Utterances to show, worst first.")
    ] = 5,
    *,
    decoding: options.Decoding,
    loading: options.Loading,
) -> None:
    """Measure a model's word error rate and speed on labelled speech."""
    from synthformer.audio.reading import estimate_duration
    from synthformer.evaluation import report, scoring
    from synthformer.text.data import read_data

    keywords = decoding.keywords()
    with console.Failures() as fail:
        utterances = read_data(data, on_bad_row=fail)
        recognizer = loading.load()
        step = len(utterances) // _MOST_HEADERS_READ + 1
        durations = (
            None if row % step else estimate_duration(each.clip)
            for row, each in enumerate(utterances)
        )
        with console.ProgressBar("Transcribing", console.total(durations)) as bar:
            evaluation = scoring.evaluate(
                recognizer, utterances, on_bad_row=fail, progress=bar.advance, **keywords
            )
        if as_json:
            print(json.dumps(report.to_record(evaluation, worst, fail.count), ensure_ascii=False))
        else:
            for line in report.to_lines(evaluation, worst, fail.count):
                print(console.printable(line))
