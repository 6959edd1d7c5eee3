"""Functions of one or two floats, in forms that LLVM can vectorise."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from synthformer.backends.cpu.compiling import inlined

# 2ᶠ for 0 ≤ f < 1, to within 3e-6.
_C0, _C1, _C2, _C3, _C4 = map(
    np.float32, (1.0000026, 0.69300383, 0.24144276, 0.05201146, 0.01353417)
)


def _extreme(name: str) -> Any:
    """A loop that reduces with Python's `min` or `max` stays scalar, and ten times slower."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType()] * 2)
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, arguments, fastmath=("fast",))

    return intrinsic(lambda _, a, b: (types.float32(types.float32, types.float32), emit))


larger = _extreme("llvm.maxnum.f32")
smaller = _extreme("llvm.minnum.f32")


@inlined
def exp(x: np.float32) -> np.float32:
    # The limits keep results, and their products, clear of slow subnormal numbers.
    power = smaller(larger(x * np.float32(1.442695), -60), 60)
    whole = np.floor(power)
    f = power - whole
    fraction = np.float32(_C0 + f * (_C1 + f * (_C2 + f * (_C3 + f * _C4))))
    return np.int32(fraction.view(np.int32) + (np.int32(whole) << 23)).view(np.float32)


@inlined
def gate(value: np.float32, by: np.float32) -> np.float32:
    """value · sigmoid(by): GLU, or Swish when the two are the same."""
    return value / (np.float32(1) + exp(-by))
