"""Functions of one or two floats, in forms that LLVM can vectorise."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from synthformer.backends.cpu.compiling import inlined
from synthformer.backends.cpu.vectors import call

# 2ᵐ⁻¹ for 1 ≤ m < 2, to within 8e-5.
_C0, _C1, _C2, _C3 = map(np.float32, (0.45213457, 0.47777248, -0.00800635, 0.07802455))
_MANTISSA, _ONE = np.int32(2**23 - 1), np.int32(127 << 23)  # bits of a float32


def _extreme(name: str) -> Any:
    """A loop that reduces with Python's `min` or `max` stays scalar, and ten times slower."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return call(builder, name, ir.FloatType(), *arguments, fastmath=("nnan", "nsz"))

    return intrinsic(lambda _, a, b: (types.float32(types.float32, types.float32), emit))


larger = _extreme("llvm.maxnum.f32")
smaller = _extreme("llvm.minnum.f32")


@inlined
def exp(x: np.float32) -> np.float32:
    # As a float's bits, x / ln 2 has its whole part in the exponent and the rest in the mantissa.
    scaled = x * np.float32(2**23 / np.log(2)) + np.float32(_ONE)
    # The limits, 2 to the ±60, keep results and their products clear of slow subnormal numbers.
    bits = np.int32(smaller(larger(scaled, (127 - 60) << 23), (127 + 60) << 23))
    whole = np.int32(bits & ~_MANTISSA).view(np.float32)
    m = np.int32(bits & _MANTISSA | _ONE).view(np.float32)
    return whole * (_C0 + m * (_C1 + m * (_C2 + m * _C3)))


@inlined
def gate(value: np.float32, by: np.float32) -> np.float32:
    """value · sigmoid(by): GLU, or Swish when the two are the same."""
    return value / (np.float32(1) + exp(-by))
