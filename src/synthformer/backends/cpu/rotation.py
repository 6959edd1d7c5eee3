"""Spread each outlier over 64 channels, so that a row loses less to rounding.

The rotation is Hadamard's. It keeps dot products, as long as both sides go through it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from synthformer.backends.cpu.compiling import inlined
from synthformer.backends.cpu.memory import Floats
from synthformer.backends.cpu.scalars import larger
from synthformer.backends.cpu.vectors import I32, call, multiply_add

_LANES = 16  # not the processor's own, so that all processors rotate alike
_FLOATS, _PICKS = ir.VectorType(ir.FloatType(), _LANES), ir.VectorType(I32, _LANES)


@inlined
def rotate(values: Floats) -> np.float32:
    """In place, and returns the largest magnitude. Channels past the last block stay."""
    address, wide, narrow = np.int64(values.ctypes.data), len(values) // 256, len(values) // 64
    peak = _rotate_wide(address, 0, wide)
    peak = larger(peak, _rotate_narrow(address, 4 * wide, narrow))
    for channel in range(np.uint64(64 * narrow), np.uint64(len(values))):
        peak = larger(peak, abs(values[channel]))
    return peak


def _butterflies(builder: ir.IRBuilder, block: list[ir.Value], bit: int) -> list[ir.Value]:
    """Each pair of channels whose numbers differ in `bit` becomes its sum and its difference."""
    if step := bit // _LANES:
        return [
            builder.fsub(block[n - step], x) if n & step else builder.fadd(x, block[n + step])
            for n, x in enumerate(block)
        ]
    signs = _FLOATS([-1.0 if lane & bit else 1.0 for lane in range(_LANES)])
    partners = _PICKS([lane ^ bit for lane in range(_LANES)])
    return [multiply_add(builder, x, signs, builder.shuffle_vector(x, x, partners)) for x in block]


def _sign(channel: int, bits: tuple[int, ...]) -> int:
    """Without mixed signs, a row of positive values would gather in a block's first channel."""
    return (-1) ** sum(channel & (a | b) == a | b for a, b in zip(bits[:3], bits[3:], strict=True))


def _rotation(*bits: int) -> Any:
    vectors = 2 * max(bits) // _LANES  # in a block
    factors = [
        _FLOATS([_sign(n * _LANES + lane, bits) / 8 for lane in range(_LANES)])
        for n in range(vectors)
    ]

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        address, first, stop = arguments
        row = builder.inttoptr(address, ir.ArrayType(_FLOATS, vectors).as_pointer())
        peaks = cgutils.alloca_once_value(builder, _FLOATS(0.0))
        with cgutils.for_range(builder, stop, first) as loop:
            places = [builder.gep(row, [loop.index, I32(n)]) for n in range(vectors)]
            block = [
                builder.fmul(builder.load(place, align=4), factor)
                for place, factor in zip(places, factors, strict=True)
            ]
            for bit in bits:
                block = _butterflies(builder, block, bit)
            for x, place in zip(block, places, strict=True):
                builder.store(x, place, align=4)
            sizes = [call(builder, "llvm.fabs.v16f32", _FLOATS, x) for x in block]
            sizes.append(builder.load(peaks))
            while len(sizes) > 1:
                sizes = [*sizes[2:], call(builder, "llvm.maxnum.v16f32", _FLOATS, *sizes[:2])]
            builder.store(sizes[0], peaks)
        return call(builder, "llvm.vector.reduce.fmax.v16f32", ir.FloatType(), builder.load(peaks))

    return intrinsic(lambda _, address, first, stop: (types.float32(*[types.int64] * 3), emit))


# Pairs in different vectors are quicker than pairs within one, but take blocks of 256 channels.
_rotate_wide = _rotation(1, 2, 16, 32, 64, 128)
_rotate_narrow = _rotation(1, 2, 4, 8, 16, 32)
