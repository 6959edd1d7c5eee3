"""Samples to text, side by side with other engines.

    python benchmarks/transcription.py DATA [--head ctc|tdt] [--engines ...]

DATA is a manifest or a LibriSpeech folder. Engines take turns, and each one's best round counts.
The first run exports the ONNX graphs, which takes a few minutes and 10 GiB.
"""

import argparse
import statistics
import time
from pathlib import Path

import peers
import platformdirs
import torch

import synthformer
from synthformer.audio.reading import read_audio
from synthformer.text.data import read_data
from synthformer.text.error_rates import word_errors

RATE = 16_000


def ours(head, precision):
    recognizer = synthformer.load(peers.MODELS[head], device="cpu", precision=precision)
    return lambda clips: [t.text for t in recognizer.transcribe_many(clips, sample_rate=RATE)]


ENGINES = {
    "synthformer": lambda head, _: ours(head, "auto"),
    "onnx-workers": lambda head, folder: peers.onnx_engine(head, folder),
    "onnx-threads": lambda head, folder: peers.onnx_engine(head, folder, workers=1),
    "transformers-bfloat16": lambda head, _: peers.transformers_engine(head),
    "transformers-float32": lambda head, _: peers.transformers_engine(head, torch.float32),
    "synthformer-float32": lambda head, _: ours(head, "float32"),
}


def timed(engine, clips):
    start = time.perf_counter()
    texts = engine(clips)
    return time.perf_counter() - start, texts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--head", nargs="+", default=["ctc", "tdt"], choices=peers.MODELS)
    parser.add_argument("--engines", nargs="+", default=list(ENGINES)[:4], choices=ENGINES)
    parser.add_argument("--utterances", type=int, default=66)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--onnx", default=platformdirs.user_cache_dir("synthformer-benchmarks"))
    arguments = parser.parse_args()

    rows = read_data(arguments.data)
    rows = rows[:: max(len(rows) // arguments.utterances, 1)][: arguments.utterances]
    clips = [read_audio(row.clip) for row in rows]
    seconds = sum(map(len, clips)) / RATE
    five_seconds = min(clips, key=lambda clip: abs(len(clip) - 5 * RATE))
    print(f"{len(clips)} utterances, {seconds:.0f} s, {peers.CORES} cores")
    print("| Head | Engine | Seconds of audio a second | WER | One 5 s clip, ms |")
    for head in arguments.head:
        engines = {name: ENGINES[name](head, arguments.onnx) for name in arguments.engines}
        for engine in engines.values():
            engine([max(clips, key=len), *clips[:3]])
        rounds = [
            {name: timed(engine, clips) for name, engine in engines.items()}
            for _ in range(arguments.rounds)
        ]
        for name, engine in engines.items():
            elapsed, texts = min(one[name] for one in rounds)
            wer = 100 * word_errors([row.text for row in rows], texts).rate
            latency = 1000 * statistics.median(timed(engine, [five_seconds])[0] for _ in range(7))
            print(
                f"| {head} | {name} | {seconds / elapsed:.1f} | {wer:.2f} | {latency:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
