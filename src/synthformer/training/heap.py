"""Let one training step reuse the memory of the last."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """By default glibc hands a step's activations back to the kernel, and faults them in again.

    That can double the time of a step. The setting lasts as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)  # or each tensor over 32 MiB is mapped afresh
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
