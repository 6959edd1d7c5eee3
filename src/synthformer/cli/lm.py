"""synthformer lm train, score and generate."""

import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from synthformer.cli import console, options
from synthformer.cli.training_options import Output, Precision
from synthformer.errors import DataError
from synthformer.text.plain import read_text

app = typer.Typer(help="Train, score and sample a Synthesizer language model.")

TextFile = Annotated[Path, typer.Argument(metavar="TEXT", help="A text file, in any language.")]
Model = Annotated[str, typer.Option(metavar="DIR", help="A folder from `synthformer lm train`.")]


def _count(description: str) -> Any:
    return typer.Option(metavar="N", min=1, help=description)


@app.command()
def train(
    text: TextFile,
    output: Output,
    mixer: Annotated[
        str, typer.Option(metavar="NAME", help="A mixer, or a mixture such as dense+attention.")
    ] = "dense",
    max_minutes: Annotated[
        float | None,
        typer.Option(metavar="N", help="For the whole command.  [default: 5, without --steps]"),
    ] = None,
    steps: Annotated[int | None, _count("Stop after this many steps.")] = None,
    valid: Annotated[
        Path | None,
        typer.Option(metavar="TEXT", help="Picks the best model.  [default: a little of TEXT]"),
    ] = None,
    dim: Annotated[int | None, _count("The model's width.")] = None,
    layers: Annotated[int | None, _count("Synthesizer blocks.")] = None,
    heads: Annotated[int | None, _count("Heads a block.")] = None,
    context: Annotated[int | None, _count("Bytes that the model sees.")] = None,
    dropout: Annotated[float | None, typer.Option(metavar="P", help="From 0 to below 1.")] = None,
    batch_size: Annotated[int | None, _count("Windows a step, over all processes.")] = None,
    learning_rate: Annotated[float | None, typer.Option(metavar="RATE", help="The peak.")] = None,
    device: options.Device = "auto",
    precision: Precision = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For weights, batches and dropout.")] = 0,
) -> None:
    """Train on a text file. The same command resumes a run that was stopped."""
    started = time.monotonic()
    content, validation = _read(text), None if valid is None else _read(valid)

    from synthformer import lm
    from synthformer.cli.training_progress import is_first_process, training_progress

    shape = _given(dim=dim, layers=layers, heads=heads, context=context, dropout=dropout)
    with training_progress() as on_progress:
        summary = lm.train(
            content,
            output,
            lm.LanguageConfig(mixer, **shape),
            valid=validation,
            batch_size=batch_size,
            optimization=replace(
                lm.OPTIMIZATION, **_given(steps=steps, learning_rate=learning_rate)
            ),
            settings=lm.RunSettings(max_minutes, device, precision or "auto", seed),
            on_progress=on_progress,
            started=started,
        )
    if is_first_process():
        quality = "".join(f", {bits:.3f} bits a byte" for bits in summary.scores.values())
        kept = f"step {summary.best_step} of {summary.steps}{quality}"
        console.note(f"{output} holds the best model ({kept}).")


@app.command()
def score(
    text: TextFile, model: Model, as_json: options.Json = False, device: options.Device = "auto"
) -> None:
    """Measure how well a model predicts a text file."""
    content = _read(text)

    from synthformer import lm

    language_model = lm.load(model, device)
    with console.ProgressBar(text.name, total=len(content.encode())) as bar:
        result = lm.score(language_model, content, bar.advance)
    if as_json:
        print(json.dumps(asdict(result)))
        return
    print(f"{result.bits_per_byte:.3f} bits a byte, over {result.bytes:,} bytes")
    by_word = f", {result.word_perplexity:,.6g} a word" if result.word_perplexity else ""
    print(f"Perplexity: {result.byte_perplexity:.3f} a byte{by_word}")


@app.command()
def generate(
    model: Model,
    prompt: Annotated[str, typer.Option(metavar="WORDS", help="The text to continue.")] = "",
    length: Annotated[int, _count("Characters to add.")] = 500,
    temperature: Annotated[
        float, typer.Option(metavar="T", help="Higher is bolder; 0 always takes the likeliest.")
    ] = 0.8,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Repeats a sample.")] = None,
) -> None:
    """Print a prompt and its continuation."""
    from synthformer import lm

    characters = lm.generate(
        lm.load(model), prompt, length=length, temperature=temperature, seed=seed
    )
    print(prompt, end="")
    for character in characters:
        print(
            character if character in "\n\t" else console.printable(character), end="", flush=True
        )
    print()


def _read(path: Path) -> str:
    content = read_text(path)
    if not content or content.isspace():
        raise DataError(f"{path} holds no text.")
    return content


def _given(**values: Any) -> dict[str, Any]:
    """The options that were given. The library holds the defaults of the others."""
    return {name: value for name, value in values.items() if value is not None}
