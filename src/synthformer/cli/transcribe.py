"""`synthformer transcribe`."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from synthformer.cli import console, options
from synthformer.cli.option_groups import with_option_groups
from synthformer.errors import AudioError, OptionError, SynthformerError
from synthformer.text.formats import Format

if TYPE_CHECKING:
    from synthformer.cli.destinations import Destination
    from synthformer.cli.recordings import Recording
    from synthformer.recognition.recognizer import Recognizer


@with_option_groups
def transcribe(
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="FILE|DIR|-", help="Audio or video; - is standard input."),
    ],
    format: Annotated[
        Format | None,
        typer.Option(
            "--format", "-f", case_sensitive=False, help="[default: as the output ends, or text]"
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE|DIR",
            help="Write here, not to standard output. A run that was stopped goes on from there.",
        ),
    ] = None,
    channels: Annotated[
        Literal["mix", "split"],
        typer.Option("--channels", help="split takes each channel for a speaker."),
    ] = "mix",
    *,
    decoding: options.Decoding,
    loading: options.Loading,
) -> None:
    """Turn recordings into text, JSON with word times, or subtitles."""
    from synthformer.cli.destinations import choose_destination
    from synthformer.cli.ledger import file_stamp
    from synthformer.cli.recordings import gather

    keywords = decoding.keywords() | {"channels": channels}
    hotwords = decoding.hotwords
    if hotwords and output and Path(output).is_file() and hotwords.samefile(output):
        raise OptionError(f"--output {output} is the hot-word list, which is never overwritten.")
    with console.Failures() as fail:
        recordings = gather(inputs, fail)
        if not recordings:
            return
        several = len(inputs) > 1 or recordings[0].name != inputs[0]  # or a folder
        # An earlier run's result stands only if all of these are the same.
        stamps = [file_stamp(Path(folder)) for folder in (loading.model, decoding.lm) if folder]
        settings = (loading.model, loading.precision, keywords, stamps)
        with choose_destination(recordings, several, output, format, settings) as destination:
            if destination.already_done:
                console.note(f"{destination.already_done} of the recordings are done already.")
            if durations := _check_headers(destination.pending, fail):
                _run(loading.load(), keywords, durations, destination, fail)


def _check_headers(
    recordings: list["Recording"], fail: Callable[[str], None]
) -> list[tuple["Recording", float | None]]:
    """The recordings that open, with their lengths: a bad one is told of before any waiting."""
    from synthformer.audio.reading import open_audio

    durations: list[tuple[Recording, float | None]] = []
    with console.ProgressBar("Opening", len(recordings)) as bar:
        for recording in recordings:
            bar.advance(1)
            if not recording.is_file:
                durations.append((recording, None))
                continue
            try:
                with open_audio(recording.name) as reader:
                    durations.append((recording, reader.duration))
            except AudioError as error:
                fail(str(error))
    return durations


def _run(
    recognizer: "Recognizer",
    keywords: dict[str, Any],
    durations: list[tuple["Recording", float | None]],
    destination: "Destination",
    fail: Callable[[str], None],
) -> None:
    recordings = [recording for recording, _ in durations]
    with console.ProgressBar("Transcribing", console.total(each for _, each in durations)) as bar:
        audios = (recording.audio for recording in recordings)
        results = recognizer.transcribe_each(audios, progress=bar.advance, **keywords)
        with closing(results):
            for recording, result in zip(recordings, results, strict=True):
                if isinstance(result, SynthformerError):
                    fail(str(result))
                    continue
                for warning in result.warnings:
                    console.warn(f"{recording.name}: {warning}")
                try:
                    with bar.hidden():
                        destination.write(recording, result)
                except SynthformerError as error:
                    fail(str(error))
