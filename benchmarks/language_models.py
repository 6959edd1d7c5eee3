"""The Synthesizer paper's language-model comparison, at small scale on WikiText-2.

python benchmarks/language_models.py TRAIN.txt TEST.txt --plot docs/images/language-models.svg
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch
from matplotlib.figure import Figure

from synthformer import lm
from synthformer.evaluation.mixing_plot import save_figure
from synthformer.text.plain import read_text
from synthformer.training.progress import OnProgress, Summary

# Perplexity on LM1B in Tay et al. (2020), where they report one.
PAPER = {
    "dense+attention": 37.27,
    "attention": 38.21,
    "random+attention": 40.05,
    "random": 40.60,
    "dense": 40.88,
    "factorized-dense": 41.20,
    "factorized-random": 42.40,
    "fixed": 50.52,
    "per-position": None,
    "local": None,
}
SHAPE = lm.LanguageConfig(dim=128, layers=3, heads=4, context=64)
BATCH_SIZE = 16
SPEED_ROUNDS, SPEED_STEPS = 3, 12


@dataclass(frozen=True)
class Result:
    mixer: str
    score: lm.TextScore
    parameters: int
    tokens_a_second: float


def train(
    text: str,
    folder: Path,
    mixer: str,
    steps: int,
    seed: int,
    on_progress: OnProgress | None = None,
) -> Summary:
    return lm.train(
        text,
        folder,
        replace(SHAPE, mixer=mixer),
        batch_size=BATCH_SIZE,
        optimization=replace(lm.OPTIMIZATION, steps=steps, validations=1),
        settings=lm.RunSettings(device="cpu", seed=seed),
        on_progress=on_progress,
    )


def training_speeds(text: str, mixers: list[str]) -> dict[str, float]:
    """Tokens a second of one core's time, from the median step of short runs taken in turns."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    seconds = {mixer: [] for mixer in mixers}
    for mixer in mixers * SPEED_ROUNDS:
        seconds[mixer] += step_seconds(text[:20_000], mixer)
    torch.set_num_threads(threads)
    return {mixer: BATCH_SIZE * SHAPE.context / median(seconds[mixer]) for mixer in mixers}


def step_seconds(text: str, mixer: str) -> list[float]:
    ends = []
    with tempfile.TemporaryDirectory() as folder:
        train(text, Path(folder), mixer, SPEED_STEPS, 0, lambda _: ends.append(time.process_time()))
    return [later - earlier for earlier, later in pairwise(ends)]


def measure(mixer: str, folder: Path, test: str, speed: float) -> Result:
    model = lm.load(folder)
    parameters = sum(weight.numel() for weight in model.parameters())
    return Result(mixer, lm.score(model, test), parameters, speed)


def table_row(result: Result) -> str:
    paper = PAPER.get(result.mixer)
    return (
        f"| `{result.mixer}` | {result.score.bits_per_byte:.3f} "
        f"| {result.score.word_perplexity:,.0f} | {result.parameters / 1e6:.2f}M "
        f"| {result.tokens_a_second:,.0f} | {f'{paper:.2f}' if paper else ''} |"
    )


def draw(results: list[Result]) -> Figure:
    results = sorted(results, key=lambda result: -result.score.bits_per_byte)
    names = [result.mixer for result in results]
    figure = Figure((9, 3.6), layout="constrained")
    quality, speed = figure.subplots(1, 2, sharey=True)
    bits = [result.score.bits_per_byte for result in results]
    quality.plot(bits, names, "o")
    for name, value in zip(names, bits, strict=True):
        quality.annotate(f"{value:.3f}", (value, name), (7, -3), textcoords="offset points")
    quality.set(title="Bits a byte (lower is better)", xmargin=0.15)
    bars = speed.barh(names, [result.tokens_a_second for result in results])
    speed.bar_label(bars, fmt="{:,.0f}", padding=3)
    speed.set(title="Training tokens a second, one core", xmargin=0.2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--mixers", nargs="+", default=list(PAPER))
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--test-lines", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--folder", type=Path, default=Path("wikitext-runs"), help="runs resume here"
    )
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    text = read_text(arguments.train)
    test = "".join(read_text(arguments.test).splitlines(keepends=True)[: arguments.test_lines])

    folders = {mixer: arguments.folder / mixer for mixer in arguments.mixers}
    for mixer, folder in folders.items():
        print(mixer, train(text, folder, mixer, arguments.steps, arguments.seed), file=sys.stderr)
    speeds = training_speeds(text, arguments.mixers)
    results = [measure(mixer, folder, test, speeds[mixer]) for mixer, folder in folders.items()]

    print("| Mixer | Bits a byte | Word perplexity | Parameters | Tokens a second | Paper |")
    print("|---|---|---|---|---|---|")
    for result in sorted(results, key=lambda result: result.score.bits_per_byte):
        print(table_row(result))
    if arguments.plot:
        save_figure(draw(results), arguments.plot)


if __name__ == "__main__":
    main()
