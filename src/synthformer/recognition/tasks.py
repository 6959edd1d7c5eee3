"""The work that waits for the engine, and the order in which it is packed."""

import bisect
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from synthformer.audio.samples import Samples
from synthformer.decoding.search import Search
from synthformer.decoding.token import Token

Result = TypeVar("Result")

# A job yields samples, of 20 ms or more, and is sent their tokens, until it returns its result.
Job = Generator[Samples, list[Token], Result]
# In place of a search, for samples that continue earlier ones and so cannot join a pack.
Decode = Callable[[Samples], list[Token]]


@dataclass
class Caller:
    """Jobs of one caller queue behind each other, so its backlog delays nobody else."""

    turn: int = 0


@dataclass
class Task:
    job: Job[Any]
    search: Search | Decode
    future: Future[Any]
    samples: Samples
    turn: int = 0  # in samples: when it would end, if its caller had the engine alone
    is_backlog: bool = False  # it was queued behind other work of its caller

    def settle(self, outcome: Exception) -> None:
        """A StopIteration carries the job's result."""
        if not self.future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, StopIteration):
            self.future.set_result(outcome.value)
        else:
            self.future.set_exception(outcome)


class FairQueue:
    """Tasks in the order of their turns. Its user holds the lock."""

    def __init__(self) -> None:
        self._tasks: deque[Task] = deque()
        self._turn = 0

    def __iter__(self) -> Iterator[Task]:
        return iter(self._tasks)

    def add(self, task: Task, caller: Caller) -> None:
        task.is_backlog = caller.turn > self._turn
        task.turn = caller.turn = max(self._turn, caller.turn) + len(task.samples)
        bisect.insort(self._tasks, task, key=lambda queued: queued.turn)

    def put_back(self, tasks: Sequence[Task]) -> None:
        self._tasks.extendleft(reversed(tasks))

    def take_pack(self, most_samples: int, workers: int) -> list[Task]:
        """One task, and those after it that fit, until the pack has one worker's share."""
        self._tasks = deque(task for task in self._tasks if not task.future.cancelled())
        share = sum(len(task.samples) for task in self._tasks) / workers
        pack: list[Task] = []
        taken = 0
        while self._tasks and taken < share:
            task = self._tasks[0]
            taken += len(task.samples)
            # Packed with a backlog, a short call would wait for all of it.
            if pack and (taken > most_samples or task.is_backlog != pack[0].is_backlog):
                break
            pack.append(self._tasks.popleft())
            self._turn = max(self._turn, task.turn)
        return pack
