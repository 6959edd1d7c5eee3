"""Trade a third of the multiplications for additions, on processors with adders to spare.

    (a₀ + b₁)(a₁ + b₀) = a₀b₀ + a₁b₁ + a₀a₁ + b₀b₁        (Winograd, 1968)

That is two products for one multiplication, and an excess. Each term of the excess depends on
one side alone, so it is worked out once for a row and once for a column. Of every three words,
two go this way and the third the plain way, which keeps two adders and two multipliers busy.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from synthformer.backends.cpu.compiling import FEATURES
from synthformer.backends.cpu.vectors import (
    BYTES,
    HAS_VNNI,
    I32,
    LANES,
    WORDS,
    Vectors,
    broadcast,
    call,
    vnni_bytes,
)

# Only AMD's processors have SSE4a. Intel's add on the same two ports as they multiply.
PAYS = HAS_VNNI and "sse4a" in FEATURES

# Weights are stored this far off, so that a₀ + b₁ is an unsigned byte and a₁ + b₀ a signed one.
_SHIFTS = (-64, 64, 0)


def dot(builder: ir.IRBuilder, sums: ir.Value, left: Vectors, right: Vectors) -> ir.Value:
    def add(a: ir.Value, b: ir.Value) -> ir.Value:
        total = builder.add(builder.bitcast(a, BYTES), builder.bitcast(b, BYTES))
        return builder.bitcast(total, WORDS)

    sums = vnni_bytes(builder, sums, [add(left[0], right[1])], [add(left[1], right[0])])
    return vnni_bytes(builder, sums, left[2:], right[2:])


def prepare_columns(levels: NDArray[np.int8]) -> NDArray[np.int32]:
    """Shift (outputs, inputs) weights in place. Returns the excess that is theirs alone."""
    count = levels.shape[1] // 12  # of triples of words
    levels = levels[:, : 12 * count]
    levels += np.tile(np.repeat(_SHIFTS, 4), count).astype(np.int8)
    first, second, _ = np.moveaxis(levels.reshape(len(levels), count, 3, 4), 2, 0)
    of_zeros = 4 * count * _SHIFTS[0] * _SHIFTS[1]  # which a row's excess includes
    return np.einsum("otb,otb->o", first, second, dtype=np.int32) - of_zeros


def _emit_row_excess(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
    if not PAYS:
        return I32(0)
    address, triples = arguments
    row, block = builder.inttoptr(address, I32.as_pointer()), ir.VectorType(I32, 3 * LANES)
    picks = [WORDS(list(range(n, block.count, 3))) for n in range(3)]  # a triple to a lane
    zeros = [builder.bitcast(BYTES([shift] * BYTES.count), WORDS) for shift in _SHIFTS]
    total = cgutils.alloca_once_value(builder, WORDS(0))
    with cgutils.for_range_slice(builder, I32(0), triples, I32(LANES)) as (first, _):
        start = builder.gep(row, [builder.mul(first, I32(3))])
        words = builder.load(builder.bitcast(start, block.as_pointer()), align=4)
        left = [builder.shuffle_vector(words, words, pick) for pick in picks]
        remaining = broadcast(builder, builder.sub(triples, first))
        is_real = builder.icmp_signed("<", WORDS(list(range(LANES))), remaining)
        excess = builder.select(is_real, dot(builder, WORDS(0), left, zeros), WORDS(0))
        builder.store(builder.add(builder.load(total), excess), total)
    return call(builder, f"llvm.vector.reduce.add.v{LANES}i32", I32, builder.load(total))


# The product of a row, given as its address and its number of triples, with a column of zeros.
# It reads up to `OVERREAD` bytes past the row.
row_excess: Any = intrinsic(
    lambda _, address, triples: (types.int32(types.int64, types.int32), _emit_row_excess)
)
OVERREAD = 12 * LANES
