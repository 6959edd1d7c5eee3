"""Measure `synthformer serve`, in a process of its own on loopback, with OpenAI's client.

python benchmarks/serving.py clients MANIFEST   16 clients, against transcribe_many
python benchmarks/serving.py behind MANIFEST    short requests behind hour-long ones
python benchmarks/serving.py soak               2,000 good, bad and dropped requests, a tiny model
"""

import argparse
import base64
import io
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import wave
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import openai
import psutil

import synthformer
from synthformer.audio.reading import read_audio
from synthformer.recognition.loading import DEFAULT_MODEL
from synthformer.text.data import read_data
from synthformer.text.formats import to_srt

CLIENTS = 16


class Server:
    def __init__(self, process):
        self.process = psutil.Process(process.pid)
        url = next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
        self.http = httpx.Client(base_url=url, trust_env=False)
        direct = openai.DefaultHttpxClient(trust_env=False)
        self.client = openai.OpenAI(
            base_url=f"{url}/v1", api_key="unused", max_retries=0, http_client=direct
        )

    def transcribe(self, content, **options):
        create = self.client.audio.transcriptions.create
        return create(file=("audio", content), model="gpt-transcribe", **options)

    def live_session(self):
        direct = {"proxy": None}
        return self.client.realtime.connect(
            model="gpt-live-transcribe", websocket_connection_options=direct
        )

    def timed_words(self, content):
        started = time.perf_counter()
        options = {"response_format": "verbose_json", "timestamp_granularities": ["word"]}
        words = self.transcribe(content, **options).words
        return [(w.word, w.start, w.end) for w in words], time.perf_counter() - started

    def drop(self, content, fraction):
        """Send this much of a request, and hang up."""
        url = self.http.base_url.join("/v1/audio/transcriptions")
        request = httpx.Request("POST", url, files={"file": content})
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        body = request.read()
        with socket.create_connection((url.host, url.port)) as connection:
            connection.sendall(f"POST {url.path} HTTP/1.1\r\n{headers}\r\n".encode())
            connection.sendall(body[: int(fraction * len(body))])

    def wait_until_idle(self):
        idle = ["synthformer_requests_in_hand 0.0", "synthformer_open_streams 0.0"]
        while not set(idle) <= set(self.http.get("/metrics").text.splitlines()):
            time.sleep(0.02)


