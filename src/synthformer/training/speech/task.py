"""Speech recognition as a task for the training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from synthformer.audio.samples import Samples
from synthformer.checkpoints.speech import save_speech_model
from synthformer.decoding.greedy import decode_greedy
from synthformer.errors import DataError
from synthformer.models.speech import SpeechModel
from synthformer.text.error_rates import word_errors
from synthformer.training.losses import negative_log_likelihoods
from synthformer.training.run import Run
from synthformer.training.speech.augmentation import join_with_pauses, mask_spectrogram
from synthformer.training.speech.batches import PAUSE_SECONDS, BatchPlan, Piece
from synthformer.training.speech.corpus import Line, samples_needed
from synthformer.training.speech.recipe import Recipe
from synthformer.training.speech.samples import SampleReader
from synthformer.training.task import Loss, Task


@dataclass(frozen=True)
class SpeechBatch:
    features: list[Tensor]
    targets: list[list[int]]


class SpeechTask(Task[Piece, SpeechBatch]):
    model: SpeechModel

    def __init__(self, run: Run, recipe: Recipe, model: SpeechModel) -> None:
        self.run, self.recipe, self.model = run, recipe, model
        self.settings, self.tokenizer = recipe.settings, recipe.tokenizer
        self._reader = SampleReader()
        self.train_on(recipe.lines)

    def train_on(self, lines: Sequence[Line]) -> None:
        self.lines = lines
        self.plan = BatchPlan(
            [line.seconds for line in lines],
            self.settings.data.batch_seconds,
            self.settings.augmentation,
            self.settings.run.seed,
        )

    def examples(self, batch_number: int) -> Sequence[Piece]:
        return self.plan.pieces(batch_number)

    def load(self, examples: Sequence[Piece]) -> SpeechBatch:
        lines = [self.lines[index] for piece in examples for index in piece.utterances]
        recordings = self._reader.read(lines)
        if len(lines) > 1 and not any(samples.size for samples in recordings):
            raise DataError("None of a batch's audio can be read. Restore it, and resume.")
        pairs = zip(lines, recordings, strict=True)
        batch = SpeechBatch([], [])
        for piece in examples:
            parts = list(islice(pairs, len(piece.utterances)))
            text = " ".join(line.text for line, samples in parts if samples.size)
            tokens = self.tokenizer.encode(text)
            rng = np.random.default_rng(piece.seed)
            features = self._features(join_with_pauses([part for _, part in parts], rng), tokens)
            mask_spectrogram(features.numpy(), len(parts), self.settings.augmentation, rng)
            batch.features.append(features)
            batch.targets.append(tokens)
        return batch

    def loss(self, batch: SpeechBatch) -> Loss:
        frames, lengths = self._encode(batch.features)
        losses = negative_log_likelihoods(self.model.head, frames, lengths, batch.targets)
        return Loss(losses.sum(), sum(max(len(target), 1) for target in batch.targets))

    def validate(self) -> dict[str, float]:
        lines = self.recipe.valid
        errors = word_errors([line.text for line in lines], list(self.transcribe(lines)))
        return {"wer": errors.rate}

    def export(self, folder: Path) -> None:
        save_speech_model(folder, self.model, self.tokenizer)

    def transcribe(self, lines: Sequence[Line]) -> Iterator[str]:
        """Greedy transcripts from the model as it stands, which should be in eval mode."""
        for batch in _batched(lines, self.settings.data.batch_seconds):
            features = [self._features(samples) for samples in self._reader.read(batch)]
            with torch.no_grad(), self.run.autocast():
                utterances = decode_greedy(self.model.head, *self._encode(features))
            for tokens in utterances:
                yield self.tokenizer.decode([token.id for token in tokens])

    def _features(self, samples: Samples, tokens: Sequence[int] = ()) -> Tensor:
        # A file can be shorter than its header says, and a joined text can need a frame more.
        shortfall = max(samples_needed(tokens, self.model.config) - len(samples), 0)
        return self.model.features(torch.from_numpy(np.pad(samples, (0, shortfall))))

    def _encode(self, features: list[Tensor]) -> tuple[Tensor, Sequence[int]]:
        frames, layout = self.model([utterance.to(self.run.device) for utterance in features])
        return frames[0], layout.lengths


def _batched(lines: Sequence[Line], batch_seconds: float) -> Iterator[list[Line]]:
    batch, seconds = [], 0.0
    for line in lines:
        batch.append(line)
        seconds += line.seconds + PAUSE_SECONDS
        if seconds >= batch_seconds:
            yield batch
            batch, seconds = [], 0.0
    if batch:
        yield batch
