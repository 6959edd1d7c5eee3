"""AdamW, with its state by parameter name."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from synthformer.training.settings import Optimization
from synthformer.training.task import Task

EPSILON = 1e-8


class AdamW:
    """PyTorch's fused update. Its optimizer classes import the compiler, which takes a second."""

    def __init__(self, task: Task, optimization: Optimization) -> None:
        self.betas = optimization.betas
        self.weights = {name: p for name, p in task.model.named_parameters() if p.requires_grad}
        self.state: dict[str, Tensor] = {}
        self._groups: dict[tuple[float, float], list[str]] = defaultdict(list)
        for name, weight in self.weights.items():
            self.state[f"{name}/exp_avg"] = torch.zeros_like(weight)
            self.state[f"{name}/exp_avg_sq"] = torch.zeros_like(weight)
            self.state[f"{name}/step"] = weight.new_zeros((), dtype=torch.float32)
            decay = optimization.weight_decay if weight.ndim > 1 else 0.0  # not gains and biases
            self._groups[task.learning_rate_scale(name), decay].append(name)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for (scale, decay), names in self._groups.items():
            gradients = {n: grad for n in names if (grad := self.weights[n].grad) is not None}
            adamw(
                params=[self.weights[name] for name in gradients],
                grads=list(gradients.values()),
                exp_avgs=[self.state[f"{name}/exp_avg"] for name in gradients],
                exp_avg_sqs=[self.state[f"{name}/exp_avg_sq"] for name in gradients],
                max_exp_avg_sqs=[],
                state_steps=[self.state[f"{name}/step"] for name in gradients],
                lr=learning_rate * scale,
                weight_decay=decay / scale,  # a weight that learns faster decays no faster
                beta1=self.betas[0],
                beta2=self.betas[1],
                eps=EPSILON,
                fused=True,
                amsgrad=False,
                maximize=False,
            )
