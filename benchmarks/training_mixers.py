"""Train each mixer with and without the convolution module, for equal steps, on spoken digits.

    python benchmarks/training_mixers.py TRAIN TEST OUTPUT

Both manifests list clips of one digit, with a `speaker`. Training joins half of its clips into
strings. Models are scored on the test clips, and on strings of six from one speaker. They are
kept under OUTPUT, so an interrupted comparison resumes.
"""

import argparse
import itertools
import random
from pathlib import Path

import jiwer
import numpy as np

import synthformer
from synthformer.audio import SAMPLE_RATE
from synthformer.audio.reading import read_audio
from synthformer.text.data import read_data

MIXERS = ("attention", "local", "attention+local")
STRING_LENGTH = 6
SHUFFLES = 3


def digit_strings(clips):
    """(samples, text, speaker) clips to (samples, text) strings, with 0.15 s between digits."""
    rng, pause = random.Random(0), np.zeros(int(0.15 * SAMPLE_RATE), np.float32)
    for _, speaker in itertools.product(range(SHUFFLES), sorted({clip[2] for clip in clips})):
        own = [clip for clip in clips if clip[2] == speaker]
        rng.shuffle(own)
        for start in range(0, len(own), STRING_LENGTH):
            samples, words, _ = zip(*own[start : start + STRING_LENGTH], strict=True)
            parts = [part for digit in samples for part in (pause, digit)]
            yield np.concatenate(parts[1:]), " ".join(words)


def train_and_score(arguments, mixer, convolution):
    config = {
        "model": {"mixer": mixer, "convolution": convolution},
        "augmentation": {"join_after": arguments.steps // 3},
        "optimization": {"steps": arguments.steps, "validations": 1},
    }
    folder = arguments.output / f"{mixer}-{'with' if convolution else 'without'}-convolution"
    synthformer.train(arguments.train, folder, preset="tiny", config=config)
    recognizer = synthformer.load(folder, precision="float32")
    rows = read_data(arguments.test)
    clips = [(read_audio(row.clip), row.text, row.fields["speaker"]) for row in rows]
    rates = []
    for cases in (clips, list(digit_strings(clips))):
        heard = recognizer.transcribe_many([case[0] for case in cases], sample_rate=SAMPLE_RATE)
        # Unnormalised: English rules would turn a string into one number, and so one word.
        rates.append(jiwer.wer([case[1] for case in cases], [each.text for each in heard]))
    return f"| `{mixer}` | {'yes' if convolution else 'no'} | {rates[0]:.1%} | {rates[1]:.1%} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("train", "test", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    print("| Mixer | Convolution | WER, clips | WER, strings |\n|---|---|---|---|")
    for mixer, convolution in itertools.product(MIXERS, (True, False)):
        print(train_and_score(arguments, mixer, convolution), flush=True)


if __name__ == "__main__":
    main()
