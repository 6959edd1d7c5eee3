"""What the cases work on, all made from one LibriSpeech folder."""

import json
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.reading import read_audio
from synthformer.text.data import Utterance, read_data


@dataclass
class Inputs:
    corpus: Path
    scratch: Path  # shared by all cases, and removed after the last
    cleanup: ExitStack = field(default_factory=ExitStack)  # closed after each case

    @cached_property
    def utterances(self) -> list[Utterance]:
        return read_data(self.corpus)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def speech(self, seconds: float) -> np.ndarray:
        """The utterances end to end, and again from the first if they run out."""
        samples, filled = np.empty(round(seconds * SAMPLE_RATE), np.float32), 0
        utterances = cycle(self.utterances)
        while filled < len(samples):
            part = read_audio(next(utterances).clip)[: len(samples) - filled]
            samples[filled : filled + len(part)] = part
            filled += len(part)
        return samples

    def manifest(self, count: int) -> Path:
        """A manifest of the first `count` utterances, repeated if there are fewer."""
        rows = (
            {"audio_filepath": str(utterance.clip.path.resolve()), "text": utterance.text}
            for utterance in islice(cycle(self.utterances), count)
        )
        path = self.new_folder() / "data.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return path

    def text(self, size: int) -> Path:
        """A file of `size` bytes of the transcripts in lower case, repeated if they are fewer."""
        once = "".join(f"{utterance.text.lower()}\n" for utterance in self.utterances)
        path = self.new_folder() / "text.txt"
        path.write_text((once * (size // len(once) + 1))[:size])
        return path
