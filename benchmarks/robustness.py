"""Word error rates and running times on long and untidy recordings, with default settings.

python benchmarks/robustness.py english DATA    chapters, voices, excerpts, sounds
python benchmarks/robustness.py meeting DATA    beside transformers
python benchmarks/robustness.py languages DATA  rows need a `language`
"""

import argparse
import time
from pathlib import Path

import untidy_recordings as build
from untidy_recordings import RATE

import synthformer
from synthformer.text.error_rates import word_errors


def report(name, recordings, transcribe, language="en"):
    start = time.perf_counter()
    results = transcribe([recording.samples for recording in recordings])
    elapsed = time.perf_counter() - start
    texts = [getattr(result, "text", result) for result in results]
    seconds = sum(len(recording.samples) for recording in recordings) / RATE
    references = [recording.text for recording in recordings]
    score = f"{sum(len(text.split()) for text in texts)} words"
    if any(references):
        score = f"WER {100 * word_errors(references, texts, language).rate:.2f}"
    excess = max(len(a.split()) - len(b.split()) for a, b in zip(texts, references, strict=True))
    print(
        f"{name}: {score}, {texts.count('')} of {len(texts)} empty,"
        f" at most {excess} words too many, {seconds:.0f} s at {seconds / elapsed:.0f}x",
        flush=True,
    )
    return results


def english(utterances, transcribe):
    transcripts = report("utterances", utterances, transcribe)
    report("joined chapters", build.chapters(utterances), transcribe)
    report("changing voices", build.changing_voices(utterances), transcribe)
    report("excerpts", list(build.excerpts(utterances, transcripts)), transcribe)
    for name, samples in build.without_speech().items():
        report(name, [build.Recording(samples, "")], transcribe)


def meeting(utterances, transcribe):
    import peers

    meetings = list(build.meetings(utterances))
    report("synthformer", meetings, transcribe)
    report("transformers", meetings, peers.transformers_engine("tdt", batch_size=1))


def languages(clips, transcribe):
    triples = list(build.three_languages(clips, len(clips) // 3 - 5))
    report("clips", [clip for triple in triples for clip in triple], transcribe, "mul")
    report("three languages a file", [build.join(triple) for triple in triples], transcribe, "mul")


def main():
    suites = {suite.__name__: suite for suite in (english, meeting, languages)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    recognizer = synthformer.load(device="cpu")

    def transcribe(clips):
        return recognizer.transcribe_many(clips, sample_rate=RATE)

    recordings = build.read(arguments.data)
    transcribe([max((recording.samples for recording in recordings), key=len)])
    suites[arguments.suite](recordings, transcribe)


if __name__ == "__main__":
    main()
