"""Choose the device, the arithmetic that it really has, and each thread's cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Barrier, BrokenBarrierError

import torch

from synthformer.errors import OptionError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"device={name!r} is not available here; try auto or cpu.") from error
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is several times slower than float32, so only instructions count."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    has_instructions = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return bool(has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@contextmanager
def starting_workers(workers: int, torch_threads: int) -> Iterator[Callable[[], None]]:
    """Each worker first calls what this yields, to give torch that many cores in its own thread."""
    callers_threads, all_started = torch.get_num_threads(), Barrier(workers + 1)

    def start() -> None:
        torch.get_num_threads()  # takes the default now, or torch would take it at the first use
        torch.set_num_threads(torch_threads)
        with suppress(BrokenBarrierError):
            all_started.wait()

    try:
        yield start
        all_started.wait()
    finally:
        all_started.abort()  # after Ctrl-C, no worker may wait for one that never starts
        torch.set_num_threads(callers_threads)  # a worker's count became new threads' default


def thread_pool(workers: int, torch_threads: int) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(workers)
    with starting_workers(workers, torch_threads) as start:
        for _ in range(workers):
            pool.submit(start)
    return pool
