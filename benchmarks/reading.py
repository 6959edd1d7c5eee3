"""The CPU time of reading audio, beside PyAV's own loop and libsndfile with soxr.

python benchmarks/reading.py DATA [DATA ...]
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.clip import Clip
from synthformer.audio.reading import read_audio
from synthformer.text.data import read_data

MOST_CLIPS = 60
REPEATS = 3


def with_pyav(clip: Clip) -> np.ndarray:
    """The usual loop. It starts at a frame near the offset, and not at the sample."""
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, threads=1)
    blocks = []
    with av.open(clip.path) as container:
        if clip.offset:
            container.seek(int(clip.offset * av.time_base))
        for frame in container.decode(audio=0):
            if clip.duration and frame.time > clip.offset + clip.duration:
                break
            blocks += [each.to_ndarray() for each in resampler.resample(frame)]
    return np.concatenate(blocks + [each.to_ndarray() for each in resampler.resample(None)], 1)


def with_libsndfile(clip: Clip) -> np.ndarray:
    with soundfile.SoundFile(clip.path) as file:
        file.seek(round(clip.offset * file.samplerate))
        length = round(clip.duration * file.samplerate) if clip.duration else -1
        samples = file.read(length, "float32", always_2d=True).mean(1)
        if file.samplerate == SAMPLE_RATE:
            return samples
        return soxr.resample(samples, file.samplerate, SAMPLE_RATE)


def cpu_seconds(read: Callable[[Clip], np.ndarray], clips: Sequence[Clip]) -> float:
    started = time.process_time()
    for clip in clips:
        read(clip)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+")
    readers = (read_audio, with_pyav, with_libsndfile)
    print("Milliseconds of CPU a second of audio\n")
    print("| Data | Seconds a clip | Synthformer | PyAV | libsndfile |\n|---|---|---|---|---|")
    for path in parser.parse_args().data:
        clips = [utterance.clip for utterance in read_data(path, labelled=False)]
        clips = clips[:: -(-len(clips) // MOST_CLIPS)]
        seconds = sum(len(read_audio(clip)) for clip in clips) / SAMPLE_RATE
        times = np.min([[cpu_seconds(read, clips) for read in readers] for _ in range(REPEATS)], 0)
        cells = " | ".join(f"{1000 * each / seconds:.2f}" for each in times)
        print(f"| {path.parent.name}/{path.name} | {seconds / len(clips):.1f} | {cells} |")


if __name__ == "__main__":
    main()
