"""What hot words, a beam, rescoring and a language hint do to errors and to time.

python benchmarks/decoding.py DATA --text WORDS.txt [--model NAME] [--lm DIR]
python benchmarks/decoding.py DATA --text WORDS.txt --time 20
python benchmarks/decoding.py DATA --languages
"""

import argparse
import random
import re
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from untidy_recordings import without_speech

import synthformer
from synthformer.audio import SAMPLE_RATE
from synthformer.audio.reading import read_audio
from synthformer.nn import Layout
from synthformer.recognition.loading import DEFAULT_MODEL
from synthformer.recognition.recognizer import Recognizer
from synthformer.text.data import Utterance, read_data
from synthformer.text.error_rates import Errors, compare, normalise, word_errors
from synthformer.text.plain import read_text

RARE = 100  # uses in the text, of two million words
SHORT_LIST, LONG_LIST = 100, 5_000
ROUNDS = 3


def encode_each_input_once(recognizer: Recognizer) -> None:
    """No option changes the frames, so the runs that count errors need not repeat the encoder."""
    model, known = recognizer.backend.model, {}
    encode = model.forward

    def remembering(features: list[torch.Tensor]) -> tuple[torch.Tensor, Layout]:
        keys = [hash(own.float().cpu().numpy().tobytes()) for own in features]
        if new := {key: own for key, own in zip(keys, features, strict=True) if key not in known}:
            frames, layout = encode(list(new.values()))
            known.update(zip(new, frames[0].clone().split(list(layout.lengths)), strict=True))
        layout = Layout.packed([len(known[key]) for key in keys], features[0].device)
        return torch.cat([known[key] for key in keys])[None], layout

    model.forward = remembering


def texts(recognizer: Recognizer, audio: list[np.ndarray], **options: object) -> list[str]:
    return [t.text for t in recognizer.transcribe_many(audio, sample_rate=SAMPLE_RATE, **options)]


def missed_words(references: list[str], hypotheses: list[str]) -> Counter[str]:
    alignments = (compare(*pair).alignment for pair in zip(references, hypotheses, strict=True))
    return Counter(said for pairs in alignments for said, heard in pairs if said and said != heard)


def is_rare(word: str, uses: Counter[str]) -> bool:
    return word.isalpha() and len(word) >= 4 and uses[word] < RARE


def unspoken_words(references: list[str], uses: Counter[str]) -> list[str]:
    spoken = {word for text in references for word in f"{text.lower()} {normalise(text)}".split()}
    words = sorted(word for word in uses if is_rare(word, uses) and word not in spoken)
    return random.Random(0).sample(words, LONG_LIST)


def count_errors(
    recognizer: Recognizer, utterances: list[Utterance], uses: Counter[str], lm: Path | None
) -> None:
    audio, references = [read_audio(u.clip) for u in utterances], [u.text for u in utterances]
    plain = texts(recognizer, audio)
    missed = missed_words(references, plain)
    wanted = [word for word in missed if is_rare(word, uses)]
    unspoken, total = unspoken_words(references, uses), sum(missed[word] for word in wanted)
    runs = {
        f"the {len(wanted)} rare words missed": {"hotwords": wanted},
        f"those among {LONG_LIST} unspoken": {"hotwords": wanted + unspoken},
        f"{SHORT_LIST} unspoken words": {"hotwords": unspoken[:SHORT_LIST]},
        f"{LONG_LIST} unspoken words": {"hotwords": unspoken},
        "beam 8": {"beam": 8},
    } | ({"beam 8, rescored": {"lm": lm}} if lm else {})
    print(f"{'greedy':32} WER {100 * word_errors(references, plain).rate:.2f}", flush=True)
    for name, options in runs.items():
        heard = texts(recognizer, audio, **options)
        still = missed_words(references, heard)
        recovered = total - sum(still[word] for word in wanted)
        rate = 100 * word_errors(references, heard).rate
        print(f"{name:32} WER {rate:.2f}, recovered {recovered} of {total}", flush=True)
    sounds = [sound for seconds in (1, 3, 10) for sound in without_speech(seconds).values()]
    for phrases in ([], wanted + unspoken[:SHORT_LIST]):
        words = " ".join(texts(recognizer, sounds, hotwords=phrases)).split()
        print(f"{len(sounds)} sounds without speech, {len(phrases)} hot words: {words}")


def compare_times(
    recognizer: Recognizer, utterances: list[Utterance], uses: Counter[str], lm: Path | None
) -> None:
    """Whole calls, taken in turns. Each round has new lists, so preparing them is counted."""
    audio = [read_audio(utterance.clip) for utterance in utterances]
    references = [utterance.text for utterance in utterances]
    missed = missed_words(references, texts(recognizer, audio, hotwords=["warm"]))
    words = [word for word in missed if is_rare(word, uses)] + unspoken_words(references, uses)
    seconds: dict[str, list[float]] = {}
    for turn in range(ROUNDS):
        runs = {
            "greedy": {},
            f"{SHORT_LIST} hot words": {"hotwords": words[: SHORT_LIST + turn]},
            f"{LONG_LIST} hot words": {"hotwords": words[: LONG_LIST - turn]},
            "beam 8": {"beam": 8},
        } | ({"beam 8, rescored": {"lm": lm}} if lm else {})
        for name, options in runs.items():
            started = time.perf_counter()
            texts(recognizer, audio, **options)
            seconds.setdefault(name, []).append(time.perf_counter() - started)
    print(f"{sum(map(len, audio)) / SAMPLE_RATE:.0f} s of audio, best of {ROUNDS}")
    for name, own in seconds.items():
        print(f"{name:32} {min(own):.2f} s, {min(own) / min(seconds['greedy']) - 1:+.1%}")


def compare_hints(recognizer: Recognizer, utterances: list[Utterance]) -> None:
    """Rows that name no language are taken for English."""
    plain = hinted = Errors()
    for language in {utterance.language for utterance in utterances}:
        own = [utterance for utterance in utterances if utterance.language == language]
        audio, references = [read_audio(u.clip) for u in own], [u.text for u in own]
        code = language or "en"
        plain += word_errors(references, texts(recognizer, audio), code)
        hinted += word_errors(references, texts(recognizer, audio, language=code), code)
    print(f"WER {100 * plain.rate:.2f} without a hint, {100 * hinted.rate:.2f} with")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--lm", type=Path)
    parser.add_argument("--time", type=int, metavar="N", help="time N utterances, evenly spread")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--text", type=Path, help="English text, which tells rare words from common")
    kind.add_argument("--languages", action="store_true", help="measure the language hint")
    arguments = parser.parse_args()

    utterances = read_data(arguments.data)
    recognizer = synthformer.load(arguments.model, threads=arguments.threads)
    if not arguments.time:
        encode_each_input_once(recognizer)
    if arguments.languages:
        compare_hints(recognizer, utterances)
        return
    uses = Counter(re.findall("[a-z]+", read_text(arguments.text).lower()))
    if arguments.time:
        spread = utterances[:: max(len(utterances) // arguments.time, 1)][: arguments.time]
        compare_times(recognizer, spread, uses, arguments.lm)
    else:
        count_errors(recognizer, utterances, uses, arguments.lm)


if __name__ == "__main__":
    main()
