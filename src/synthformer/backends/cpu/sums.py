"""Sums of floats, in vectors and yet in a fixed order."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from synthformer.backends.cpu.compiling import inlined
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.vectors import call

_BLOCK = 64
_TERMS = ir.VectorType(ir.FloatType(), _BLOCK)


@inlined
def total(values: Floats) -> np.float32:
    blocks = len(values) // _BLOCK
    result = _total_of_blocks(np.int64(values.ctypes.data), blocks)
    for index in range(blocks * _BLOCK, len(values)):
        result += values[index]
    return result


def _emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    blocks = builder.inttoptr(arguments[0], _TERMS.as_pointer())
    sums = cgutils.alloca_once_value(builder, _TERMS(0.0))
    with cgutils.for_range(builder, arguments[1]) as loop:
        terms = builder.load(builder.gep(blocks, [loop.index]), align=4)
        builder.store(builder.fadd(builder.load(sums), terms), sums)
    name, zero = f"llvm.vector.reduce.fadd.v{_BLOCK}f32", ir.FloatType()(0.0)
    # The flag lets the lanes be added as a tree.
    return call(builder, name, ir.FloatType(), zero, builder.load(sums), fastmath=("reassoc",))


_total_of_blocks: Any = intrinsic(
    lambda _, address, blocks: (types.float32(types.int64, types.int64), _emit)
)
