"""Streams against offline transcription, on the chapters of a LibriSpeech manifest joined up.

python benchmarks/streaming.py accuracy dev-other.jsonl --chapters 10
python benchmarks/streaming.py live dev-other.jsonl --chapters 3
python benchmarks/streaming.py memory dev-other.jsonl --model runs/causal
"""

import argparse
import resource
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import untidy_recordings
from untidy_recordings import Recording

import synthformer
from synthformer.audio import SAMPLE_RATE
from synthformer.audio.samples import Samples
from synthformer.recognition.loading import DEFAULT_MODEL
from synthformer.text.error_rates import word_errors


def blocks(samples: Samples, size: int = SAMPLE_RATE // 10) -> Iterator[Samples]:
    return (samples[start : start + size] for start in range(0, len(samples), size))


def accuracy(recognizer: synthformer.Recognizer, chapters: list[Recording]) -> None:
    """Word error rates, and how much audio follows each word before it is final."""
    arrays = [chapter.samples for chapter in chapters]
    offline = recognizer.transcribe_many(arrays, sample_rate=SAMPLE_RATE)
    streamed, delays = [], []
    for samples in arrays:
        stream, count = recognizer.stream(provisional=False), 0
        for block in blocks(samples):
            final = stream.feed(block).final
            delays += [stream.duration - word.end for word in final]
            count += len(final)
        streamed.append(stream.finish())
        delays += [stream.duration - word.end for word in streamed[-1].words[count:]]
    references = [chapter.text for chapter in chapters]
    for name, transcripts in (("offline", offline), ("streamed", streamed)):
        errors = word_errors(references, [transcript.text for transcript in transcripts])
        print(f"{name}: WER {errors.rate:.2%}, {errors}")
    same = sum(one.text == other.text for one, other in zip(offline, streamed, strict=True))
    print(f"{same} of {len(chapters)} texts are equal, over {seconds_of(chapters):.0f} s")
    print(describe(delays))


def live(recognizer: synthformer.Recognizer, chapters: list[Recording]) -> None:
    """Speed in blocks of 0.1 s, and the delays that a speaker would see, computation included."""
    recognizer.transcribe(chapters[0].samples[: 5 * SAMPLE_RATE], sample_rate=SAMPLE_RATE)
    for provisional in (True, False):
        delays, busy = [], 0.0
        for chapter in chapters:
            stream, clock = recognizer.stream(provisional=provisional), 0.0
            for block in blocks(chapter.samples):
                started = time.perf_counter()
                final = stream.feed(block).final
                spent = time.perf_counter() - started
                busy, clock = busy + spent, max(clock, stream.duration) + spent
                delays += [clock - word.end for word in final]
            started = time.perf_counter()
            stream.finish()
            busy += time.perf_counter() - started
        speed = seconds_of(chapters) / busy
        print(f"provisional={provisional}: {speed:.1f}x real time; {describe(delays)}")
    hiss = np.random.default_rng(0).normal(0, 0.01, 300 * SAMPLE_RATE).astype(np.float32)
    stream, started = recognizer.stream(), time.process_time()
    for block in blocks(hiss):
        stream.feed(block)
    print(f"steady noise: {(time.process_time() - started) / stream.duration:.2%} of a core")


def memory(recognizer: synthformer.Recognizer, chapters: list[Recording]) -> None:
    """Peak memory as one stream runs for an hour."""
    stream = recognizer.stream(provisional=False)
    endless = (block for one in cycle(chapters) for block in blocks(one.samples, 2 * SAMPLE_RATE))
    for minutes in range(10, 61, 10):
        while stream.duration < 60 * minutes:
            stream.feed(next(endless))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{minutes} min: {peak:.0f} MiB", flush=True)


def seconds_of(chapters: list[Recording]) -> float:
    return sum(len(chapter.samples) for chapter in chapters) / SAMPLE_RATE


def describe(delays: list[float]) -> str:
    median, high, most = np.percentile(delays, [50, 99, 100])
    late = sum(delay > 4 for delay in delays)
    return (
        f"final after {median:.2f} s (median), {high:.2f} s (99%), {most:.2f} s (most);"
        f" {late} of {len(delays)} words took over 4 s"
    )


def main() -> None:
    measures = {measure.__name__: measure for measure in (accuracy, live, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--chapters", type=int, default=10)
    parser.add_argument("--skip", type=int, default=0, help="chapters to pass over first")
    arguments = parser.parse_args()
    chosen = slice(arguments.skip, arguments.skip + arguments.chapters)
    chapters = untidy_recordings.chapters(untidy_recordings.read(arguments.manifest))[chosen]
    measures[arguments.measure](synthformer.load(arguments.model, device="cpu"), chapters)


if __name__ == "__main__":
    main()
