import base64
import json

import numpy as np
import pytest
from babble import babble
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed, InvalidStatus

RATE, TIMEOUT = 24_000, 60
EVENTS = TypeAdapter(RealtimeServerEvent)
OPEN = "synthformer_open_streams"


def pcm(seconds, seed=0, rate=RATE):
    return (32767 * babble(seconds, rate, seed)).astype("<i2")


def silence(seconds):
    return np.zeros(seconds * RATE, "<i2")


def append(connection, samples, size=4800):
    content = samples.tobytes()
    for start in range(0, len(content), size):
        audio = base64.b64encode(content[start : start + size]).decode()
        connection.input_audio_buffer.append(audio=audio)


def receive(connection):
    return connection._connection.recv(timeout=TIMEOUT)  # the client itself would wait for ever


def until(connection, ending):
    """Events up to one of this type, each checked against OpenAI's own types."""
    events = []
    while not events or not events[-1].type.endswith(ending):
        events.append(EVENTS.validate_json(receive(connection)))
        assert ending == "error" or events[-1].type != "error", events[-1]
    return events


def configure(connection, **audio_input):
    connection.session.update(session={"type": "transcription", "audio": {"input": audio_input}})
    return until(connection, "session.updated")[-1].session.audio.input


def commit(connection):
    connection.input_audio_buffer.commit()
    return until(connection, ".completed")


def streamed(recognizer, samples, rate=RATE):
    stream = recognizer.stream(sample_rate=rate)
    stream.feed(samples)
    return stream.finish().text


def deltas(events):
    return "".join(event.delta for event in events if event.type.endswith(".delta"))


@pytest.mark.parametrize("size", [4800, 1001, 10**6])
def test_a_committed_turn_equals_the_librarys_stream(served, recognizer, size):
    with served.connect(extra_query={"intent": "transcription"}) as connection:
        assert configure(connection, turn_detection=None).turn_detection is None
        previous = None
        for samples in [np.concatenate([pcm(5), silence(2), pcm(1)]), pcm(1, seed=1)]:
            append(connection, samples, size)
            events = commit(connection)
            [committed] = [event for event in events if event.type.endswith(".committed")]
            assert deltas(events) == events[-1].transcript == streamed(recognizer, samples) != ""
            assert (committed.item_id, committed.previous_item_id) == (events[-1].item_id, previous)
            previous = committed.item_id


def test_words_come_while_the_turn_is_open(served):
    with served.connect(model="gpt-live-transcribe") as connection:
        append(connection, pcm(6))
        created, delta = until(connection, ".delta")
        assert created.session.audio.input.turn_detection is None and delta.delta


def test_pauses_end_turns_by_default_and_lose_no_words(served, recognizer):
    samples = np.concatenate([silence(2), pcm(2), silence(3), pcm(2, seed=1), silence(2)])
    with served.connect() as connection:
        append(connection, samples, size=10**6)
        turns = [until(connection, "item.done")[1:], until(connection, "item.done")]
    for events, start in zip(turns, [2000, 7000], strict=True):
        started, stopped, committed, _, completed, _ = [
            event for event in events if not event.type.endswith(".delta")
        ]
        assert start - 700 < started.audio_start_ms <= start
        assert start + 2900 < stopped.audio_end_ms < start + 3600
        assert started.item_id == stopped.item_id == committed.item_id == completed.item_id
        assert deltas(events) == completed.transcript
    assert " ".join(map(deltas, turns)) == streamed(recognizer, samples)


def test_cleared_audio_is_forgotten(served, recognizer):
    with served.connect(model="gpt-live-transcribe") as connection:
        append(connection, pcm(1, seed=3))
        connection.input_audio_buffer.clear()
        until(connection, ".cleared")
        append(connection, pcm(1))
        assert commit(connection)[-1].transcript == streamed(recognizer, pcm(1))


def test_an_update_keeps_what_it_leaves_out_and_reaches_the_stream(served, recognizer, monkeypatch):
    opened, stream = [], recognizer.stream
    monkeypatch.setattr(recognizer, "stream", lambda **kw: opened.append(kw) or stream(**kw))
    with served.connect() as connection:
        configure(connection, transcription={"language": "de", "keywords": ["abc"]})
        settings = configure(connection, transcription={"languages": ["en"]})
        assert settings.transcription.keywords == ["abc"]
        assert settings.turn_detection.silence_duration_ms == 1000
    assert (opened[-1]["language"], opened[-1]["hotwords"]) == ("en", ["abc"])


