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

# No regrouping: Numba compiles a subroutine anew into each cached kernel, and the copies must round
# alike, or the first run's words could differ from later ones. No reciprocals: they are slower.
_MATH = {"nnan", "ninf", "nsz", "contract"}
_OPTIONS: dict[str, Any] = {"fastmath": _MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point from Python: it releases the GIL, and its machine code is kept on disk."""
    # Numba notices a change only in the entry point's own file. The name covers the others.
    function.__qualname__ += f"_{SOURCE_DIGEST}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # no folder is writable, as in a read-only container
        compiled.enable_caching()
    return compiled


def subroutine(function: Callable[..., Any], **options: Any) -> Any:
    """A function that only kernels call. It does without a wrapper, which slows compiling."""
    options["no_cpython_wrapper"] = True
    return numba.njit(function, **_OPTIONS, **options)


def leaf(function: Callable[..., Any]) -> Any:
    """A subroutine that allocates nothing, and so can skip the atomic counting of references."""
    return subroutine(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine in an inner loop, where a call would stop vectorisation."""
    return subroutine(function, forceinline=True)
