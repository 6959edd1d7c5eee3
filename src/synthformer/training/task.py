"""What the training loop needs to know about the thing it trains."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from torch import Tensor, nn

Example = TypeVar("Example")
Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Loss:
    """A sum and its number of terms: means of uneven batches could not be combined exactly."""

    total: Tensor
    count: float


class Task(ABC, Generic[Example, Batch]):
    """A model with its data and objective. The loop trains the weights that require gradients."""

    model: nn.Module

    @abstractmethod
    def examples(self, batch_number: int) -> Sequence[Example]:
        """Name the examples of one batch, at least one, cheaply and from `batch_number` alone.

        Every process gets the same answer and takes its own share, and a resumed run asks again.
        """

    @abstractmethod
    def load(self, examples: Sequence[Example]) -> Batch:
        """Read and collate. It runs ahead in a thread, so it must leave global generators alone."""

    @abstractmethod
    def loss(self, batch: Batch) -> Loss:
        """Move the batch to the model's device and run it. Torch is seeded and under autocast."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Score the model. The first score picks the best one, and lower is better.

        With no scores, the latest model is kept. Only the first process validates.
        """

    @abstractmethod
    def export(self, folder: Path) -> None:
        """Write the model folder, each file atomically."""

    def learning_rate_scale(self, parameter_name: str) -> float:
        return 1.0
