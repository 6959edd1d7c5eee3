"""The cases of people who transcribe recordings, with the default model."""

import base64
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from harness import case, run_command

import synthformer
from synthformer.audio import SAMPLE_RATE
from synthformer.audio.reading import read_audio
from synthformer.text.data import read_data
from synthformer.text.formats import render

# The server's client is in benchmarks/, and the writers of media files are the tests'.
ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "benchmarks"), str(ROOT / "tests")]
SAMPLE = ROOT / "examples" / "sample.flac"

FORMATS = {
    "WAV": (".wav", 44_100),
    "FLAC": (".flac", 16_000),
    "MP3": (".mp3", 48_000),
    "Opus": (".opus", 48_000),
    "AAC in MP4": (".m4a", 44_100),
    "video": (".mp4", 16_000),
}


def recording(inputs, seconds, suffix=".flac", rate=SAMPLE_RATE):
    """Above 16 kHz it is stereo, as recorders write it."""
    import media
    import soxr

    path = inputs.scratch / f"{seconds}s{suffix}"
    if not path.exists():
        speech = inputs.speech(seconds)
        if suffix == ".mp4":
            media.write_video(path, speech, seconds=seconds)
        elif rate == SAMPLE_RATE:
            media.write_audio(path, speech)
        else:
            media.write_audio(path, np.tile(soxr.resample(speech, SAMPLE_RATE, rate), (2, 1)), rate)
    return path


def one_file(inputs, seconds):
    return [recording(inputs, seconds)]


def one_second_files(inputs, count):
    import media

    folder = inputs.scratch / f"{count} clips"
    if not folder.exists():
        for number, clip in enumerate(np.split(inputs.speech(count), count)):
            media.write_audio(folder / f"{number}.wav", clip)
    return sorted(folder.iterdir())


def hot_words(inputs, count):
    """Made of the halves of spoken words, so that many begin to match."""
    words = sorted({word for each in inputs.utterances for word in each.text.split()})
    words, choose = [word for word in words if len(word) > 5], random.Random(0).choice
    return [choose(words)[:4] + choose(words)[-3:] for _ in range(count)]


def language_model(inputs):
    """Untrained, which makes no difference to its cost."""
    from synthformer.checkpoints.language import save_language_model
    from synthformer.models.language import LanguageConfig, LanguageModel

    folder = inputs.new_folder()
    save_language_model(folder, LanguageModel(LanguageConfig()))
    return folder


@cache
def warm_recognizer():
    recognizer = synthformer.load()
    longest_piece = np.resize(read_audio(SAMPLE), 25 * SAMPLE_RATE)
    recognizer.transcribe_many([longest_piece] * 2, sample_rate=SAMPLE_RATE)
    return recognizer


def warm_server(inputs):
    from serving import serving

    inputs.cleanup.close()  # the server of the smaller size
    return inputs.cleanup.enter_context(serving())


def warm_command(inputs, *arguments):
    """The first run on a machine quantises the model and compiles, which is measured elsewhere."""
    if not (mark := inputs.scratch / "warm").exists():
        run_command(["transcribe", SAMPLE])
        mark.touch()
    return list(arguments)


def transcription(name, size, unit, files=one_file, options=lambda inputs: {}, only=None):
    """Register the same work, with the same keyword `options`, for each interface."""

    def python(inputs, size):
        paths, keywords, recognizer = files(inputs, size), options(inputs), warm_recognizer()
        return lambda: recognizer.transcribe_many(paths, **keywords)

    def command(inputs, size):
        keywords = options(inputs)
        if "hotwords" in keywords:
            listed = inputs.new_folder() / "words.txt"
            listed.write_text("\n".join(keywords["hotwords"]))
            keywords["hotwords"] = listed
        flags = [part for name, value in keywords.items() for part in (f"--{name}", value)]
        output = ["--output", inputs.new_folder()]
        return warm_command(inputs, "transcribe", *files(inputs, size), *flags, *output)

    def server(inputs, size):
        paths, keywords, server = files(inputs, size), options(inputs), warm_server(inputs)
        names = {"hotwords": "keywords", "format": "response_format"}
        fields = {names[name]: value for name, value in keywords.items()}
        clients = inputs.cleanup.enter_context(ThreadPoolExecutor(16))
        return lambda: list(
            clients.map(lambda p: server.transcribe(p.read_bytes(), **fields), paths)
        )

    for interface, prepare in {"Python": python, "command": command, "server": server}.items():
        if only is None or interface in only:
            case(name, interface, size, unit)(prepare)


