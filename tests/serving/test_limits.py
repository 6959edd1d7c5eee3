import tempfile

import httpx
import openai
import pytest
from babble import babble
from media import write_audio

from synthformer.errors import OptionError
from synthformer.serving.limits import Limits

IN_HAND = "synthformer_requests_in_hand"


def status_of(connection):
    return int(connection.recv(4096).split()[1])


def test_a_large_upload_is_refused_before_its_body_is_sent(serve, long):
    served = serve(upload_mb=1)
    with served.begin_upload(long.read_bytes(), fraction=0) as connection:
        assert status_of(connection) == 413
    with pytest.raises(openai.APIStatusError, match="limit of 1 MB"):
        served.transcribe(long)


def test_an_upload_of_unstated_size_is_held_to_the_limit_too(serve, long):
    form = httpx.Request("POST", "/", files={"file": long.read_bytes()})
    headers = {"Content-Type": form.headers["Content-Type"]}
    reply = serve(upload_mb=1).http.post(
        "/v1/audio/transcriptions", content=iter([form.read()]), headers=headers
    )
    assert reply.json()["error"]["code"] == "upload_too_large"


@pytest.mark.parametrize(
    ("name", "options"), [("a.wav", None), ("a.mp3", None), ("a.webm", {"live": "1"})]
)
def test_a_long_recording_is_refused_before_the_model_runs(
    serve, turnstile, tmp_path, name, options
):
    path = write_audio(tmp_path / name, babble(5), options=options)
    assert serve(hours=4 / 3600).post(path.read_bytes()).status_code == 413
    assert not turnstile.packs


def test_gaps_count_towards_the_duration(serve, tmp_path):
    path = write_audio(tmp_path / "a.webm", babble(2), gap=(1, 100))
    assert serve(hours=60 / 3600).post(path.read_bytes()).status_code == 413


def test_a_header_that_overstates_the_duration_is_no_reason_to_refuse(serve, long):
    assert serve(hours=10 / 3600).post(long.read_bytes()[:100_000]).status_code == 200


def test_a_full_queue_is_a_429_until_a_place_is_free(serve, short):
    served = serve(requests=1)
    with served.begin_upload(short.read_bytes(), fraction=0.5):
        served.wait_for(IN_HAND, 1)
        with pytest.raises(openai.RateLimitError) as raised:
            served.transcribe(short)
        assert raised.value.response.headers["Retry-After"] == "1"
    served.wait_for(IN_HAND, 0)
    assert served.transcribe(short).text


def test_a_stalled_upload_loses_its_place(serve, short):
    served = serve(stall_seconds=0.2)
    with served.begin_upload(short.read_bytes(), fraction=0.5) as connection:
        assert status_of(connection) == 408
        served.wait_for(IN_HAND, 0)


@pytest.mark.parametrize("stream", ["false", "true"])
def test_work_stops_when_its_client_leaves(serve, recognizer, turnstile, very_long, stream):
    served = serve()
    turnstile.open(1)
    with served.begin_upload(very_long.read_bytes(), stream=stream):
        turnstile.wait_for_pack(2)
    served.http.get("/health")  # by now the server has seen the connection close
    turnstile.open(1)
    served.wait_for(IN_HAND, 0)
    turnstile.open()
    assert sum(map(sum, turnstile.packs)) < 0.4 * 800 * 100
    assert all(task.future.cancelled() for task in list(recognizer._engine._queue))


def test_temporary_files_go_however_a_request_ends(serve, long, monkeypatch, wait_until):
    spools = []
    make = tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **options: spools.append(make(**options)) or spools[-1]
    )
    served, content = serve(), long.read_bytes()
    served.post(content)
    served.post(content, response_format="wrong")
    served.post(b"x" * len(content))
    with served.begin_upload(content, fraction=0.9):
        wait_until(lambda: len(spools) == 4)
    with served.begin_upload(content):
        wait_until(lambda: len(spools) == 5)
    served.wait_for(IN_HAND, 0)
    assert all(spool.closed for spool in spools)


@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_a_limit_must_be_positive(value):
    with pytest.raises(OptionError, match="hours"):
        Limits(hours=value)
