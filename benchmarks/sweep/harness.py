"""Register cases, and measure each one in a process of its own."""

import multiprocessing
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import psutil
from inputs import Inputs

SCALE = 10
SYNTHFORMER = [sys.executable, "-m", "synthformer"]

Interface = Literal["Python", "command", "server"]
# Prepares one size, untimed. It returns what is timed: a function, or a command's arguments.
Prepare = Callable[[Inputs, int], Callable[[], object] | list]


@dataclass(frozen=True)
class Case:
    name: str
    interface: Interface
    size: int
    unit: str
    prepare: Prepare
    job_growth: float


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


CASES: list[Case] = []


def case(name: str, interface: Interface, size: int, unit: str, job_growth: float = SCALE):
    """Register a `Prepare`. `job_growth` is how much more work `SCALE` times the size is."""

    def register(prepare: Prepare) -> Prepare:
        CASES.append(Case(name, interface, size, unit, prepare, job_growth))
        return prepare

    return register


def measure(case: Case, inputs: Inputs) -> list[Cost]:
    """The costs of the usual size and of the large one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fresh_process:
        return fresh_process.submit(_measure_here, CASES.index(case), inputs).result()


def _measure_here(index: int, inputs: Inputs) -> list[Cost]:
    case = CASES[index]
    with inputs.cleanup:
        return [
            _cost(case.prepare(inputs, size), case.interface)
            for size in (case.size, SCALE * case.size)
        ]


def _cost(work: Callable[[], object] | list, interface: Interface) -> Cost:
    peaks, finished = [0], threading.Event()

    def watch() -> None:
        while not finished.wait(0.05):
            peaks.append(_resident_bytes(interface))

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = time.perf_counter()
    try:
        work() if callable(work) else run_command(work)
        seconds = time.perf_counter() - started
    finally:
        finished.set()
        watcher.join()
    return Cost(seconds, max(*peaks, _resident_bytes(interface)) / 2**20)


def _resident_bytes(interface: Interface) -> int:
    """A command and a server are children of this process, whose own memory is not theirs."""
    here = psutil.Process()
    with suppress(psutil.NoSuchProcess):
        processes = [here] if interface == "Python" else here.children()
        return sum(process.memory_info().rss for process in processes)
    return 0


def run_command(arguments: list) -> None:
    done = subprocess.run([*SYNTHFORMER, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"synthformer {arguments[0]} failed: {done.stderr[-2000:]}")
