"""Labelled audio, checked line by line before any training. No samples are kept."""

import logging
import random
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.clip import Clip
from synthformer.audio.features import HOP
from synthformer.audio.reading import open_audio
from synthformer.errors import AudioError, DataError
from synthformer.models.config import SpeechConfig
from synthformer.text.data import Utterance, read_data
from synthformer.text.tokenizer import Tokenizer
from synthformer.training.speech.settings import DataSettings
from synthformer.training.speech.style import Spelling

logger = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.05
MOST_HELD_OUT = 500
OVERRUN_SECONDS = 0.5  # manifests round durations, and codecs pad them
MOST_PADDING_SECONDS = 0.2  # a tightly cut word may need a frame or two of silence
TRANSDUCER_TOKENS_A_FRAME = 2  # any number has a loss, but no speech is faster than this
_UNKNOWN_WORD = re.compile("<unk>", re.IGNORECASE)  # some corpora mark it, and no model writes it


@dataclass(frozen=True, slots=True)
class Line:
    clip: Clip
    seconds: float
    text: str
    place: str


class Screening:
    """Keeps the lines that can be trained on, and collects what is wrong with the others."""

    def __init__(self, settings: DataSettings) -> None:
        self.settings = settings
        self.problems: list[str] = []

    def read(self, path: Path) -> list[Line]:
        utterances = read_data(path, on_bad_row=self.problems.append)
        files = list({utterance.clip.path for utterance in utterances})
        with ThreadPoolExecutor() as pool:
            lengths = dict(zip(files, pool.map(_file_seconds, files), strict=True))
        return self._keep(utterances, lambda row: self._measure(row, lengths[row.clip.path]))

    def spell(self, lines: list[Line], tokenizer: Tokenizer, config: SpeechConfig) -> list[Line]:
        """The lines that a model can write in the time that they last, as it writes them."""
        spelling = Spelling(tokenizer)

        def check(line: Line) -> Line:
            text = spelling.fit(line.text)
            tokens = tokenizer.encode(text)
            if not all(tokenizer.pieces[token] for token in tokens):
                lacking = "".join(sorted(set(text) - spelling.characters)) or text
                raise DataError(
                    f"the model's vocabulary cannot write {lacking!r}: "
                    "spell it out, or use --new-vocabulary."
                )
            if samples_needed(tokens, config) > (line.seconds + MOST_PADDING_SECONDS) * SAMPLE_RATE:
                raise DataError(
                    f"the text is too long for its audio: {len(tokens)} tokens "
                    f"in {line.seconds:.2f} s."
                )
            return replace(line, text=text)

        return self._keep(lines, check)

    def report(self) -> None:
        """Name every bad line, and stop unless they may be skipped."""
        for problem in self.problems:
            logger.warning("%s", problem)
        if self.problems and not self.settings.skip_bad_lines:
            raise DataError(
                f"{len(self.problems)} of the lines cannot be used: correct them, or leave them "
                f"out with --skip-bad-lines. The first is {self.problems[0]}"
            )

    def _keep(self, rows: Sequence[Line] | Sequence[Utterance], check: Callable) -> list[Line]:
        lines = []
        for row in rows:
            try:
                lines.append(check(row))
            except DataError as error:
                self.problems.append(f"{row.place}: {error}")
        if not lines:
            self.report()
            raise DataError(f"No line can be used. The last is {self.problems[-1]}")
        return lines

    def _measure(self, utterance: Utterance, file_seconds: float | AudioError) -> Line:
        clip = utterance.clip
        text = _UNKNOWN_WORD.sub(" ", utterance.text or "")
        if not any(map(str.isalnum, text)):
            raise DataError("the text is empty.")
        if isinstance(file_seconds, AudioError):
            raise DataError(str(file_seconds))
        available = file_seconds - clip.offset
        seconds = clip.duration or available
        if available <= 0 or seconds > available + OVERRUN_SECONDS:
            raise DataError(f"{clip.path.name} ends at {file_seconds:.2f} s, before the clip does.")
        if seconds > self.settings.longest_seconds:
            raise DataError(
                f"the audio lasts {seconds:.0f} s: cut it up, or raise data.longest_seconds "
                f"above {self.settings.longest_seconds:g}."
            )
        return Line(clip, min(seconds, available), text, utterance.place)


def samples_needed(tokens: Sequence[int], config: SpeechConfig) -> int:
    """The shortest audio in which a model can emit `tokens`."""
    if config.head == "ctc":  # a blank must part equal tokens
        frames = len(tokens) + sum(a == b for a, b in pairwise(tokens))
    else:
        frames = -(-len(tokens) // TRANSDUCER_TOKENS_A_FRAME)
    return HOP * max((frames - 1) * config.subsampling + 1, 2)


def hold_out(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """Lines to train on, and others to validate on; the same ones if there are very few."""
    count = min(int(HELD_OUT_SHARE * len(lines)), MOST_HELD_OUT)
    if not count:
        logger.warning("Too few lines to hold any out: validation uses the training data.")
        return lines, lines
    held = set(random.Random(0).sample(range(len(lines)), count))
    kept = [line for index, line in enumerate(lines) if index not in held]
    return kept, [lines[index] for index in sorted(held)]


def _file_seconds(path: Path) -> float | AudioError:
    try:
        with open_audio(path) as reader:
            return reader.duration or sum(block.shape[1] for block in reader) / SAMPLE_RATE
    except AudioError as error:
        return error
