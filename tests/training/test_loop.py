import math
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import toy_training
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from toy_training import ToyTask, record_gradients, train, train_with_dropout

from synthformer.errors import ModelError, OptionError, SynthformerError
from synthformer.training.loop import fit
from synthformer.training.run import open_run
from synthformer.training.settings import Optimization, RunSettings


class Interrupted(Exception):
    pass


def interrupt_at(step):
    def on_progress(progress):
        if progress.step == step:
            raise Interrupted

    return on_progress


def assert_identical(first, second):
    assert_close(first, second, rtol=0, atol=0)


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a task says so."""

    class Clock:
        now = 0.0

        def slow_task(self, step=1.0, validation=2.0):
            clock = self

            class SlowTask(ToyTask):
                def loss(self, batch):
                    clock.now += step if self.model.training else validation
                    return super().loss(batch)

            return SlowTask

    clock = Clock()
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


def test_steps_equal_a_plain_adamw_loop(tmp_path):
    reports = []
    settings = {"learning_rate": 0.05, "clip_norm": 0.8, "warmup": 0.25, "weight_decay": 0.1}
    task, _ = train(tmp_path, on_progress=reports.append, steps=8, **settings)
    rates = [0.05 * share for share in (1 / 4, 3 / 4, *(n / 12 for n in (11, 9, 7, 5, 3, 1)))]
    assert [report.learning_rate for report in reports] == pytest.approx(rates)

    torch.manual_seed(0)
    plain = ToyTask()
    groups = [{"params": [p], "weight_decay": 0.1 * (p.ndim > 1)} for p in plain.model.parameters()]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98))
    for step, rate in enumerate(rates):
        loss = plain.loss(plain.load(plain.examples(step)))
        (loss.total / loss.count).backward()
        norm = torch.nn.utils.clip_grad_norm_(plain.model.parameters(), 0.8)
        assert reports[step].loss == pytest.approx(loss.total.item() / loss.count, rel=1e-4)
        assert reports[step].gradient_norm == pytest.approx(norm.item(), rel=1e-3)
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
    assert_close(task.model["output"].weight, plain.model["output"].weight, atol=1e-4, rtol=0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_resumes_to_the_weights_of_one_left_alone(tmp_path):
    killed = subprocess.run([sys.executable, toy_training.__file__, "be-killed", tmp_path / "a"])
    assert killed.returncode == -signal.SIGKILL
    drafts = [tmp_path / "a" / "training" / ".0123.partial", tmp_path / "a" / ".tmpcxV9ti"]
    for draft in drafts:
        draft.write_bytes(b"half a checkpoint")
    reports = []
    resumed, _ = train_with_dropout(tmp_path / "a", reports.append)
    alone, _ = train_with_dropout(tmp_path / "b")
    assert 1 < reports[0].step <= 24
    assert not any(draft.exists() for draft in drafts)
    assert_identical(resumed.model.state_dict(), alone.model.state_dict())
    assert_identical(*(load_file(tmp_path / name / "model.safetensors") for name in "ab"))


def test_resumption_is_exact_for_weights_that_are_not_contiguous(tmp_path):
    def make_task():
        task = ToyTask()
        weight = task.model["output"].weight
        weight.data = weight.data.T
        task.export = lambda folder: None
        return task

    options = {"settings": {"checkpoint_seconds": 0}, "steps": 5}
    with pytest.raises(Interrupted):
        train(tmp_path / "a", make_task, interrupt_at(1), **options)
    resumed, alone = (train(tmp_path / name, make_task, **options)[0] for name in "ab")
    assert_identical(resumed.model.state_dict(), alone.model.state_dict())


def test_two_processes_give_the_gradients_of_one_and_stop_together(tmp_path):
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    script = ["--nproc-per-node=2", toy_training.__file__, "together", tmp_path]
    subprocess.run([sys.executable, *launch, *script], check=True, timeout=140)
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in range(2))
    assert_identical(first, second)
    assert first.pop("timed_steps") > 1
    # Only the second process holds the poisoned example, and both skip that step.
    assert len(first["gradients"]) == 5
    assert_close(first, record_gradients(tmp_path / "alone"), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_a_non_finite_step_changes_no_weight_and_no_statistic(tmp_path, poison):
    tasks, states = [], []

    def make_task():
        tasks.append(ToyTask(poisoned={2}, poison=poison))
        return tasks[0]

    def snapshot(progress):
        states.append({k: v.clone() for k, v in tasks[0].model.state_dict().items()})

    _, summary = train(tmp_path, make_task, snapshot, steps=4)
    assert summary.skipped_steps == 1
    assert_identical(states[2], states[1])
    assert not states[3]["output.weight"].equal(states[2]["output.weight"])
    assert all(tensor.isfinite().all() for tensor in states[3].values())


def test_a_finite_loss_with_an_infinite_gradient_is_skipped(tmp_path):
    class Cusp(ToyTask):
        def loss(self, batch):
            loss, bias = super().loss(batch), self.model["output"].bias
            return type(loss)(loss.total + (bias - bias.detach()).sqrt().sum(), loss.count)

    with pytest.raises(SynthformerError, match="20 steps in a row were not finite"):
        train(tmp_path, Cusp, steps=1000)
    assert not (tmp_path / "model.safetensors").exists()


def test_the_best_model_is_kept_across_a_resumption(tmp_path):
    options = {"settings": {"checkpoint_seconds": 0}, "steps": 4, "validations": 4}
    with pytest.raises(Interrupted):
        train(tmp_path, lambda: ToyTask(scores=[math.nan, 0.2]), interrupt_at(2), **options)
    best = load_file(tmp_path / "model.safetensors")
    _, summary = train(tmp_path, lambda: ToyTask(scores=[0.3] * 4), **options)
    assert (summary.steps, summary.best_step, summary.scores) == (4, 2, {"error": 0.2})
    assert_identical(load_file(tmp_path / "model.safetensors"), best)


def test_the_schedule_and_the_last_validation_fit_a_budget_that_began_earlier(tmp_path, clock):
    reports = []
    clock.now = 20.0
    train(tmp_path, clock.slow_task(), reports.append, started=0.0, settings={"max_minutes": 2})
    rates = [report.learning_rate for report in reports]
    assert 115 <= clock.now <= 118
    assert rates.index(max(rates)) == pytest.approx(0.1 * len(rates), abs=2)
    assert rates[-1] < 0.03 * max(rates)
    assert reports[-1].scores
    assert sum(bool(report.scores) for report in reports) <= 6


def test_a_resumed_run_gets_only_the_rest_of_its_budget(tmp_path, clock):
    settings = {"max_minutes": 2, "checkpoint_seconds": 0}
    with pytest.raises(Interrupted):
        train(tmp_path, clock.slow_task(), interrupt_at(70), settings=settings)
    clock.now += 5000
    train(tmp_path, clock.slow_task(), settings=settings)
    assert 115 <= clock.now - 5000 <= 118


def test_stages_share_the_budget_and_a_finished_one_only_restores_its_weights(tmp_path, clock):
    def run_stages():
        with open_run(tmp_path, {}, RunSettings(max_minutes=1, device="cpu")) as run:
            task, ends = clock.slow_task()(), []
            for stage, until in [("first", 0.5), ("second", 1.0)]:
                fit(run, task, Optimization(), stage=stage, until=until)
                ends.append(clock.now)
        return task.model.state_dict(), ends

    weights, ends = run_stages()
    assert ends == pytest.approx([30, 57], abs=1)
    weights_again, ends_again = run_stages()
    assert ends_again == [ends[1]] * 2
    assert_identical(weights_again, weights)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("bfloat16", torch.bfloat16), ("float32", torch.float32)]
)
def test_precision_sets_the_arithmetic_and_weights_stay_float32(tmp_path, precision, dtype):
    seen = []

    def make_task():
        task = ToyTask()
        task.model["output"].register_forward_hook(lambda _, __, output: seen.append(output.dtype))
        return task

    task, _ = train(tmp_path, make_task, settings={"precision": precision}, steps=1)
    assert seen[0] == dtype
    assert task.model["output"].weight.dtype == torch.float32


def test_frozen_weights_are_neither_changed_nor_stored(tmp_path):
    def make_task():
        task = ToyTask()
        torch.nn.init.ones_(task.model["output"].weight).requires_grad_(False)
        return task

    task, _ = train(tmp_path, make_task, steps=2)
    stored = load_file(tmp_path / "training" / "train.safetensors")
    assert task.model["output"].weight.eq(1).all()
    assert "model/output.bias" in stored
    assert "model/output.weight" not in stored


def test_curves_hold_every_step_once_after_a_resumption(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with pytest.raises(Interrupted):
        train(tmp_path, on_progress=interrupt_at(3), steps=6, validations=2)
    # Files are read in the order of their names, which tell apart only whole seconds.
    (first,) = (tmp_path / "training" / "curves" / "train").iterdir()
    first.rename(first.with_name("events.out.tfevents.0"))
    train(tmp_path, steps=6, validations=2)
    curves = events.EventAccumulator(str(tmp_path / "training" / "curves" / "train")).Reload()
    assert [event.step for event in curves.Scalars("train/loss")] == [1, 2, 3, 4, 5, 6]
    assert [event.step for event in curves.Scalars("valid/error")] == [3, 6]


def test_training_works_without_tensorboard(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    assert train(tmp_path, steps=2)[1].steps == 2


def test_a_damaged_or_newer_checkpoint_is_named(tmp_path):
    train(tmp_path, steps=1)
    path = tmp_path / "training" / "train.safetensors"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ModelError, match=r"train\.safetensors is damaged"):
        train(tmp_path, steps=1)
    save_file({}, path, {"format_version": "2"})
    with pytest.raises(ModelError, match="has format 2"):
        train(tmp_path, steps=1)


def page_faults_of_each_step(folder):
    import resource

    faults = []

    def use_memory(progress):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        [torch.ones(size << 20) for size in [1] * 20 + [20]]  # 40,960 pages, half in one tensor
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

    train(folder, on_progress=use_memory, steps=6)
    return faults


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc's allocator")
def test_steps_reuse_memory_without_faulting_it_in_again(tmp_path):
    # In a new process: after any failed allocation, glibc moves a thread off the main heap.
    script = (
        "import pathlib, runpy, sys;"
        "count = runpy.run_path(sys.argv[1])['page_faults_of_each_step'];"
        "print(min(count(pathlib.Path(sys.argv[2]))[1:]))"
    )
    command = [sys.executable, "-c", script, __file__, tmp_path]
    assert int(subprocess.check_output(command, cwd=Path(__file__).parents[1])) < 4000


def test_training_needs_an_end(tmp_path):
    with pytest.raises(OptionError, match="steps, max_minutes"):
        train(tmp_path)
