"""Fit one `local` branch, so that it does to the student's frames what attention would."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from synthformer.models.config import SpeechConfig
from synthformer.nn import Layout, Mixer, MixingBranch, build_mixer
from synthformer.nn.mixers.local import LocalMixer
from synthformer.training.distillation.sweep import Activations
from synthformer.training.task import Loss, Task

SAMPLED_PACKS = 4  # enough for the means and deviations that fitting starts from
TINY = 1e-6


@dataclass(frozen=True)
class Lesson:
    """A mixer's input and the output that is wanted of it, each (1, frames, dim)."""

    layout: Layout
    normalised: Tensor
    wanted: Tensor
    weights: Tensor  # (1, frames, 1): an error counts as the next LayerNorm will scale it


def build_branch(config: SpeechConfig) -> MixingBranch:
    mixer = build_mixer(
        "local",
        config.dim,
        config.heads,
        causal=config.causal,
        hidden_dim=config.local_hidden_dim,
        window=config.local_window,
        pools=config.local_pools,
    )
    return MixingBranch(config.dim, mixer, dropout=0)


class Imitation(Task[int, Lesson]):
    """Trains the logits alone. Trained values and outputs would learn the few voices by heart."""

    model: MixingBranch

    @torch.no_grad()
    def __init__(
        self, teacher: MixingBranch, config: SpeechConfig, packs: Sequence[Activations], seed: int
    ) -> None:
        self.seed = seed
        self.packs = [pack for pack in packs if not pack.held_out]
        self.held_out = [pack for pack in packs if pack.held_out]
        sample = self.packs[:SAMPLED_PACKS]
        device = sample[0].frames.device
        teacher = copy.deepcopy(teacher).to(device)
        torch.manual_seed(seed)
        self.model = build_branch(config).to(device)
        self.mixer = cast(LocalMixer, self.model.mixer)
        self.model.norm = teacher.norm
        attention = cast(Mixer, teacher.mixer)
        self.mixer.values, self.mixer.output = attention.values, attention.output
        self._start_from_mean_attention(attention, sample[0])
        self._standardise(torch.cat([self.model.norm(pack.frames)[0] for pack in sample]))
        lessons = [self.lesson(pack) for pack in sample]
        self.wanted_deviation = _deviation(torch.cat([each.wanted[0] for each in lessons]))
        self.loss_unit = _deviation(torch.cat([(e.wanted * e.weights)[0] for e in lessons])) ** 2
        self.model.requires_grad_(False)
        self.mixer.scorer.requires_grad_(True)
        self.mixer.output.bias.requires_grad_(True)

    def examples(self, batch_number: int) -> list[int]:
        epoch, place = divmod(batch_number, len(self.packs))
        return [int(np.random.default_rng([self.seed, epoch]).permutation(len(self.packs))[place])]

    def load(self, examples: Sequence[int]) -> Lesson:
        (number,) = examples
        return self.lesson(self.packs[number])

    @torch.no_grad()
    def lesson(self, pack: Activations) -> Lesson:
        norm = self.model.norm
        assert pack.attended is not None
        weights = torch.native_layer_norm(pack.attended, [self.mixer.dim], None, None, norm.eps)[2]
        return Lesson(pack.layout, norm(pack.frames), pack.attended - pack.frames, weights)

    def loss(self, batch: Lesson) -> Loss:
        return Loss(self._squared_error(batch) / self.loss_unit, batch.wanted.numel())

    def validate(self) -> dict[str, float]:
        """The error, as a share of the variance of the frames that leave the branch."""
        error = sum(self._squared_error(self.lesson(pack)).item() for pack in self.held_out)
        return {"error": error / sum(pack.frames.numel() for pack in self.held_out)}

    def export(self, folder: Path) -> None:
        """Nothing: the student is written once, when it has all its layers."""

    def learning_rate_scale(self, parameter_name: str) -> float:
        return self.wanted_deviation if parameter_name == "mixer.output.bias" else 1.0

    def _squared_error(self, lesson: Lesson) -> Tensor:
        errors = lesson.wanted - self.mixer(lesson.normalised, lesson.layout)
        return (
            (torch.linalg.vector_norm(errors, dim=2, keepdim=True) * lesson.weights).square().sum()
        )

    def _start_from_mean_attention(self, attention: Mixer, pack: Activations) -> None:
        """Each offset starts with the share that the teacher gives it, and pools with the rest."""
        scorer = self.mixer.scorer
        offsets = range(-scorer.before, scorer.after + 1)
        totals = pack.frames.new_zeros(scorer.heads, scorer.window)
        for frames in self.model.norm(pack.frames).split(list(pack.layout.lengths), dim=1):
            weights = attention.weights(frames)[0]
            totals += torch.stack([weights.diagonal(by, 1, 2).sum(1) for by in offsets], dim=1)
        near = totals / pack.frames.shape[1]
        far = (1 - near.sum(1, keepdim=True)).clamp(min=0.02).expand(-1, scorer.pools)
        scorer.slots.bias.copy_(torch.cat([near + 1e-4, far / scorer.pools], dim=1).log().flatten())
        scorer.slots.weight.mul_(0.3)

    def _standardise(self, normalised: Tensor) -> None:
        """Centre and scale what the logits see, so that one learning rate suits every layer.

        The values undo it, and so stay the teacher's.
        """
        norm, values = self.model.norm, self.mixer.values
        mean, deviation = normalised.mean(0), _deviation(normalised)
        norm.bias.sub_(mean).div_(deviation)
        norm.weight.div_(deviation)
        values.bias.add_(values.weight @ mean)
        values.weight.mul_(deviation)


def _deviation(frames: Tensor) -> float:
    return max(frames.var(0, correction=0).mean().sqrt().item(), TINY)
