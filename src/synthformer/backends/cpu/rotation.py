"""Spread each outlier over a block of channels, so that a row loses less to rounding.

The rotation is Hadamard's. It keeps dot products, as long as both sides go through it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from synthformer.backends.cpu.compiling import subroutine
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.vectors import I32, multiply_add

_BLOCK = 64
_VALUES, _PICKS = ir.VectorType(ir.FloatType(), _BLOCK), ir.VectorType(I32, _BLOCK)
# Without mixed signs, a row of positive values would gather in each block's first channel.
_SIGNS = [(-1) ** (channel & channel >> 3).bit_count() for channel in range(_BLOCK)]


@subroutine
def rotate(values: Floats) -> None:
    """In place. Channels after the last whole block stay as they are."""
    for block in range(len(values) // _BLOCK):
        _rotate_block(np.int64(values.ctypes.data) + 4 * _BLOCK * block)


def _emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
    block = builder.inttoptr(arguments[0], _VALUES.as_pointer())
    x = builder.fmul(builder.load(block, align=4), _VALUES([s / _BLOCK**0.5 for s in _SIGNS]))
    for bit in (1 << n for n in range(_BLOCK.bit_length() - 1)):
        # Each pair of channels that differ in this bit becomes its sum and its difference.
        partners = builder.shuffle_vector(x, x, _PICKS([c ^ bit for c in range(_BLOCK)]))
        signs = _VALUES([-1.0 if channel & bit else 1.0 for channel in range(_BLOCK)])
        x = multiply_add(builder, x, signs, partners)
    builder.store(x, block, align=4)


_rotate_block: Any = intrinsic(lambda _, address: (types.void(types.int64), _emit))
