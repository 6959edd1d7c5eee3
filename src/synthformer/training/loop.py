"""The one training loop, for speech models, language models and distillation."""

import logging
import math
import time
from contextlib import ExitStack
from dataclasses import asdict

import torch

from synthformer.errors import OptionError, SynthformerError
from synthformer.hardware import thread_pool
from synthformer.training.checkpoint import Position, load_checkpoint, save_checkpoint
from synthformer.training.heap import keep_freed_memory
from synthformer.training.progress import OnProgress, Progress, Summary, curves
from synthformer.training.run import Run
from synthformer.training.settings import Optimization
from synthformer.training.step import Stepper, StepResult
from synthformer.training.task import Task
from synthformer.training.workspace import CURVES

logger = logging.getLogger(__name__)

MOST_SKIPS_IN_A_ROW = 20
VALIDATION_SHARE = 0.1  # of a time budget, at most, besides the first and last validations
EXIT_SECONDS = 3.0  # kept back for the interpreter to start and stop
EXIT_SHARE = 0.05  # of a short budget, at most


def fit(
    run: Run,
    task: Task,
    optimization: Optimization,
    on_progress: OnProgress | None = None,
    *,
    stage: str = "train",
    until: float = 1.0,
) -> Summary:
    """Train `task.model`, or resume training it, and leave the best model in `run.output`.

    A run may have several stages, each with a name and the share of the time budget by which it
    ends. A stage that a killed command finished only restores its last weights.
    """
    if optimization.steps is None and run.settings.max_minutes is None:
        raise OptionError("Training needs an end: give steps, max_minutes or both.")
    run.require_unchanged(f"{stage}/optimization", asdict(optimization))
    task.model.to(run.device).train()
    if run.device.type == "cpu":
        keep_freed_memory()
    return _Loop(run, task, optimization, stage, until).train(on_progress)


