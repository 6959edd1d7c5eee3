from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from babble import babble
from media import write_audio
from openai.types import Model
from openai.types.audio import Transcription, TranscriptionStreamEvent, TranscriptionVerbose
from openai.types.audio_model import AudioModel
from pydantic import TypeAdapter

from synthformer.text.formats import render


def test_json_holds_the_recognizers_text(served, recognizer, short):
    reply = Transcription.model_validate(served.post(short.read_bytes()).json(), strict=True)
    assert reply.text == recognizer.transcribe(short).text != ""
    assert reply.usage.seconds == 3


@pytest.mark.parametrize("format", ["text", "srt", "vtt"])
def test_text_formats_equal_the_command_lines(served, recognizer, short, format):
    expected = render(recognizer.transcribe(short), format, "")
    assert served.transcribe(short, response_format=format) == expected


@pytest.mark.parametrize("asked", [[], ["word"], ["segment"], ["word", "segment"]])
def test_verbose_json_has_the_timestamps_asked_for(served, recognizer, long, asked):
    expected = recognizer.transcribe(long)
    reply = served.transcribe(long, response_format="verbose_json", timestamp_granularities=asked)
    TranscriptionVerbose.model_validate(reply.to_dict(), strict=True)
    assert (reply.text, reply.duration) == (expected.text, 70)
    assert (reply.words is None, reply.segments is None) == ("word" not in asked, asked == ["word"])
    if reply.words is not None:
        assert [(w.word, w.start, w.end) for w in reply.words] == [
            (w.word, w.start, w.end) for w in expected.words
        ]
    if reply.segments is not None:
        assert "".join(segment.text for segment in reply.segments).strip() == expected.text
        assert [s.start for s in reply.segments] == [s.start for s in expected.segments]


def test_logprobs_spell_the_text(served, recognizer, short):
    reply = served.transcribe(short, include=["logprobs"])
    assert "".join(entry.token for entry in reply.logprobs) == reply.text
    confidences = [word.confidence for word in recognizer.transcribe(short).words]
    assert np.exp([entry.logprob for entry in reply.logprobs]) == pytest.approx(
        confidences, abs=1e-3
    )


def test_streamed_deltas_add_up_to_the_text(served, recognizer, long):
    *deltas, done = events = list(served.transcribe(long, stream=True, include=["logprobs"]))
    for event in events:
        TypeAdapter(TranscriptionStreamEvent).validate_python(event.to_dict())
    assert len(deltas) > 2
    assert "".join(delta.delta for delta in deltas) == done.text == recognizer.transcribe(long).text


def test_the_first_words_stream_before_the_last_are_recognised(serve, turnstile, very_long):
    turnstile.open(3)
    with serve().transcribe(very_long, stream=True) as events:
        assert next(events).delta


def test_a_stream_of_silence_is_just_done(served, tmp_path):
    [done] = served.transcribe(write_audio(tmp_path / "a.wav", np.zeros(8000)), stream=True)
    assert (done.type, done.text) == ("transcript.text.done", "")


@pytest.mark.parametrize("suffix", ["flac", "mp3", "m4a", "opus", "webm"])
def test_a_file_is_known_by_its_content(served, recognizer, tmp_path, suffix):
    path = write_audio(tmp_path / f"a.{suffix}", babble(2, 48000), 48000)
    reply = served.transcribe(("../wrong näme.txt", path.read_bytes()))
    assert reply.text == recognizer.transcribe(path).text


@pytest.mark.parametrize(
    ("fields", "language", "hotwords"),
    [
        ({"language": "en", "keywords": ["Anna Łuk", " b ", ""]}, "en", ["Anna Łuk", "b"]),
        ({"languages": ["de"], "prompt": "A talk.", "temperature": 0.2}, "de", []),
        ({"languages": ["de", "ru"], "chunking_strategy": {"type": "server_vad"}}, None, []),
        ({"language": ""}, None, []),
    ],
)
def test_hints_reach_the_recognizer(
    served, recognizer, short, monkeypatch, fields, language, hotwords
):
    seen, transcript = {}, recognizer.transcribe(short)
    monkeypatch.setattr(recognizer, "transcribe", lambda _, **kw: seen.update(kw) or transcript)
    served.transcribe(short, **fields)
    assert (seen["language"], seen["hotwords"]) == (language, hotwords)


def test_every_listed_name_and_openais_own_are_accepted(served, short):
    listed = [Model.model_validate(model.to_dict()).id for model in served.client.models.list()]
    assert listed[0] == "tiny"
    for name in {*listed, *AudioModel.__args__}:
        assert served.client.models.retrieve(name).id == name
        assert served.transcribe(short, model=name).text


def test_another_models_folder_is_not_loaded(served, short, model_folder):
    with pytest.raises(openai.NotFoundError) as raised:
        served.transcribe(short, model=str(model_folder))
    assert (raised.value.code, raised.value.param) == ("model_not_found", "model")


