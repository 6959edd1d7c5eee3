"""Draw mixing matrices: a row of panels a layer, a column a head."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.clip import Clip
from synthformer.audio.reading import open_audio
from synthformer.errors import AudioError, DataError, OptionError, SynthformerError
from synthformer.files import atomic_write
from synthformer.models.language import LanguageModel, encode
from synthformer.models.mixing_matrices import mixing_matrices
from synthformer.models.speech import SpeechModel
from synthformer.nn.checks import check_not_negative

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

SHORTEST_SECONDS, LONGEST_SECONDS = 0.1, 30.0
MOST_LABELS = 64
LABEL_POINTS = 7
SPACES = {" ": "␣", "\n": "↵", "\t": "→"}


def plot_text(model: LanguageModel, text: str, layers: Sequence[int] = ()) -> "Figure":
    """The matrices for as much of the text's start as the model's context holds."""
    context = model.config.context
    data = encode(text[: 4 * context])
    if not data:
        raise DataError("The text is empty, so there is nothing to draw.")
    if len(data) > context:
        logger.info("Drawing the first %d bytes, which fill the model's context.", context)
    data = data[:context]
    tokens = torch.tensor([list(data)], device=model.tokens.weight.device)
    labels = _byte_labels(data) if len(data) <= MOST_LABELS else []
    inches = max(2.5, len(labels) * LABEL_POINTS / 72)
    span = (-0.5, len(data) - 0.5)
    figure = _draw(mixing_matrices(model, tokens, layers=layers), span, "bytes", inches)
    for axes in figure.axes[:-1] if labels else []:
        for axis in (axes.xaxis, axes.yaxis):
            # A "$" in the text must not start a formula.
            axis.set_ticks(range(len(labels)), labels, parse_math=False, family="monospace")
        axes.tick_params(length=0)
    return figure


def plot_recording(
    model: SpeechModel,
    path: str | PathLike[str],
    layers: Sequence[int] = (),
    start: float = 0.0,
    seconds: float = 10.0,
) -> "Figure":
    """The matrices for a stretch of a recording."""
    if not SHORTEST_SECONDS <= seconds <= LONGEST_SECONDS:
        raise OptionError(f"seconds={seconds} must be {SHORTEST_SECONDS} to {LONGEST_SECONDS:g}.")
    check_not_negative(start=start)
    samples = _read_at_most(Clip(Path(path), start), round(seconds * SAMPLE_RATE))
    if len(samples) < SHORTEST_SECONDS * SAMPLE_RATE:
        raise AudioError(f"{path} has under {SHORTEST_SECONDS} s of audio after {start:g} s.")
    features = model.features(torch.tensor(samples, device=next(model.parameters()).device))
    matrices = mixing_matrices(model, [features], layers=layers)
    frames = next(iter(matrices.values())).shape[1]
    return _draw(matrices, (start, start + frames * model.frame_seconds), "seconds", 2.0)


def save_figure(figure: "Figure", path: Path) -> None:
    """The suffix picks the format."""
    kind = path.suffix[1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise OptionError(f"{path} must end in .png, .svg or .pdf.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as draft, warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, which says enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(draft, format=kind)


def _read_at_most(clip: Clip, count: int) -> np.ndarray:
    samples = np.zeros(0, np.float32)
    with open_audio(clip) as reader:
        for block in reader:
            samples = np.concatenate([samples, block[0]])
            if len(samples) >= count:
                break
    return samples[:count]


def _draw(
    matrices: Mapping[int, Tensor], span: tuple[float, float], unit: str, inches: float
) -> "Figure":
    try:
        from matplotlib.colors import PowerNorm
        from matplotlib.figure import Figure
    except ImportError:
        raise SynthformerError(
            'Plots need matplotlib: in a clone, run pip install ".[plot]".'
        ) from None

    rows, columns = len(matrices), len(next(iter(matrices.values())))
    # Fixed margins, in inches: a layout engine takes minutes over 24 layers of 8 heads.
    width, height = columns * (inches + 0.35) + 1.6, rows * (inches + 0.5) + 0.7
    figure = Figure((width, height))
    margins = {"left": 0.8 / width, "right": 1 - 1.1 / width, "bottom": 0.8 / height}
    gaps = {"top": 1 - 0.4 / height, "wspace": 0.35 / inches, "hspace": 0.5 / inches}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | gaps)
    # Rows sum to one, so most weights are small: a square root keeps them visible.
    norm = PowerNorm(0.5, vmin=0, vmax=1)
    for panels, (layer, heads) in zip(grid, matrices.items(), strict=True):
        for head, (axes, matrix) in enumerate(zip(panels, heads, strict=True)):
            image = axes.imshow(matrix.numpy(), "magma", norm, extent=(*span, *span[::-1]))
            axes.set_title(f"layer {layer}, head {head}", fontsize=9, pad=3)
            axes.tick_params(labelsize=LABEL_POINTS)
    figure.supxlabel(f"input position ({unit})", y=0.2 / height)
    figure.supylabel(f"output position ({unit})", x=0.15 / width)
    bar = figure.add_axes(
        (1 - 0.9 / width, 1 - (0.4 + inches) / height, 0.15 / width, inches / height)
    )
    figure.colorbar(image, bar, label="weight")
    return figure


def _byte_labels(data: bytes) -> list[str]:
    """Each character stands at its first byte."""
    labels = []
    for character in data.decode(errors="ignore"):
        shown = SPACES.get(character, character if character.isprintable() else "?")
        labels += [shown, *"·" * (len(character.encode()) - 1)]
    return labels + ["·"] * (len(data) - len(labels))
