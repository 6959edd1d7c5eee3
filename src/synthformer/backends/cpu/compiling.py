"""How the kernels are compiled, and for which instructions."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.codegen import get_host_cpu_features

# NUMBA_CPU_FEATURES holds the kernels to a subset of what the processor has.
_features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
FEATURES = frozenset(
    feature[1:]
    for feature in (get_host_cpu_features() if _features is None else _features).split(",")
    if feature.startswith("+")
)

SOURCE_DIGEST = xxhash.xxh3_64_hexdigest(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point from Python: it releases the GIL, and its machine code is kept on disk."""
    # Numba notices a change only in the entry point's own file. The name covers the others.
    function.__qualname__ += f"_{SOURCE_DIGEST}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no folder is writable, as in a read-only container
        compiled.enable_caching()
    return compiled


def subroutine(function: Callable[..., Any], **options: Any) -> Any:
    """A function that only kernels call.

    It is always inlined. Otherwise a kernel would call one copy when fresh and another when
    cached, which round differently, and the first run's words could differ from later ones.
    """
    options |= {"forceinline": True, "no_cpython_wrapper": True}  # a wrapper slows compiling
    return numba.njit(function, **_OPTIONS, **options)


def leaf(function: Callable[..., Any]) -> Any:
    """A subroutine that allocates nothing, and so can skip the atomic counting of references."""
    return subroutine(function, _nrt=False)