class _Loop:
    def __init__(
        self, run: Run, task: Task, optimization: Optimization, stage: str, until: float
    ) -> None:
        self.run, self.task, self.optimization = run, task, optimization
        self.stage, self.until = stage, until
        self.stepper = Stepper(run, task, optimization)
        self.path = run.workspace / f"{stage}.safetensors"
        self.position = self._restore()
        self.skips_in_a_row = 0
        self.validated_at = -math.inf
        self.checkpoint_due = run.next_checkpoint()

    def train(self, on_progress: OnProgress | None) -> Summary:
        position = self.position
        with ExitStack() as stack:
            listeners = []
            if self.run.processes.is_first and position.fraction < 1:
                folder = self.run.workspace / CURVES / self.stage
                listeners.append(stack.enter_context(curves(folder, position.step + 1)))
                listeners += [on_progress] if on_progress else []
            # One core: a second OpenMP team would slow every operation of a step.
            loader = stack.enter_context(thread_pool(workers=1, torch_threads=1))
            upcoming = loader.submit(self.stepper.load, position.step)
            while position.fraction < 1:
                began = time.monotonic()
                shares = upcoming.result()
                upcoming = loader.submit(self.stepper.load, position.step + 1)
                rate = self._learning_rate()
                result = self.stepper.step(position.step, shares, rate)
                scores = self._finish_step(result, time.monotonic() - began)
                where = (self.stage, position.step, position.fraction)
                for listener in listeners:
                    listener(Progress(*where, result.loss, rate, result.gradient_norm, scores))
        return self._summarise()

    def _restore(self) -> Position:
        position = Position()
        if self.path.exists():
            position = load_checkpoint(self.path, self.task.model, self.stepper.optimizer)
            done = "was already complete" if position.fraction >= 1 else "resumes"
            logger.info("Training %s at step %d.", done, position.step)
        if self.run.processes.from_first(position.step) != [position.step]:
            raise OptionError(f"To resume, every machine must see the same {self.run.output}.")
        return position

    def _learning_rate(self) -> float:
        """The rate at the middle of the coming step, so that neither end of training idles."""
        position, steps = self.position, self.optimization.steps
        stride = position.fraction / position.step if position.step else 1 / (steps or 1000)
        return self.optimization.learning_rate_at(
            position.fraction + min(stride, 1 - position.fraction) / 2
        )

    def _finish_step(self, result: StepResult, seconds: float) -> dict[str, float]:
        position = self.position
        position.step += 1
        position.step_seconds += seconds
        self._count_skip(result)
        fraction = self._fraction_after(seconds)
        position.fraction, validates, saves = self.run.processes.from_first(
            fraction, self._validation_is_due(fraction), self.run.seconds >= self.checkpoint_due
        )
        scores = {}
        if self.run.processes.is_first:
            if validates:
                scores = self._validate()
            if saves or position.fraction >= 1:
                self._save()
        return scores

    def _count_skip(self, result: StepResult) -> None:
        self.skips_in_a_row = 0 if result.applied else self.skips_in_a_row + 1
        if not result.applied:
            self.position.skipped_steps += 1
            logger.warning("Step %d is not finite, and was skipped.", self.position.step)
        if self.skips_in_a_row >= min(MOST_SKIPS_IN_A_ROW, self.optimization.steps or math.inf):
            raise SynthformerError(
                f"{self.skips_in_a_row} steps in a row were not finite. "
                "Lower the learning rate, or check the data."
            )

    def _fraction_after(self, seconds: float) -> float:
        """Spread what is left of the schedule over the steps, or the time, that is left."""
        position, steps = self.position, self.optimization.steps
        closing = position.validation_seconds + (self.run.recall("checkpoint_seconds") or 0.0)
        if self.until >= 1:
            closing += min(EXIT_SECONDS, EXIT_SHARE * 60 * (self.run.settings.max_minutes or 0))
        left = self.run.seconds_left(self.until) - closing
        if left < position.step_seconds / position.step:
            if position.step == 1:
                logger.warning("The time budget allowed only one step: raise max_minutes.")
            return 1.0
        by_time = position.fraction + (1 - position.fraction) * seconds / (seconds + left)
        return max(by_time, position.step / steps if steps else 0.0)

    def _validation_is_due(self, fraction: float) -> bool:
        count = self.optimization.validations
        if fraction >= 1:
            return True
        if int(fraction * count) == int(self.position.fraction * count):
            return False
        pause = self.position.validation_seconds / VALIDATION_SHARE
        return self.run.settings.max_minutes is None or self.run.seconds > self.validated_at + pause

    def _validate(self) -> dict[str, float]:
        """Score the model, and export it if it is the best so far."""
        began = self.run.seconds
        self.task.model.eval()
        with torch.no_grad():
            scores = self.task.validate()
            best = self.run.recall(f"{self.stage}/best")
            if _deciding_score(scores) <= (_deciding_score(best["scores"]) if best else math.inf):
                self.task.export(self.run.output)
                best = {"step": self.position.step, "scores": scores}
                self.run.remember(**{f"{self.stage}/best": best})
        self.task.model.train()
        self.validated_at = self.run.seconds
        self.position.validation_seconds = self.validated_at - began
        return scores

    def _save(self) -> None:
        began = self.run.seconds
        save_checkpoint(self.path, self.position, self.task.model, self.stepper.optimizer)
        seconds = self.run.seconds - began
        self.run.remember(checkpoint_seconds=seconds)
        self.checkpoint_due = self.run.next_checkpoint(seconds)

    def _summarise(self) -> Summary:
        position = self.position
        self.run.processes.wait()
        best = self.run.recall(f"{self.stage}/best")
        if best is None and self.run.processes.is_first:
            raise SynthformerError("No validation gave a finite score, so no model was written.")
        best = best or {"step": position.step, "scores": {}}
        return Summary(position.step, position.skipped_steps, best["step"], best["scores"])


def _deciding_score(scores: dict[str, float]) -> float:
    return next(iter(scores.values()), 0.0)
