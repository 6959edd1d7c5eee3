"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from synthformer.text.hotwords import read_hotwords

if TYPE_CHECKING:
    from synthformer.recognition.recognizer import Recognizer

Model = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="NAME|DIR",
        help="A Hugging Face name or a model folder.  [default: nvidia/parakeet-tdt-0.6b-v3]",
    ),
]
Device = Annotated[str, typer.Option("--device", metavar="NAME", help="auto, cpu or cuda[:N].")]
Precision = Annotated[
    Literal["auto", "int8", "float32", "bfloat16"],
    typer.Option("--precision", help="The arithmetic; auto is the fastest that is accurate."),
]
Threads = Annotated[
    int | None,
    typer.Option("--threads", metavar="N", min=1, help="Cores to use.  [default: all]"),
]
Language = Annotated[
    str | None,
    typer.Option(
        "--language", metavar="CODE", help="Keep to this language's alphabet, such as de."
    ),
]
Hotwords = Annotated[
    Path | None,
    typer.Option("--hotwords", metavar="FILE", help="Names and jargon to favour, one a line."),
]
Beam = Annotated[
    int, typer.Option("--beam", metavar="N", min=1, help="Hypotheses to keep; 1 is greedy.")
]
LanguageModel = Annotated[
    Path | None,
    typer.Option(
        "--lm",
        metavar="DIR",
        exists=True,
        file_okay=False,
        help="Rescore with a model from `synthformer lm train`.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def load_recognizer(
    model: str | None, device: str, precision: str, threads: int | None
) -> "Recognizer":
    from synthformer import load

    named = () if model is None else (model,)
    return load(*named, device=device, precision=precision, threads=threads)


def decoding(
    language: str | None, hotwords: Path | None, beam: int, lm: Path | None
) -> dict[str, Any]:
    """The recognizer's keyword arguments for these options."""
    phrases = read_hotwords(hotwords) if hotwords else []
    return {"language": language, "hotwords": phrases, "beam": beam, "lm": lm}
