"""Students beside their teacher, on the tuned CPU path. The first model is the teacher.

python benchmarks/distillation.py accuracy TEACHER STUDENT --data dev-clean.jsonl dev-other.jsonl
python benchmarks/distillation.py utterances TEACHER STUDENT --data dev-other.jsonl
python benchmarks/distillation.py one-pass TEACHER STUDENT --data dev-other.jsonl --minutes 10
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

import synthformer
from synthformer.audio import SAMPLE_RATE
from synthformer.audio.reading import read_audio
from synthformer.backends.backend import build_backend
from synthformer.checkpoints.speech import SpeechCheckpoint
from synthformer.evaluation.scoring import evaluate
from synthformer.text.data import read_data

UTTERANCES, ROUNDS = 40, 3


def accuracy(models: list[str], data: list[Path]) -> None:
    for model in models:
        recognizer = synthformer.load(model, device="cpu")
        for path in data:
            result = evaluate(recognizer, read_data(path))
            words = result.words
            print(f"{model}, {path.stem}: WER {words.rate:.2%} ({words.total} of {words.length})")
            if len(result.words_by_language) > 1:
                rates = result.words_by_language.items()
                print("   ", ", ".join(f"{code} {errors.rate:.1%}" for code, errors in rates))


def utterances(models: list[str], data: Path) -> None:
    """Whole transcriptions on all cores. The models take turns, and each keeps its best round."""
    rows = read_data(data)
    arrays = [read_audio(row.clip) for row in rows[:: max(len(rows) // UTTERANCES, 1)]]
    recognizers = {model: synthformer.load(model, device="cpu") for model in models}
    best = dict.fromkeys(models, np.inf)
    for _ in range(ROUNDS):
        for model, recognizer in recognizers.items():
            began = time.perf_counter()
            recognizer.transcribe_many(arrays, sample_rate=SAMPLE_RATE)
            best[model] = min(best[model], time.perf_counter() - began)
    heard = sum(map(len, arrays)) / SAMPLE_RATE
    for model, seconds in best.items():
        print(f"{model}: {heard / seconds:.0f}x real time, {best[models[0]] / seconds:.2f}x")


def one_pass(models: list[str], data: Path, durations: list[float]) -> None:
    for minutes in durations:
        for model in models:
            # A process each, for its own peak of memory.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, gibibytes = pool.submit(_encode, model, data, minutes).result()
            print(f"{model}, {minutes:g} min: {seconds:.1f} s, peak {gibibytes:.2f} GiB")


@torch.inference_mode()
def _encode(name: str, data: Path, minutes: float) -> tuple[float, float]:
    """Subsampling and the encoder over one long utterance, on one core."""
    torch.set_num_threads(1)
    model = build_backend(SpeechCheckpoint.open(name), "cpu", "int8", 1).model
    speech = np.concatenate([read_audio(row.clip) for row in read_data(data)[:10]])
    short = model.features(torch.tensor(speech))
    model([short[:800]])
    features = short[torch.arange(round(minutes * 6000)) % len(short)]
    began = time.perf_counter()
    model([features])
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["accuracy", "utterances", "one-pass"])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", nargs="+", type=Path, required=True)
    parser.add_argument("--minutes", nargs="+", type=float, default=[10.0])
    options = parser.parse_args()
    if options.measure == "accuracy":
        accuracy(options.models, options.data)
    elif options.measure == "utterances":
        utterances(options.models, options.data[0])
    else:
        one_pass(options.models, options.data[0], options.minutes)


if __name__ == "__main__":
    main()
