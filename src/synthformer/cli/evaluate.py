"""`synthformer evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from synthformer.cli import console, options


def evaluate(
    data: Annotated[
        Path,
        typer.Argument(metavar="DATA", help="A manifest, a CSV or TSV, or a LibriSpeech folder."),
    ],
    model: options.Model = None,
    as_json: options.Json = False,
    worst: Annotated[
        int, typer.Option("--worst", metavar="N", min=0, help="Utterances to show, worst first.")
    ] = 5,
    language: options.Language = None,
    hotwords: options.Hotwords = None,
    beam: options.Beam = 1,
    lm: options.LanguageModel = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    threads: options.Threads = None,
) -> None:
    """Measure a model's word error rate and speed on labelled speech."""
    from synthformer.audio.reading import estimate_duration
    from synthformer.evaluation import report, scoring
    from synthformer.text.data import read_data

    decoding = options.decoding(language, hotwords, beam, lm)
    with console.Failures() as fail:
        utterances = read_data(data, on_bad_row=fail)
        recognizer = options.load_recognizer(model, device, precision, threads)
        total = console.total(estimate_duration(each.clip) for each in utterances)
        with console.ProgressBar("Transcribing", total) as bar:
            evaluation = scoring.evaluate(
                recognizer, utterances, on_bad_row=fail, progress=bar.advance, **decoding
            )
        if as_json:
            print(json.dumps(report.to_record(evaluation, worst, fail.count), ensure_ascii=False))
        else:
            for line in report.to_lines(evaluation, worst, fail.count):
                print(console.printable(line))