@contextmanager
def serving(model=DEFAULT_MODEL):
    command = [sys.executable, "-m", "synthformer", "serve", "--port", "0", "--model", str(model)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        with ThreadPoolExecutor(1) as reader:
            try:
                server = Server(process)
                log = reader.submit(process.stderr.read)
                yield server
            finally:
                process.terminate()
        if process.wait() or "failed" in log.result():
            raise RuntimeError(f"The server's status is {process.wait()}: {log.result()}")


def wav(samples):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes((32767 * samples).astype("<i2"))
    return file.getvalue()


def spread(seconds):
    return "median {:.2f} s, 95th percentile {:.2f} s".format(*np.percentile(seconds, [50, 95]))


def clients(arguments):
    rows = random.Random(0).sample(read_data(arguments.manifest), arguments.count)
    files = [row.clip.path.read_bytes() for row in rows]
    recognizer = synthformer.load(arguments.model)
    recognizer.transcribe_many(map(io.BytesIO, files[:4]))
    with serving(arguments.model) as server, ThreadPoolExecutor(CLIENTS) as pool:
        alone = [server.timed_words(file) for file in files]
        print(f"1 client: {spread([seconds for _, seconds in alone])}")
        for _ in range(arguments.rounds):
            started = time.perf_counter()
            audio = sum(t.duration for t in recognizer.transcribe_many(map(io.BytesIO, files)))
            library = audio / (time.perf_counter() - started)
            started = time.perf_counter()
            together = list(pool.map(server.timed_words, files))
            served = audio / (time.perf_counter() - started)
            equal = sum(a[0] == b[0] for a, b in zip(alone, together, strict=True))
            print(
                f"{CLIENTS} clients: {served:.1f} s of audio a second, transcribe_many "
                f"{library:.1f} ({served / library:.0%}); {spread([s for _, s in together])}; "
                f"{equal} of {len(files)} equal to alone; {audio / len(files):.1f} s a file"
            )


def behind(arguments):
    speech = np.concatenate([read_audio(row.clip) for row in read_data(arguments.manifest)[:20]])
    hour, short = wav(np.resize(speech, 3600 * 16000)), wav(speech[: 5 * 16000])
    with serving(arguments.model) as server, ExitStack() as uploads:
        for added, total in [(0, 0), (1, 1), (3, 4)]:
            for _ in range(added):
                uploads.enter_context(server.transcribe(hour, stream=True))
            seconds = [server.timed_words(short)[1] for _ in range(5)]
            print(f"5 s of audio behind {total} hour-long uploads: {np.sort(seconds).round(2)} s")
        left = time.perf_counter()
        uploads.close()
        server.wait_until_idle()
        print(f"their work stopped {time.perf_counter() - left:.2f} s after their clients left")


class Mixture:
    """Kinds of request. Each returns whether its answer was right, or None if it awaits none."""

    def __init__(self, server, recognizer, babble):
        self.server = server
        # The last two are large enough to be spooled to disk.
        sounds = [babble(seconds, seed=n) for n, seconds in enumerate([*range(1, 13), 40, 70])]
        self.files = [wav(samples) for samples in sounds]
        self.answers = recognizer.transcribe_many(map(io.BytesIO, self.files))
        assert len({answer.text for answer in self.answers}) == len(self.files)
        self.pcm = (32767 * babble(3, 24000)).astype("<i2")
        stream = recognizer.stream(sample_rate=24000)
        stream.feed(self.pcm)
        self.live_answer = stream.finish().text
        self.kinds = [self.json] * 4 + [self.srt, self.streamed, self.live]
        self.kinds += [self.bad_file] * 2 + [self.bad_field, self.cut_upload, self.left_waiting]
        self.kinds += [self.left_stream, self.left_live]

    def __call__(self, seed):
        choose = random.Random(seed)
        kind = choose.choice(self.kinds)
        return kind.__name__, kind(choose.randrange(len(self.files)))

    def json(self, n):
        return self.server.transcribe(self.files[n]).text == self.answers[n].text

    def srt(self, n):
        subtitles = self.server.transcribe(self.files[n], response_format="srt")
        return subtitles == to_srt(self.answers[n])

    def streamed(self, n):
        *deltas, done = self.server.transcribe(self.files[n], stream=True)
        return "".join(event.delta for event in deltas) == done.text == self.answers[n].text

    def live(self, _):
        with self._speaking() as connection:
            connection.input_audio_buffer.commit()
            done = next(event for event in connection if event.type.endswith(".completed"))
        return done.transcript == self.live_answer

    def bad_file(self, n):
        return self._refused([b"", self.files[n][:20], b"not audio\n" * 10_000 * n][n % 3])

    def bad_field(self, n):
        return self._refused(self.files[n], timestamp_granularities=["letter"])

    def cut_upload(self, n):
        self.server.drop(self.files[n], 0.9)

    def left_waiting(self, n):
        self.server.drop(self.files[n], 1)

    def left_stream(self, _):
        with self.server.transcribe(self.files[-1], stream=True) as events:
            next(events)

    def left_live(self, _):
        with self._speaking() as connection:
            connection._connection.socket.shutdown(socket.SHUT_RDWR)  # with no goodbye

    def _refused(self, content, **options):
        with suppress(openai.BadRequestError):
            self.server.transcribe(content, **options)
            return False
        return True

    @contextmanager
    def _speaking(self):
        with self.server.live_session() as connection:
            connection.input_audio_buffer.append(audio=base64.b64encode(self.pcm).decode())
            yield connection


def soak(arguments):
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from babble import babble, save_babble_model

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CLIENTS) as pool:
        os.environ["SYNTHFORMER_CACHE"] = folder
        model = save_babble_model(Path(folder) / "tiny")
        with serving(model) as server:
            mixture, outcomes = Mixture(server, synthformer.load(model), babble), Counter()
            for start in range(0, arguments.count, 250):
                outcomes.update(pool.map(mixture, range(start, start + 250)))
                server.wait_until_idle()
                process = server.process
                sockets = len(process.net_connections())
                print(
                    f"{start + 250:5} requests: {process.memory_info().rss / 2**20:.0f} MB, "
                    f"{process.num_fds() - sockets} open files, {sockets} sockets, "
                    f"{process.num_threads()} threads",
                    flush=True,
                )
    for (kind, is_right), count in sorted(outcomes.items()):
        print(f"{kind:13}{count:5}", {True: "right", False: "WRONG", None: "dropped"}[is_right])
    return any(is_right is False for _, is_right in outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for run in (behind, clients):
        command = commands.add_parser(run.__name__)
        command.add_argument("manifest", type=Path)
        command.add_argument("--model", default=DEFAULT_MODEL)
        command.set_defaults(run=run)
    command.add_argument("--count", type=int, default=96)
    command.add_argument("--rounds", type=int, default=2)
    command = commands.add_parser("soak")
    command.add_argument("--count", type=int, default=2000)
    command.set_defaults(run=soak)
    arguments = parser.parse_args()
    sys.exit(arguments.run(arguments))
