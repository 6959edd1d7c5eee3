"""Keep reading a pipe while the model loads or works: a recorder drops what it cannot write."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from queue import Empty, Queue

import numpy as np

from synthformer.audio import SAMPLE_RATE
from synthformer.audio.pipes import read_pipe
from synthformer.audio.samples import Samples

_BLOCKS_A_SECOND = 50
_MOST_HELD, _MOST_TAKEN = 600 * _BLOCKS_A_SECOND, 10 * _BLOCKS_A_SECOND
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Backlog:
    """Iterate for whatever has arrived, so that a stream that lags skips its provisional words."""

    def __init__(self, source: str, sample_rate: int | None) -> None:
        self.error: Exception | None = None  # what ended the audio early
        self._blocks: Queue[Samples] = Queue(_MOST_HELD)
        self._has_ended = False
        # Unbuffered: Python cannot exit while a thread waits inside a buffered file.
        file = FileIO(sys.stdin.fileno(), closefd=False) if source == "-" else FileIO(source)
        name = "Standard input" if source == "-" else source
        threading.Thread(target=self._read, args=(file, name, sample_rate), daemon=True).start()

    def __iter__(self) -> Iterator[Samples]:
        while not (self._has_ended and self._blocks.empty()):
            with suppress(Empty):
                first = self._blocks.get(timeout=0.1)  # and then look again for the end
                waiting = min(self._blocks.qsize(), _MOST_TAKEN)
                yield np.concatenate([first, *(self._blocks.get() for _ in range(waiting))])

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

    def _read(self, file: FileIO, name: str, sample_rate: int | None) -> None:
        size = SAMPLE_RATE // _BLOCKS_A_SECOND
        try:
            for samples in read_pipe(file.read, name, sample_rate):
                if self._has_ended:
                    break
                for start in range(0, len(samples), size):
                    self._blocks.put(samples[start : start + size])
        except Exception as error:
            self.error = error
        finally:
            file.close()
            self._has_ended = True
