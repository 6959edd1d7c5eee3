"""Worker threads that pack the utterances of all callers together, and run the model on them."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np
import torch

from synthformer.audio import SAMPLE_RATE
from synthformer.backends.backend import Backend
from synthformer.decoding.search import Search
from synthformer.decoding.token import Token
from synthformer.errors import SynthformerError
from synthformer.hardware import starting_workers
from synthformer.recognition.tasks import Caller, Decode, FairQueue, Job, Result, Task


class Engine:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.pack_samples = int(backend.pack_frames * backend.model.frame_seconds * SAMPLE_RATE)
        self._queue = FairQueue()
        self._changed = threading.Condition()
        self._changes = np.zeros(1, np.int64)  # the same signal, for workers inside a kernel
        self._busy = 0
        self._closed = False
        self._process = os.getpid()
        with starting_workers(backend.workers, backend.threads) as start:
            self._workers = [
                threading.Thread(
                    target=self._work, args=(n, start), name="synthformer", daemon=True
                )
                for n in range(backend.workers)
            ]
            for worker in self._workers:
                worker.start()

    def submit(
        self, job: Job[Result], search: Search | Decode, caller: Caller | None = None
    ) -> Future[Result]:
        """Cancelling the future drops the work that has not begun."""
        if os.getpid() != self._process:
            raise SynthformerError("A recognizer does not survive a fork: load it in each process.")
        future: Future[Result] = Future()
        task = Task(job, search, future, next(job))
        with self._changed:
            self._queue.add(task, caller or Caller())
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

    def _work(self, number: int, start: Callable[[], None]) -> None:
        if self._backend.crew:
            self._backend.crew.join(number)
        start()
        while pack := self._next_pack():
            self._advance(pack)
            del pack  # an idle worker holds nobody's audio

    def _advance(self, pack: list[Task]) -> None:
        groups = [[task] for task in pack if callable(task.search)]
        groups.append([task for task in pack if not callable(task.search)])
        unfinished = [task for group in groups if group for task in self._run(group)]
        with self._changed:
            self._queue.put_back(unfinished)
            self._busy -= 1
            self._signal()

    def _signal(self) -> None:
        self._changes += 1
        self._changed.notify_all()

    def _next_pack(self) -> list[Task]:
        """Wait for work, helping the other workers meanwhile. It is empty once closed."""
        while True:
            with self._changed:
                if self._closed:
                    return []
                if pack := self._queue.take_pack(self.pack_samples, self._backend.workers):
                    self._busy += 1
                    self._signal()
                    return pack
                if not (self._busy and self._backend.crew):
                    self._changed.wait()
                    continue
                seen = int(self._changes[0])
            self._backend.crew.assist(self._changes, seen)

    def _run(self, pack: list[Task]) -> list[Task]:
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
            pack[0].settle(self._too_little_memory() if lacks_memory else error)
            return []
        unfinished = []
        for task, tokens in zip(pack, decoded, strict=True):
            try:
                task.samples = task.job.send(tokens)
                unfinished.append(task)
            except Exception as outcome:
                task.settle(outcome)
        return unfinished

    def _too_little_memory(self) -> SynthformerError:
        return SynthformerError(
            f"{self._backend.device} has too little free memory for even one piece of audio:"
            " free some, or use device='cpu'."
        )

    @torch.inference_mode()
    def _decode(self, pack: list[Task]) -> list[list[Token]]:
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