for name, encoding in FORMATS.items():
    transcription(name, 15, "s", lambda i, s, e=encoding: [recording(i, s, *e)], only=["Python"])
transcription(
    "all six formats",
    5,
    "s each",
    lambda inputs, seconds: [recording(inputs, seconds, *each) for each in FORMATS.values()],
    only=["command", "server"],
)
transcription("long file", 120, "s")
transcription("one-second files", 100, "files", one_second_files, only=["Python", "server"])
transcription("one-second files", 200, "files", one_second_files, only=["command"])
transcription("20 hot words", 15, "s", options=lambda i: {"hotwords": hot_words(i, 20)})
transcription("2,000 hot words", 15, "s", options=lambda i: {"hotwords": hot_words(i, 2000)})
transcription("beam of 8", 15, "s", options=lambda _: {"beam": 8}, only=["Python", "command"])
transcription(
    "rescoring", 15, "s", options=lambda i: {"lm": language_model(i)}, only=["Python", "command"]
)
transcription("subtitles", 15, "s", options=lambda _: {"format": "srt"}, only=["command", "server"])


@case("writing text, JSON, SRT and VTT", "Python", 1, "hour")
def writing(inputs, hours):
    minute = warm_recognizer().transcribe(recording(inputs, 60))

    def moved(segment, seconds):
        words = [(w.word, w.start + seconds, w.end + seconds, w.confidence) for w in segment.words]
        return synthformer.Segment(tuple(synthformer.Word(*word) for word in words))

    starts = range(0, 3600 * hours, 60)
    segments = tuple(moved(segment, start) for start in starts for segment in minute.segments)
    transcript = synthformer.Transcript(segments, 3600 * hours)
    return lambda: [render(transcript, each, "talk.mp3") for each in ("text", "json", "srt", "vtt")]


def live_blocks(inputs, seconds, rate=SAMPLE_RATE):
    """Blocks of 0.1 s: those that fill a stream's buffer, which cost less, and those to time."""
    import soxr

    filling = 12
    samples = soxr.resample(inputs.speech(filling + seconds), SAMPLE_RATE, rate)
    blocks = np.array_split((32767 * samples.clip(-1, 1)).astype("<i2"), 10 * (filling + seconds))
    return blocks[: 10 * filling], blocks[10 * filling :]


@case("stream", "Python", 8, "s")
def stream_in_python(inputs, seconds):
    stream = warm_recognizer().stream()
    filling, blocks = live_blocks(inputs, seconds)
    stream.feed(np.concatenate(filling))
    return lambda: ([stream.feed(block) for block in blocks], stream.finish())


@case("stream", "command", 8, "s")
def stream_command(inputs, seconds):
    return warm_command(inputs, "stream", recording(inputs, seconds))


@case("stream", "server", 8, "s")
def stream_to_server(inputs, seconds):
    connection = inputs.cleanup.enter_context(warm_server(inputs).live_session())

    def speak(blocks):
        for block in blocks:
            connection.input_audio_buffer.append(audio=base64.b64encode(block).decode())
        # Events are answered in order, so this one shows when the audio is done.
        connection.session.update(session={"type": "transcription"})
        return next(event for event in connection if event.type == "session.updated")

    filling, blocks = live_blocks(inputs, seconds, 24_000)
    speak(filling)
    return lambda: speak(blocks)


@case("evaluate", "Python", 4, "utterances")
def evaluate_in_python(inputs, count):
    from synthformer.evaluation.scoring import evaluate

    manifest, recognizer = inputs.manifest(count), warm_recognizer()
    return lambda: evaluate(recognizer, read_data(manifest))


@case("evaluate", "command", 4, "utterances")
def evaluate_command(inputs, count):
    return warm_command(inputs, "evaluate", inputs.manifest(count))
