"""One layer's starting point and its least squares."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny_models import tiny_model
from torch.testing import assert_close

from synthformer.nn import Layout
from synthformer.training.distillation.imitation import Imitation
from synthformer.training.distillation.refit import PRIOR_FRAMES, refit_output
from synthformer.training.distillation.sweep import Activations


@pytest.fixture
def lesson():
    """A teacher's branch, and the task of imitating it on frames of uneven size and mean."""
    model = tiny_model()
    teacher, layout = model.encoder.blocks[0].mixing, Layout.packed([70, 30, 100])
    packs = []
    with torch.no_grad():
        for held_out in (True, False, False, False):
            frames = (torch.randn(1, 200, 48) + torch.linspace(-2, 3, 48)) * torch.rand(1, 200, 1)
            packs.append(Activations(layout, held_out, frames, teacher(frames, layout)))
        yield teacher, Imitation(teacher, replace(model.config, local_pools=4), packs, seed=0)


def test_the_student_starts_with_the_teachers_values_and_standard_inputs(lesson):
    teacher, task = lesson
    frames = torch.cat([pack.frames[0] for pack in task.packs])
    normalised = task.model.norm(frames)
    expected = teacher.mixer.values(teacher.norm(frames))
    assert_close(task.mixer.values(normalised), expected, atol=1e-4, rtol=0)
    assert normalised.mean(0).abs().max() < 1e-4
    assert normalised.var() == pytest.approx(1, abs=0.01)
    assert all(weight.requires_grad for weight in teacher.parameters())


def test_an_epoch_visits_every_pack_once(lesson):
    _, task = lesson
    for first in (0, 3, 300):
        assert sorted(task.examples(first + step)[0] for step in range(3)) == [0, 1, 2]


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.015)])
def test_the_refit_is_weighted_ridge_regression(lesson, bfloat16, tolerance):
    _, task = lesson
    lessons, projection = [task.lesson(pack) for pack in task.packs], task.mixer.output
    bare = copy.deepcopy(task.mixer)
    bare.output = torch.nn.Identity()
    mixed = torch.cat([bare(each.normalised, each.layout)[0] for each in lessons])
    errors = (torch.cat([each.wanted[0] for each in lessons]) - projection(mixed)).double().numpy()
    inputs = mixed.double().numpy()
    weights = (
        1 / np.sqrt(np.concatenate([p.attended[0] for p in task.packs]).var(1) + 1e-5)[:, None]
    )
    centred = (inputs - np.average(inputs, 0, weights[:, 0] ** 2)) * weights
    penalty = np.sqrt(PRIOR_FRAMES * np.square(centred).sum(1).mean())
    design = np.block([[inputs * weights, weights], [penalty * np.eye(48), np.zeros((48, 1))]])
    change = np.linalg.lstsq(design, np.vstack([errors * weights, np.zeros((48, 48))]))[0].T
    expected = torch.cat([projection.weight, projection.bias[:, None]], 1) + torch.tensor(change)

    refit_output(task.mixer, lessons, torch.autocast("cpu", torch.bfloat16, enabled=bfloat16))
    refitted = torch.cat([projection.weight, projection.bias[:, None]], 1)
    assert np.abs(change).max() > 10 * tolerance
    assert_close(refitted.double(), expected, atol=tolerance, rtol=0)
