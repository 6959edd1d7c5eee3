"""The published models with default settings, on labelled speech."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sounds import RATE, SAMPLE, hiss, surf, tune

import synthformer
from synthformer.text.data import read_data
from synthformer.text.error_rates import normalise, word_errors

pytestmark = pytest.mark.real_models

# The most word errors in each hard case. Excerpts are allowed one at each model-labelled edge.
HARD_CASES = {
    "lang_en_de_fr_0": 1,
    "lang_en_de_fr_1": 1,
    "speaker_loudness_change": 2,
    "excerpt_empty_a": 2,
    "zeros_after_0.4s": 2,
    "zeros_before_10s": 2,
    "repetition_loop": 2,
    "digit_wrong_language": 0,
    "stereo_antiphase": 0,
    "call_0002f7_caller": 1,
    "call_0091a7_caller": 4,
    "call_01cefd_agent": 1,
    "digit_empty": 0,
    "fixed_30s_cut": 2,
}


@pytest.fixture(scope="module")
def recognizer():
    return synthformer.load(device="cpu")


def error_rate(recognizer, rows):
    transcripts = recognizer.transcribe_many([row.clip for row in rows])
    return word_errors([row.text for row in rows], [t.text for t in transcripts]).rate


def test_the_sample_is_transcribed_within_the_memory_limit(recognizer):
    # The fixture has filled the cache of quantised weights, and this call that of the kernels.
    text = recognizer.transcribe(SAMPLE).text
    assert normalise(text) == normalise(SAMPLE.with_suffix(".txt").read_text())
    script = (
        "import sys, synthformer;"
        "print(synthformer.load(device='cpu').transcribe(sys.argv[1]).text);"
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    if sys.platform == "linux" and recognizer.backend.precision == "int8":
        output = subprocess.check_output([sys.executable, "-c", script, SAMPLE], text=True)
        again, peak_kibibytes = output.splitlines()
        assert again == text and int(peak_kibibytes) < 1.5 * 2**20


@pytest.mark.parametrize("case", HARD_CASES)
def test_a_hard_case_keeps_its_words(recognizer, data, case):
    rows = {row.clip.path.stem: row for row in read_data(data / "hard-cases/cases.jsonl")}
    assert rows.keys() == HARD_CASES.keys()
    language = "en" if case == "digit_wrong_language" else None
    text = recognizer.transcribe(rows[case].clip, language=language).text
    assert word_errors([rows[case].text], [text], "en").total <= HARD_CASES[case], text


def test_calls_keep_their_turns_and_their_times(recognizer, data):
    sides = read_data(data / "calls/sides.jsonl")
    transcripts = recognizer.transcribe_many([side.clip for side in sides])
    assert word_errors([side.text for side in sides], [t.text for t in transcripts]).rate <= 0.09
    turns = [json.loads(line) for line in (data / "calls/turns.jsonl").read_text().splitlines()]
    inside = [
        any(
            turn["offset"] - 0.3 <= word.start
            and word.end <= turn["offset"] + turn["duration"] + 0.3
            for turn in turns
            if turn["audio_filepath"] == side.clip.path.name
        )
        for side, transcript in zip(sides, transcripts, strict=True)
        for word in transcript.words
    ]
    assert np.mean(inside) >= 0.95


def test_noise_and_music_give_no_words(recognizer):
    transcripts = recognizer.transcribe_many([hiss(20, 0.1), surf(20), tune(20)], sample_rate=RATE)
    assert [transcript.text for transcript in transcripts] == ["", "", ""]


def test_eight_threads_get_the_transcripts_of_one_batch(recognizer, data):
    clips = [row.clip for row in read_data(data / "librispeech/dev-other.jsonl")[::20]]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(recognizer.transcribe, clips)) == recognizer.transcribe_many(clips)


def test_the_default_model_knows_eleven_languages(recognizer, data):
    assert error_rate(recognizer, read_data(data / "multilingual/all.jsonl")[::5]) < 0.1


def test_the_ctc_model_reads_hard_english(data):
    recognizer = synthformer.load("nvidia/parakeet-ctc-0.6b", device="cpu")
    assert error_rate(recognizer, read_data(data / "librispeech/dev-other.jsonl")[::6]) < 0.06
