"""Sounds made from formulas, and media files that hold them."""

import av
import numpy as np


def sweep(seconds, rate=16000, start=0.0):
    """A gliding tone that never repeats, so a shift of one sample shows."""
    time = start + np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 * time + 40 * time**2))).astype(np.float32)


def warble(seconds):
    """Syllables of changing pitch and loudness, which pass for speech."""
    generator, time = np.random.default_rng(0), np.arange(2000) / 16000
    pitches = generator.uniform(150, 3000, (round(8 * seconds), 1))
    loudness = generator.uniform(0.05, 0.4, pitches.shape) * np.hanning(len(time))
    return (loudness * np.sin(2 * np.pi * pitches * time)).astype(np.float32).ravel()


def add_audio(container, samples, rate, codec):
    channels = len(np.atleast_2d(samples))
    layout = {1: "mono", 2: "stereo", 3: "2.1", 6: "5.1", 8: "7.1"}[channels]
    return container.add_stream(codec, rate=rate, layout=layout)


def encode(container, stream, samples, *, delay=0.0, gap=None):
    """`gap` is (time, seconds): packets from that time on are stamped that much later."""
    rows = np.atleast_2d(samples).astype(np.float32)
    frame = av.AudioFrame.from_ndarray(
        rows.T.reshape(1, -1), "flt", stream.codec_context.layout.name
    )
    frame.sample_rate, frame.pts = stream.codec_context.rate, 0
    for packet in [*stream.encode(frame), *stream.encode(None)]:
        late = delay + (gap[1] if gap and packet.pts * packet.time_base >= gap[0] else 0)
        packet.pts = packet.dts = packet.pts + round(late / packet.time_base)
        container.mux(packet)


def write_audio(path, samples, rate=16000, codec=None, *, options=None, **timing):
    codec = codec or {
        ".wav": "pcm_s16le",
        ".flac": "flac",
        ".mp3": "libmp3lame",
        ".opus": "libopus",
        ".webm": "libopus",
        ".ts": "mp2",
        ".ac3": "ac3",
    }.get(path.suffix, "aac")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", container_options=options) as container:
        encode(container, add_audio(container, samples, rate, codec), samples, **timing)
    return path


def write_video(path, samples=None, *, seconds, audio_delay=0.0):
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", rate=2, width=16, height=16)
        audio = None if samples is None else add_audio(container, samples, 16000, "flac")
        for _ in range(2 * seconds):
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            container.mux(video.encode(picture))
        container.mux(video.encode(None))
        if audio:
            encode(container, audio, samples, delay=audio_delay)
    return path


def likeness(a, b):
    """The correlation of two signals, over the shorter."""
    length = min(len(a), len(b))
    return np.corrcoef(a[:length], b[:length])[0, 1]
