"""Refit a mixer's output projection by ridge regression, pulled towards the teacher's."""

from collections.abc import Iterable

import torch
from torch import Tensor

from synthformer.nn import Mixer
from synthformer.training.distillation.imitation import TINY, Lesson

# The teacher's weights count for this many frames an input channel.
PRIOR_FRAMES = 24


@torch.no_grad()
def refit_output(mixer: Mixer, lessons: Iterable[Lesson], autocast: torch.autocast) -> None:
    projection, dim = mixer.output, mixer.dim
    # Rows are the projection's inputs. Columns are those, and then its errors.
    products, sums = projection.weight.new_zeros(dim, 2 * dim), projection.bias.new_zeros(2 * dim)
    mass, frames, origin = 0.0, 0, None
    for lesson in lessons:
        with autocast:
            rows = _inputs_and_errors(mixer, lesson)
        # Sums around a rough mean keep their digits in bfloat16.
        origin = rows.mean(0) if origin is None else origin
        weights = lesson.weights[0]
        rows = rows.sub_(origin).mul_(weights)
        sums += weights[:, 0] @ rows
        mass, frames = mass + weights.square().sum().item(), frames + len(rows)
        with autocast:
            products += rows[:, :dim].T @ rows
    assert origin is not None
    products -= torch.outer(sums[:dim], sums / mass)
    gram, cross = products.split(dim, dim=1)
    gram.diagonal().add_(PRIOR_FRAMES * gram.trace() / frames + TINY * mass)
    change = torch.linalg.solve(gram, cross).T
    mean_input, mean_error = (origin + sums / mass).split(dim)
    projection.weight.add_(change)
    projection.bias.add_(mean_error - change @ mean_input)


def _inputs_and_errors(mixer: Mixer, lesson: Lesson) -> Tensor:
    """(frames, 2 · dim)."""
    seen: list[Tensor] = []
    with mixer.output.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
        errors = lesson.wanted - mixer(lesson.normalised, lesson.layout)
    return torch.cat([seen[0].to(errors.dtype), errors], dim=2)[0]
