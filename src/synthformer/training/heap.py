"""Let one training step reuse the memory of the last."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """By default glibc hands a step's activations back to the kernel, and faults them in again.

    That costs a small model a sixth of its time. The setting lasts as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it accepts
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)
