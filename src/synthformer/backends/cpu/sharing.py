"""Run a product tile by tile, and let workers with nothing to do take a share of it.

Each thread posts its current product on its own desk, a small array. A task is one panel of
weights against one block of rows, and goes to whoever draws its ticket.
"""

import threading

import numpy as np
from numpy.typing import NDArray

from synthformer.backends.cpu.atomics import atomic_add, atomic_read, atomic_swap, relax
from synthformer.backends.cpu.compiling import kernel, leaf
from synthformer.backends.cpu.dots import BYTE_DOTS
from synthformer.backends.cpu.memory import LINE
from synthformer.backends.cpu.tile import PANEL, ROWS, TRAILER, byte_tile

Desk = NDArray[np.int64]

# Indices into a desk. The counters lie in cache lines of their own.
_TICKETS, _UNFINISHED, _JOB, _DESK_SIZE = 0, 16, 32, 48
# A block of rows stays in the level 2 cache while every panel passes over it.
_BLOCK_BYTES = 700_000
_MOST_FETCHED = LINE // BYTE_DOTS[0].words  # bytes a word: a tile fetches one line at each step


def private_desk() -> Desk:
    """A desk that no other thread watches, for products too small to share."""
    return np.zeros(_DESK_SIZE, np.int64)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.desk = private_desk()


this_thread = _Thread()


class Crew:
    """The desks of workers that help one another."""

    def __init__(self, size: int) -> None:
        self._desks = np.zeros((size, _DESK_SIZE), np.int64)

    def join(self, number: int) -> None:
        this_thread.desk = self._desks[number]

    def assist(self, changes: NDArray[np.int64], seen: int) -> None:
        """Work on the others' products until `changes[0]` is no longer `seen`."""
        _assist(self._desks, changes, seen)


@leaf
def run_product(out: NDArray, left: NDArray, panels: NDArray, desk: Desk) -> None:
    """out = left · panels. The rows are a multiple of ROWS."""
    tiles = len(left) // ROWS
    blocks = -(-left.nbytes // _BLOCK_BYTES)
    tiles_a_block = -(-tiles // blocks)
    tasks = -(-tiles // tiles_a_block) * len(panels)
    job = desk[_JOB:]
    job[0], job[1], job[2] = out.ctypes.data, left.ctypes.data, panels.ctypes.data
    job[3], job[4], job[5] = out.strides[0], left.strides[0], len(panels)
    job[6], job[7], job[8], job[9] = panels.shape[1] - TRAILER, tiles, tiles_a_block, tasks
    atomic_swap(desk, _UNFINISHED, tasks)
    atomic_swap(desk, _TICKETS, tasks)
    _take_tasks(desk)
    while atomic_read(desk, _UNFINISHED) > 0:
        relax()


@leaf
def _take_tasks(desk: Desk) -> None:
    job = desk[_JOB:]
    last_ticket, ticket = 0, atomic_add(desk, _TICKETS, -1)
    while ticket > 0:
        # The job is read after the draw: it cannot change while one of its tasks is unfinished.
        out, left, weights = job[0], job[1], job[2]
        out_stride, left_stride, panels = job[3], job[4], job[5]
        words, tiles, tiles_a_block, tasks = job[6], job[7], job[8], job[9]
        block, panel = divmod(tasks - ticket, panels)
        first, last = block * tiles_a_block, min((block + 1) * tiles_a_block, tiles)

        # Weights come from main memory, so each tile fetches its part of this thread's next panel.
        panel_bytes = 4 * PANEL * (words + TRAILER)
        upcoming = weights + (panel + max(last_ticket - ticket, 1)) * panel_bytes
        step = min(-(-4 * PANEL // (last - first)), _MOST_FETCHED)
        for tile in range(first, last):
            byte_tile(
                out + tile * ROWS * out_stride + 4 * PANEL * panel,
                out_stride,
                left + tile * ROWS * left_stride,
                left_stride,
                weights + panel * panel_bytes,
                words,
                upcoming + (tile - first) * step * words,
                step,
            )
        atomic_add(desk, _UNFINISHED, -1)
        last_ticket, ticket = ticket, atomic_add(desk, _TICKETS, -1)


@kernel
def _assist(desks: NDArray[np.int64], changes: NDArray[np.int64], seen: int) -> None:
    while atomic_read(changes, 0) == seen:
        for number in range(len(desks)):
            if atomic_read(desks[number], _TICKETS) > 0:
                _take_tasks(desks[number])
        relax()
