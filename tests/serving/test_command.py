import http.client
import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from synthformer.cli import main
from synthformer.serving.server import listen, warm_up


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_the_command_serves_and_sigterm_finishes_the_request_in_hand(
    model_folder, recognizer, short
):
    options = ["--model", model_folder, "--device", "cpu", "--precision", "float32", "--port", "0"]
    command = [sys.executable, "-m", "synthformer", "serve", *options]
    environment = os.environ | {"SYNTHFORMER_API_KEY": "key\n"}
    form = httpx.Request("POST", "/", files={"file": short.read_bytes()})
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            ready = re.fullmatch(r"Serving tiny at http://(127.0.0.1:\d+)\n", next(server.stderr))
            connection = http.client.HTTPConnection(ready[1], timeout=60)
            connection.request("GET", "/v1/models")
            assert b"invalid_api_key" in connection.getresponse().read()
            headers = {**form.headers, "Authorization": "Bearer key", "Expect": "100-continue"}
            connection.request("POST", "/v1/audio/transcriptions", headers=headers)
            assert b" 100 " in connection.sock.recv(100)

            server.send_signal(signal.SIGTERM)
            assert next(server.stderr) == "Finishing the requests in hand.\n"
            connection.send(form.read())
            assert json.load(connection.getresponse())["text"] == recognizer.transcribe(short).text
            connection.close()
            assert (server.wait(60), server.stderr.read()) == (0, "")
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--host", "0.0.0.0"], "--no-auth"),
        (["--host", "0.0.0.0", "--api-key", " "], "--no-auth"),
        (["--api-key", "clé"], "ASCII"),
        (["--max-streams", "0"], "streams=0"),
        ([], "in use"),
    ],
)
def test_what_cannot_work_is_one_line_before_any_model_loads(capsys, monkeypatch, arguments, named):
    monkeypatch.delenv("SYNTHFORMER_API_KEY", raising=False)
    with listen("127.0.0.1", 0) as taken:
        port = str(taken.getsockname()[1])
        assert main(["serve", "--model", "./absent", "--port", port, *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert named in line


def test_without_the_extra_the_error_names_it(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "websockets", None)
    assert main(["serve"]) == 1
    assert 'pip install ".[serve]"' in capsys.readouterr().err


def test_warming_up_runs_the_model(recognizer, turnstile):
    turnstile.open()
    warm_up(recognizer)
    assert turnstile.packs
