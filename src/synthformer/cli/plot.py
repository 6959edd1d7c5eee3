"""synthformer plot."""

from pathlib import Path
from typing import Annotated

import typer

from synthformer.cli import console, options
from synthformer.errors import OptionError
from synthformer.text.plain import read_text


def plot(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            exists=True,
            dir_okay=False,
            help="A recording for a speech model, or a text file for a language model.",
        ),
    ] = None,
    text: Annotated[str | None, typer.Option(metavar="WORDS", help="In place of a file.")] = None,
    model: options.Model = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf.")] = Path(
        "mixing.png"
    ),
    layer: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Counted from 0; repeat it for several.  [default: all]"),
    ] = None,
    start: Annotated[float, typer.Option(metavar="S", help="Seconds into a recording.")] = 0.0,
    seconds: Annotated[float, typer.Option(metavar="S", help="Of a recording, up to 30.")] = 10.0,
) -> None:
    """Draw a model's mixing matrices, by layer and head."""
    if (file is None) == (text is None):
        raise OptionError("Give either a FILE or --text.")
    if text is not None and model is None:
        raise OptionError("--text needs --model, with a folder from `synthformer lm train`.")

    from synthformer.checkpoints.folder import CONFIG, read_settings
    from synthformer.checkpoints.hub import fetch
    from synthformer.checkpoints.language import load_language_model
    from synthformer.checkpoints.speech import load_speech_model
    from synthformer.evaluation.mixing_plot import plot_recording, plot_text, save_figure
    from synthformer.recognition.loading import DEFAULT_MODEL

    model, layers = model or DEFAULT_MODEL, sorted(set(layer or ()))
    if file is None or read_settings(fetch(model, (CONFIG,))).get("kind") == "language":
        content = read_text(file) if file else text or ""
        figure = plot_text(load_language_model(model), content, layers)
    else:
        figure = plot_recording(load_speech_model(model)[0], file, layers, start, seconds)
    save_figure(figure, output)
    console.note(f"Wrote {output}.")
