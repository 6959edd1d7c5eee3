"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from synthformer.decoding import WIDEST_BEAM
from synthformer.decoding.alphabets import language_code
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
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@dataclass(frozen=True)
class Loading:
    """Which recognizer to load, and how it runs."""

    model: Model = None
    device: Device = "auto"
    precision: Annotated[
        Literal["auto", "int8", "float32", "bfloat16"],
        typer.Option(help="The arithmetic; auto is the fastest that is accurate."),
    ] = "auto"
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Cores to use.  [default: all]")
    ] = None

    def load(self) -> "Recognizer":
        from synthformer import load

        named = () if self.model is None else (self.model,)
        return load(*named, device=self.device, precision=self.precision, threads=self.threads)


@dataclass(frozen=True)
class Hints:
    """What a user knows about the speech."""

    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="Keep to this language's alphabet, such as de."),
    ] = None
    hotwords: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Names and jargon to favour, one a line.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        """The recognizer's arguments. Call it before loading, so that a mistake shows at once."""
        return {
            "language": language_code(self.language) if self.language else None,
            "hotwords": read_hotwords(self.hotwords) if self.hotwords else [],
        }


@dataclass(frozen=True)
class Decoding(Hints):
    """The hints, and the searches that need a whole recording."""

    beam: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=WIDEST_BEAM, help="Hypotheses to keep; 1 is greedy."),
    ] = 1
    lm: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="Rescore with a model from `synthformer lm train`.",
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | {"beam": self.beam, "lm": self.lm}
