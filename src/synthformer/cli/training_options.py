"""Options of every command that trains."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Output = Annotated[
    Path, Option("--output", metavar="DIR", help="A new folder, or that of a run to resume.")
]
MaxMinutes = Annotated[
    float | None, Option(metavar="N", help="Fit the whole command into this time.")
]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16"] | None,
    Option(help="The arithmetic.  [default: auto, the fastest]"),
]