def test_neither_a_path_nor_a_playlist_is_opened(served, short):
    as_text = served.http.post("/v1/audio/transcriptions", data={"file": str(short)})
    playlist = served.post(f"ffconcat version 1.0\nfile '{short}'\n".encode())
    assert (as_text.status_code, playlist.status_code) == (400, 400)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("content", [b"", b"not audio at all" * 50, b"RIFF\0\0\0\0WAVEfmt "])
def test_bad_audio_is_a_400(served, content, stream):
    with pytest.raises(openai.BadRequestError) as raised:
        served.transcribe(("a.wav", content), stream=stream)
    assert (raised.value.type, raised.value.param) == ("invalid_request_error", "file")
    assert raised.value.body["message"].startswith("The recording ")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"response_format": "diarized_json"}, "response_format"),
        ({"timestamp_granularities": ["letter"]}, "timestamp_granularities"),
        ({"timestamp_granularities": ["word"]}, "verbose_json"),
        ({"response_format": "srt", "stream": True}, "streamed"),
        ({"keywords": ["a" * 201]}, "keywords"),
        ({"keywords": ["a"] * 2001}, "keywords"),
        ({"language": "klingon"}, "klingon"),
    ],
)
def test_a_bad_field_is_a_400_that_names_it(served, short, fields, named):
    with pytest.raises(openai.BadRequestError, match=named):
        served.transcribe(short, **fields)


@pytest.mark.parametrize(
    ("method", "path", "content_type", "status"),
    [
        ("POST", "/v1/audio/transcriptions", "application/json", 400),
        ("POST", "/v1/audio/transcriptions", "multipart/form-data", 400),
        ("POST", "/v1/audio/transcriptions", "multipart/form-data; boundary=x", 400),
        ("GET", "/v1/audio/transcriptions", "text/plain", 405),
        ("POST", "/v1/chat/completions", "application/json", 404),
    ],
)
def test_every_error_has_openais_shape(served, method, path, content_type, status):
    reply = served.http.request(method, path, content=b"{}", headers={"Content-Type": content_type})
    assert reply.status_code == status
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}


def test_a_cut_file_gives_its_words_and_a_warning(served, short):
    half = short.read_bytes()[:48_000]
    reply = served.post(half).json()
    assert reply["text"] and "incomplete" in reply["warnings"][0]
    assert "incomplete" in served.post(half, response_format="srt").headers["Synthformer-Warnings"]


def test_a_fault_is_a_500_that_keeps_its_cause_for_the_log(
    served, recognizer, short, monkeypatch, caplog
):
    words = list(recognizer.transcribe(short).words)

    def fail(_file, on_words, **_):
        on_words(words)
        raise RuntimeError("private detail")

    monkeypatch.setattr(recognizer, "transcribe", fail)
    reply = served.post(short.read_bytes())
    assert reply.status_code == 500 and "private" not in reply.text and "private" in caplog.text
    events = served.transcribe(short, stream=True)
    assert next(events).delta
    with pytest.raises(openai.APIError, match="The server failed"):
        next(events)


def test_concurrent_requests_share_packs_and_keep_their_own_answers(
    serve, recognizer, tmp_path, request, wait_until
):
    paths = [write_audio(tmp_path / f"{n}.wav", babble(1 + n / 8, seed=n)) for n in range(16)]
    alone = [recognizer.transcribe(path).text for path in paths]
    served, turnstile = serve(), request.getfixturevalue("turnstile")
    with ThreadPoolExecutor(16) as clients:
        replies = clients.map(served.transcribe, paths)
        wait_until(
            lambda: len(list(recognizer._engine._queue)) + sum(map(len, turnstile.packs)) == 16
        )
        turnstile.open()
        assert [reply.text for reply in replies] == alone
    assert len(set(alone)) == 16 and len(turnstile.packs) <= 2


def test_a_short_request_goes_ahead_of_a_long_ones_backlog(
    serve, recognizer, turnstile, short, very_long, wait_until
):
    served, queue = serve(), lambda: list(recognizer._engine._queue)
    with served.begin_upload(very_long.read_bytes()):
        wait_until(lambda: turnstile.packs and len(queue()) > 12)
        turnstile.open(2)  # pieces that were first in their line when they came
        turnstile.wait_for_pack(3)
        with served.begin_upload(short.read_bytes()) as connection:
            wait_until(lambda: any(len(task.samples) <= 48_000 for task in queue()))
            turnstile.open(2)
            reply = connection.makefile("rb")
            assert b" 200 " in reply.readline()
            reply.close()
            assert [len(pack) for pack in turnstile.packs if min(pack) < 400] == [1]


def test_health_and_metrics(serve, short):
    served = serve()
    assert served.http.get("/health").json() == {"status": "ok"}
    served.post(short.read_bytes())
    served.post(b"")
    served.wait_for("synthformer_requests_total", 1, status="200")
    served.wait_for("synthformer_requests_total", 1, status="400")
    assert served.metric("synthformer_audio_seconds_total") == 3
    assert served.metric("synthformer_transcription_seconds_count") == 1
