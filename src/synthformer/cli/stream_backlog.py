"""Keep reading a pipe while the model loads or works: a recorder drops what it cannot write."""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.pipes import read_pipe
from synthformer.audio.samples import Samples

_MOST_HELD = 10 * 60 * SAMPLE_RATE
_MOST_TAKEN = 10 * SAMPLE_RATE
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Backlog:
    """Iterate for whatever has arrived, so that a stream that lags skips its provisional words."""

    def __init__(self, source: str, sample_rate: int | None) -> None:
        self.error: Exception | None = None  # what ended the audio early
        self._blocks: deque[Samples] = deque()
        self._held = 0
        self._has_ended = False
        self._changed = threading.Condition()
        # A bare descriptor: Python cannot exit while a thread waits inside a buffered file.
        flags = os.O_RDONLY | getattr(os, "O_BINARY", 0)
        descriptor = os.dup(sys.stdin.fileno()) if source == "-" else os.open(source, flags)
        name = "Standard input" if source == "-" else source
        threading.Thread(
            target=self._read, args=(descriptor, name, sample_rate), daemon=True
        ).start()

    def __iter__(self) -> Iterator[Samples]:
        while True:
            with self._changed:
                # The timeout is for a signal, whose handler must not wait for a lock.
                while not (self._blocks or self._has_ended):
                    self._changed.wait(0.1)
                taken, stop = [], max(self._held - _MOST_TAKEN, 0)
                while self._blocks and self._held >= stop:
                    taken.append(self._blocks.popleft())
                    self._held -= len(taken[-1])
                self._changed.notify()
            if not taken:
                return
            yield np.concatenate(taken)

    @contextmanager
    def ending_on_signals(self) -> Iterator[None]:
        """Ctrl-C ends the audio, so the last words are not lost. A second one stops at once."""
        usual = {number: signal.getsignal(number) for number in _ENDING_SIGNALS}

        def restore() -> None:
            for number, handler in usual.items():
                signal.signal(number, handler)

        def end(*_: object) -> None:
            self._has_ended = True
            restore()

        for number in _ENDING_SIGNALS:
            signal.signal(number, end)
        try:
            yield
        finally:
            restore()

    def _read(self, descriptor: int, name: str, sample_rate: int | None) -> None:
        try:
            for block in read_pipe(partial(os.read, descriptor), name, sample_rate):
                with self._changed:
                    self._changed.wait_for(lambda: self._held < _MOST_HELD)
                    if self._has_ended:
                        break
                    self._blocks.append(block)
                    self._held += len(block)
                    self._changed.notify()
        except Exception as error:
            self.error = error
        finally:
            self._has_ended = True
            os.close(descriptor)
