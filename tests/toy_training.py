"""A small regression task for tests of the training loop, and a script that trains it.

python toy_training.py be-killed|together OUTPUT
"""

import os
import signal
import sys
from pathlib import Path
from unittest.mock import patch

import torch
from safetensors.torch import save_file
from torch import nn

from synthformer.nn import ConvolutionModule
from synthformer.training.loop import fit
from synthformer.training.optimizer import AdamW
from synthformer.training.run import open_run
from synthformer.training.settings import Optimization, RunSettings
from synthformer.training.task import Loss, Task

DIM = 4
BATCH_SIZES = (5, 1, 2, 3)  # uneven between two processes, and one leaves a process nothing


class ToyTask(Task):
    """Predict sequences of uneven lengths through a convolution module, which has BatchNorm."""

    def __init__(self, dropout=0.0, poisoned=(), poison=float("nan"), scores=None):
        self.model = nn.ModuleDict(
            {"convolution": ConvolutionModule(DIM, 3, dropout), "output": nn.Linear(DIM, DIM)}
        )
        self.poisoned, self.poison = poisoned, poison
        self.scores = scores and iter(scores)

    def examples(self, batch_number):
        return [(batch_number, row) for row in range(BATCH_SIZES[batch_number % 4])]

    def load(self, examples):
        sequences = []
        for batch_number, row in examples:
            generator = torch.Generator().manual_seed(10 * batch_number + row)
            sequences.append(torch.randn(3 + 2 * row, DIM, generator=generator))
            if batch_number in self.poisoned and row == 1:
                sequences[-1][0, 0] = self.poison
        x = nn.utils.rnn.pad_sequence(sequences, batch_first=True)
        return x, torch.arange(x.shape[1]) < torch.tensor([len(s) for s in sequences])[:, None]

    def loss(self, batch):
        x, mask = (tensor.to(self.model["output"].weight.device) for tensor in batch)
        prediction = self.model["output"](self.model["convolution"](x, mask))
        return Loss((prediction - x.sin())[mask].square().sum(), int(mask.sum()))

    def validate(self):
        if self.scores:
            return {"error": next(self.scores)}
        loss = self.loss(self.load(self.examples(1000)))
        return {"error": loss.total.item() / loss.count}

    def export(self, folder):
        save_file(self.model.state_dict(), folder / "model.safetensors")


def train(output, make_task=ToyTask, on_progress=None, started=None, settings=None, **optimization):
    settings = RunSettings(**{"device": "cpu", "precision": "float32", **(settings or {})})
    with open_run(output, {"data": "toy"}, settings, started) as run:
        task = make_task()
        return task, fit(run, task, Optimization(**optimization), on_progress)


def record_gradients(output):
    """Train, and return every step's gradients with the final statistics of BatchNorm."""
    steps = []

    def record(optimizer, learning_rate):
        steps.append(torch.cat([weight.grad.flatten() for weight in optimizer.weights.values()]))

    with patch.object(AdamW, "step", record):
        task, _ = train(
            output,
            lambda: ToyTask(poisoned={6}),
            steps=6,
            batches_per_step=2,
            clip_norm=1e9,
        )
    return {"gradients": torch.stack(steps), **dict(task.model.named_buffers())}


def train_with_dropout(output, on_progress=None):
    settings = {"checkpoint_seconds": 0}
    return train(output, lambda: ToyTask(dropout=0.3), on_progress, settings=settings, steps=40)


def _be_killed(output):
    def kill_late(progress):
        if progress.step == 23:
            os.kill(os.getpid(), signal.SIGKILL)

    train_with_dropout(output, kill_late)


def _train_together(output):
    rank = os.environ["RANK"]
    torch.distributed.init_process_group("gloo")
    result = record_gradients(output / "fixed")
    # The second process believes that the time is up already.
    started = -1e6 if rank == "1" else None
    _, summary = train(output / "timed", started=started, settings={"max_minutes": 0.05})
    result["timed_steps"] = torch.tensor(summary.steps)
    save_file(result, output / f"{rank}.safetensors")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    {"be-killed": _be_killed, "together": _train_together}[sys.argv[1]](Path(sys.argv[2]))
