"""Time and peak memory of whole processes, start-up included.

python benchmarks/processes.py cold FILE          one clip, beside the transformers pipeline
python benchmarks/processes.py long FILE MODEL    FILE looped for one hour, and for ten
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

PIPELINE = """
import sys, soundfile, transformers
recognize = transformers.pipeline("automatic-speech-recognition", sys.argv[1], dtype="bfloat16")
print(recognize(soundfile.read(sys.argv[2], dtype="float32")[0]))
"""
TRANSCRIBE = [sys.executable, "-m", "synthformer", "transcribe"]


def measure(name, command, rounds=1, **environment):
    results = []
    for _ in range(rounds):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{name} failed")
        results.append((time.perf_counter() - start, usage.ru_maxrss / 1024))
    print("{}: {:.2f} s, {:.0f} MiB".format(name, *min(results)), flush=True)


def cold(file, model, scratch):
    caches = {"SYNTHFORMER_CACHE": f"{scratch}/weights", "NUMBA_CACHE_DIR": f"{scratch}/kernels"}
    measure("first run after the download", [*TRANSCRIBE, file, "--model", model], **caches)
    measure("later runs", [*TRANSCRIBE, file, "--model", model], 3, **caches)
    measure("transformers pipeline", [sys.executable, "-c", PIPELINE, model, file], 2)
    measure("--help", [*TRANSCRIBE, "--help"], 3)


def long(file, model, scratch):
    # Imported here: a child's peak memory counts that of its parent at the fork.
    from synthformer.audio.reading import read_audio

    samples = (read_audio(file) * 32767).astype("<i2")
    path = f"{scratch}/long.wav"
    subprocess.run([*TRANSCRIBE, file, "--model", model], stdout=subprocess.DEVNULL, check=True)
    for hours in (1, 10):
        with wave.open(path, "wb") as writer:
            writer.setparams((1, 2, 16_000, 0, "NONE", ""))
            for _ in range(hours * (3600 * 16_000 // len(samples))):
                writer.writeframesraw(samples)
        measure(f"{hours} h", [*TRANSCRIBE, path, "--model", model, "--format", "json"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["cold", "long"])
    parser.add_argument("file", type=Path)
    parser.add_argument("model", nargs="?", default="nvidia/parakeet-tdt-0.6b-v3")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"cold": cold, "long": long}[arguments.suite](arguments.file, arguments.model, scratch)


if __name__ == "__main__":
    main()