def test_an_update_in_the_middle_of_a_turn_loses_nothing(served, recognizer):
    with served.connect() as connection:
        append(connection, pcm(2)[:RATE])
        configure(connection, transcription={"keywords": ["zzz"]})
        connection.session.update(session={"audio": {"input": {"format": {"rate": 16_000}}}})
        assert "during a turn" in until(connection, "error")[-1].error.message
        append(connection, pcm(2)[RATE:])
        assert commit(connection)[-1].transcript == streamed(recognizer, pcm(2))


def test_another_rate_and_provisional_words_can_be_asked_for(served, recognizer):
    samples = pcm(2, rate=16_000)
    session = {
        "audio": {"input": {"format": {"type": "audio/pcm", "rate": 16_000}}},
        "include": ["item.input_audio_transcription.provisional"],
    }
    with served.connect() as connection:
        connection.session.update(session=session)
        append(connection, samples)
        connection.input_audio_buffer.commit()
        events = [{}]
        while "transcript" not in events[-1]:
            events.append(json.loads(receive(connection)))
    assert any(event.get("text") for event in events)
    assert events[-1]["transcript"] == streamed(recognizer, samples, 16_000)


def test_a_bad_event_gets_an_error_and_the_session_goes_on(served, recognizer):
    def update(**audio_input):
        return {"type": "session.update", "session": {"audio": {"input": audio_input}}}

    bad_events = {
        "empty": {"type": "input_audio_buffer.commit"},
        "base64": {"type": "input_audio_buffer.append", "audio": "not base64!"},
        "'audio'": {"type": "input_audio_buffer.append"},
        "only transcribes": {"type": "response.create"},
        "transcription": {"type": "session.update", "session": {"type": "realtime"}},
        "audio/pcm": update(format={"type": "audio/pcmu"}),
        "klingon": update(transcription={"language": "klingon"}),
        "other/model": update(transcription={"model": "other/model"}),
    }
    with served.connect(model="gpt-live-transcribe") as connection:
        for named, event in bad_events.items():
            connection.send_raw(json.dumps(event | {"event_id": named}))
            error = until(connection, "error")[-1].error
            assert named in error.message and error.event_id == named
        for message in ["{", "[]", '{"type": "\\ud800"}', b"\xff\0"]:
            connection.send_raw(message)
            assert until(connection, "error")[-1].error.type == "invalid_request_error"
        append(connection, pcm(1))
        assert commit(connection)[-1].transcript == streamed(recognizer, pcm(1))


def test_streams_past_the_limit_get_a_429(serve):
    served = serve(streams=1)
    with served.connect(), pytest.raises(InvalidStatus, match="429"):
        served.connect().enter()
    served.wait_for(OPEN, 0)
    with served.connect() as connection:
        until(connection, "session.created")


def test_a_session_past_the_duration_limit_gets_its_words_and_is_closed(serve):
    with serve(hours=2 / 3600).connect() as connection:
        append(connection, pcm(3), size=10**6)
        assert until(connection, "error")[-1].error.code == "audio_too_long"
        assert until(connection, "item.done")[-2].transcript
        with pytest.raises(ConnectionClosed, match="1009"):
            connection.recv()


def test_work_stops_when_the_client_leaves(serve, turnstile):
    served = serve()
    with served.connect() as connection:
        append(connection, pcm(60), size=10**6)
        turnstile.wait_for_pack()
    turnstile.open()
    served.wait_for(OPEN, 0)
    assert len(turnstile.packs) == 1


def test_stopping_finishes_the_open_turn(serve, recognizer):
    served = serve()
    with served.connect() as connection:
        append(connection, pcm(2))
        configure(connection)  # its answer shows that the audio has arrived
        served.server.should_exit = True
        assert until(connection, "item.done")[-2].transcript == streamed(recognizer, pcm(2))
        with pytest.raises(ConnectionClosed, match="1001"):
            connection.recv()
