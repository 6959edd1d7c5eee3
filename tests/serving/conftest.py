"""A real server on a free loopback port, around a tiny model."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import openai
import pytest
from babble import babble, save_babble_model
from media import write_audio
from prometheus_client.parser import text_string_to_metric_families

import synthformer
from synthformer.serving.access import Access
from synthformer.serving.limits import Limits
from synthformer.serving.server import Server, listen, url_of
from synthformer.serving.service import Service


def _wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


class Served:
    def __init__(self, server, listener, api_key):
        self.server, self.address, self.url = server, listener.getsockname(), url_of(listener)
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=api_key or "unused",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False, verify=False),
        )

    def transcribe(self, file, model="whisper-1", **options):
        return self.client.audio.transcriptions.create(file=file, model=model, **options)

    def post(self, content, headers=None, **fields):
        files = {"file": ("a.wav", content)}
        return self.http.post("/v1/audio/transcriptions", files=files, data=fields, headers=headers)

    def connect(self, **options):
        direct = {"proxy": None}
        return self.client.realtime.connect(websocket_connection_options=direct, **options)

    def begin_upload(self, content, fraction=1.0, **fields):
        """A socket that has sent this much of a request."""
        request = httpx.Request("POST", self.url, files={"file": content}, data=fields)
        body = request.read()
        headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        head = f"POST /v1/audio/transcriptions HTTP/1.1\r\n{headers}\r\n".encode()
        connection = socket.create_connection(self.address, timeout=60)
        connection.sendall(head + body[: int(fraction * len(body))])
        return connection

    def metric(self, name, **labels):
        families = text_string_to_metric_families(
            self.http.get("/metrics", headers=self.client.auth_headers).text
        )
        samples = [sample for family in families for sample in family.samples]
        return sum(s.value for s in samples if (s.name, s.labels) == (name, labels))

    def wait_for(self, name, value, **labels):
        _wait_until(lambda: self.metric(name, **labels) == value)


@contextmanager
def _serving(recognizer, access=None, **limits):
    access = access or Access()
    server = Server(Service(recognizer, "tiny", Limits(**limits)), access)
    with listen("127.0.0.1", 0) as listener:
        served = Served(server, listener, access.api_key)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with served.http, served.client:
                yield served
        finally:
            server.should_exit = True
            thread.join(60)
            assert not thread.is_alive()


class Turnstile:
    """Notes each pack's utterance lengths, in feature frames. While shut, packs pass one by one."""

    def __init__(self):
        self.packs = []
        self._passes = threading.Semaphore(0)

    def __call__(self, _model, inputs):
        self.packs.append([len(features) for features in inputs[0]])
        self._passes.acquire()

    def open(self, count=100_000):
        self._passes.release(count)

    def wait_for_pack(self, number=1):
        _wait_until(lambda: len(self.packs) >= number)


@pytest.fixture(scope="package")
def model_folder(tmp_path_factory):
    return save_babble_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="package")
def recognizer(model_folder):
    return synthformer.load(model_folder, device="cpu", precision="float32", threads=1)


@pytest.fixture(scope="module")
def served(recognizer):
    with _serving(recognizer) as served:
        yield served


@pytest.fixture
def serve(recognizer):
    """Start a server with other access or limits."""
    with ExitStack() as stack:
        yield lambda *access, **limits: stack.enter_context(_serving(recognizer, *access, **limits))


@pytest.fixture
def turnstile(recognizer, serve):
    turnstile = Turnstile()
    with recognizer.backend.model.register_forward_pre_hook(turnstile):
        yield turnstile
        turnstile.open()


@pytest.fixture(scope="session")
def wait_until():
    return _wait_until


@pytest.fixture(scope="package")
def short(tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("audio") / "short.wav", babble(3))


@pytest.fixture(scope="package")
def long(tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("audio") / "long.wav", babble(70, seed=1))


@pytest.fixture(scope="package")
def very_long(tmp_path_factory):
    samples = np.tile(babble(20, 8000), 40)
    return write_audio(tmp_path_factory.mktemp("audio") / "very-long.wav", samples, 8000)
