"""Samples to text, side by side with other engines.

    python benchmarks/transcription.py DATA [--head ctc|tdt] [--engines ...] [--chart FILE.svg]

DATA is a manifest or a LibriSpeech folder. Engines take turns, and each one's best round counts.
The first run converts the checkpoints for the peers, which takes a few minutes and 10 GiB.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import peers
import platformdirs
import torch

import synthformer
from synthformer.audio.reading import read_audio
from synthformer.text.data import read_data
from synthformer.text.error_rates import word_errors

RATE = 16_000
FAILED_WER = 50  # such a run is left out of the chart


def ours(head, precision):
    recognizer = synthformer.load(peers.MODELS[head], device="cpu", precision=precision)
    return lambda clips: [t.text for t in recognizer.transcribe_many(clips, sample_rate=RATE)]


ENGINES = {
    "synthformer": lambda head, _: ours(head, "auto"),
    "onnxruntime-int8": peers.onnx_engine,
    "onnxruntime-int8-one-call": lambda head, folder: peers.onnx_engine(head, folder, workers=1),
    "openvino-int8": peers.openvino_engine,
    "pytorch-int8": peers.pytorch_engine,
    "transformers-bfloat16": lambda head, _: peers.transformers_engine(head),
    "openvino-float32": lambda head, folder: peers.openvino_engine(head, folder, int8=False),
    "transformers-float32": lambda head, _: peers.transformers_engine(head, torch.float32),
    "synthformer-float32": lambda head, _: ours(head, "float32"),
}


class Result(NamedTuple):
    engine: str
    speed: float  # seconds of audio a second
    wer: float
    clip_milliseconds: float


def timed(engine, clips):
    time.sleep(0.1)  # lets the threads of the last engine stop spinning
    start = time.perf_counter()
    texts = engine(clips)
    return time.perf_counter() - start, texts


def compare(engines, clips, references, rounds):
    five_seconds = [min(clips, key=lambda clip: abs(len(clip) - 5 * RATE))]
    for engine in engines.values():
        engine([max(clips, key=len), *clips[:3]])
    runs, latencies = ({name: [] for name in engines} for _ in range(2))
    for _ in range(rounds):
        for name, engine in engines.items():
            runs[name].append(timed(engine, clips))
            latencies[name] += [timed(engine, five_seconds)[0] for _ in range(3)]
    for name in engines:
        elapsed, texts = min(runs[name])
        speed, wer = sum(map(len, clips)) / RATE / elapsed, word_errors(references, texts).rate
        yield Result(name, speed, 100 * wer, 1000 * statistics.median(latencies[name]))


def draw(results, path):
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    size = 4.5 * len(results), 2.6
    figure, panels = pyplot.subplots(1, len(results), figsize=size, squeeze=False, sharex=True)
    for panel, (head, rows) in zip(panels[0], results.items(), strict=True):
        rows = sorted((row for row in rows if row.wer < FAILED_WER), key=lambda row: row.speed)
        colours = ["#1f6feb" if "synthformer" in row.engine else "#9aa4af" for row in rows]
        bars = panel.barh([row.engine for row in rows], [row.speed for row in rows], color=colours)
        panel.bar_label(bars, fmt="%.0f", padding=3)
        panel.set_title(peers.MODELS[head], fontsize="medium")
        panel.set_xlabel(f"Seconds of audio a second, on {peers.CORES} cores")
        panel.spines[["top", "right"]].set_visible(False)
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--head", nargs="+", default=["ctc", "tdt"], choices=peers.MODELS)
    parser.add_argument("--engines", nargs="+", default=list(ENGINES)[:6], choices=ENGINES)
    parser.add_argument("--utterances", type=int, default=66)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--graphs", default=platformdirs.user_cache_dir("synthformer-benchmarks"))
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()

    rows = read_data(arguments.data)
    rows = rows[:: max(len(rows) // arguments.utterances, 1)][: arguments.utterances]
    clips, references = [read_audio(row.clip) for row in rows], [row.text for row in rows]
    print(f"{len(clips)} utterances, {sum(map(len, clips)) / RATE:.0f} s, {peers.CORES} cores")
    print("| Head | Engine | Seconds of audio a second | WER | One 5 s clip, ms |")
    results = {}
    for head in arguments.head:
        engines = {name: ENGINES[name](head, arguments.graphs) for name in arguments.engines}
        results[head] = list(compare(engines, clips, references, arguments.rounds))
        for result in results[head]:
            print("| {} | {} | {:.1f} | {:.2f} | {:.0f} |".format(head, *result), flush=True)
        engines.clear()
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
