"""Worker threads that pack the utterances of all callers together, and run the model on them."""

import bisect
import os
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.samples import Samples
from synthformer.backends.backend import Backend
from synthformer.decoding.search import Search
from synthformer.decoding.token import Token
from synthformer.errors import SynthformerError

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
class _Task:
    job: Job[Any]
    search: Search | Decode
    future: Future[Any]
    samples: Samples
    turn: int = 0  # in samples: when it would end, if its caller had the engine alone
    is_backlog: bool = False  # it was queued behind other work of its caller


class Engine:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.pack_samples = int(backend.pack_frames * backend.model.frame_seconds * SAMPLE_RATE)
        self._queue: deque[_Task] = deque()
        self._changed = threading.Condition()
        self._changes = np.zeros(1, np.int64)  # the same signal, for workers inside a kernel
        self._turn = 0
        self._busy = 0
        self._closed = False
        self._process = os.getpid()
        self._workers = self._start_workers()

    def submit(
        self, job: Job[Result], search: Search | Decode, caller: Caller | None = None
    ) -> Future[Result]:
        """Cancelling the future drops the work that has not begun."""
        if os.getpid() != self._process:
            raise SynthformerError("A recognizer does not survive a fork: load it in each process.")
        future: Future[Result] = Future()
        task = _Task(job, search, future, next(job))
        caller = caller or Caller()
        with self._changed:
            task.is_backlog = caller.turn > self._turn
            task.turn = caller.turn = max(self._turn, caller.turn) + len(task.samples)
            bisect.insort(self._queue, task, key=lambda queued: queued.turn)
            self._signal()
        return future

    def close(self) -> None:
        if os.getpid() != self._process:
            return
        with self._changed:
            self._closed = True
            self._signal()
        for worker in self._workers:
            if worker is not threading.current_thread():
                worker.join()

    def _start_workers(self) -> list[threading.Thread]:
        count, callers_threads = self._backend.workers, torch.get_num_threads()
        started = threading.Barrier(count + 1)
        workers = [
            threading.Thread(target=self._work, args=(n, started), name="synthformer", daemon=True)
            for n in range(count)
        ]
        for worker in workers:
            worker.start()
        started.wait()
        # A worker's count is its own, but setting it also set the default for later threads.
        torch.set_num_threads(callers_threads)
        return workers

    def _work(self, number: int, started: threading.Barrier) -> None:
        torch.get_num_threads()  # takes the default now, or torch would take it at the first use
        torch.set_num_threads(self._backend.threads)
        if self._backend.crew:
            self._backend.crew.join(number)
        started.wait()
        while pack := self._next_pack():
            groups = [[task] for task in pack if callable(task.search)]
            groups.append([task for task in pack if not callable(task.search)])
            unfinished = [task for group in groups if group for task in self._run(group)]
            with self._changed:
                self._queue.extendleft(reversed(unfinished))
                self._busy -= 1
                self._signal()

    def _signal(self) -> None:
        self._changes += 1
        self._changed.notify_all()

    def _next_pack(self) -> list[_Task]:
        """Wait for work, helping the other workers meanwhile. It is empty once closed."""
        while True:
            with self._changed:
                if self._closed:
                    return []
                if pack := self._take_pack():
                    self._busy += 1
                    self._signal()
                    return pack
                if not (self._busy and self._backend.crew):
                    self._changed.wait()
                    continue
                seen = int(self._changes[0])
            self._backend.crew.assist(self._changes, seen)

    def _take_pack(self) -> list[_Task]:
        self._queue = deque(task for task in self._queue if not task.future.cancelled())
        fair_share = sum(len(task.samples) for task in self._queue) / self._backend.workers
        pack: list[_Task] = []
        room = min(self.pack_samples, fair_share)
        while self._queue and room > 0:
            if pack and pack[0].is_backlog != self._queue[0].is_backlog:
                break  # a short call would wait for the whole pack
            pack.append(self._queue.popleft())
            room -= len(pack[-1].samples)
            self._turn = max(self._turn, pack[-1].turn)
        return pack

    def _run(self, pack: list[_Task]) -> list[_Task]:
        """Take each job one step on. Those that ask for more are returned."""
        try:
            decoded = self._decode(pack)
        except Exception as error:
            lacks_memory = isinstance(error, torch.OutOfMemoryError)
            if lacks_memory:
                failed = sum(len(task.samples) for task in pack)
                self.pack_samples = min(self.pack_samples, failed // 2)
            if len(pack) > 1:
                # In halves, a pack that ran out of memory may fit, and one bad job fails alone.
                error.__traceback__ = None
                return self._run(pack[: len(pack) // 2]) + self._run(pack[len(pack) // 2 :])
            _settle(pack[0].future, self._too_little_memory() if lacks_memory else error)
            return []
        unfinished = []
        for task, tokens in zip(pack, decoded, strict=True):
            try:
                task.samples = task.job.send(tokens)
                unfinished.append(task)
            except Exception as outcome:
                _settle(task.future, outcome)
        return unfinished

    def _too_little_memory(self) -> SynthformerError:
        return SynthformerError(
            f"{self._backend.device} has too little free memory for even one piece of audio:"
            " free some, or use device='cpu'."
        )

    @torch.inference_mode()
    def _decode(self, pack: list[_Task]) -> list[list[Token]]:
        if callable(decode := pack[0].search):
            return [decode(pack[0].samples)]
        model = self._backend.model
        frames, layout = model(self._backend.features([task.samples for task in pack]))
        utterances = frames[0].split(list(layout.lengths))
        decoded: dict[int, list[Token]] = {}
        for search in {task.search for task in pack if not callable(task.search)}:
            rows = [row for row, task in enumerate(pack) if task.search == search]
            own = [utterances[row] for row in rows]
            tokens = search.run(model.head, torch.cat(own), [len(frames) for frames in own])
            decoded.update(zip(rows, tokens, strict=True))
        return [decoded[row] for row in range(len(pack))]


def _settle(future: Future[Any], outcome: Exception) -> None:
    if not future.set_running_or_notify_cancel():
        return
    if isinstance(outcome, StopIteration):
        future.set_result(outcome.value)
    else:
        future.set_exception(outcome)
