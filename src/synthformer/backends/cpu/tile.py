"""The innermost step of a matrix product: ROWS × PANEL sums, which stay in registers.

Operands are 32-bit words along the inner dimension. The right one is stored in panels of shape
(words, PANEL). In a product of bytes, each row and each column ends with a trailer.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from synthformer.backends.cpu.dots import BYTE_DOTS, SHORT_DOTS, Dot
from synthformer.backends.cpu.vectors import (
    FLOATS,
    I8,
    I32,
    I64,
    LANES,
    WORDS,
    broadcast,
    call,
    multiply_add,
)

ROWS = 8 if LANES == 16 else 4  # the sums take half of the registers
_VECTORS = 2
PANEL = LANES * _VECTORS

# The words of a trailer: what the sum starts from, a float that scales it, and a float to add.
START, SCALE, BIAS = range(3)
TRAILER = 3

_CELLS = list(product(range(ROWS), range(_VECTORS)))


class _Tile:
    """Emits the code. Addresses and strides are in bytes."""

    def __init__(self, builder: ir.IRBuilder, arguments: Sequence[ir.Value]) -> None:
        self.builder = builder
        self.out, self.out_stride, self.left, self.left_stride = arguments[:4]
        self.panel, self.words, self.upcoming, self.upcoming_step = arguments[4:]
        self.sums = {cell: cgutils.alloca_once_value(builder, WORDS(0)) for cell in _CELLS}

    def multiply_shorts(self) -> None:
        self._accumulate(SHORT_DOTS)
        for cell, sums in self.sums.items():
            self._store(self.builder.load(sums), *cell)

    def multiply_bytes(self) -> None:
        builder, end = self.builder, self.words
        for (row, vector), sums in self.sums.items():
            start = builder.add(self._left(row, end, START), self._right(vector, end, START))
            builder.store(start, sums)
        self._accumulate(BYTE_DOTS)
        rows = [builder.bitcast(self._left(row, end, SCALE), FLOATS) for row in range(ROWS)]
        for vector in range(_VECTORS):
            scale = builder.bitcast(self._right(vector, end, SCALE), FLOATS)
            bias = builder.bitcast(self._right(vector, end, BIAS), FLOATS)
            for row in range(ROWS):
                value = builder.sitofp(builder.load(self.sums[row, vector]), FLOATS)
                value = builder.fmul(value, rows[row])
                self._store(multiply_add(builder, value, scale, bias), row, vector)

    def _accumulate(self, dots: Sequence[Dot]) -> None:
        builder, first = self.builder, I64(0)
        for dot in dots:
            stop = builder.sub(self.words, builder.urem(self.words, I64(dot.words)))
            with cgutils.for_range_slice(builder, first, stop, I64(dot.words)) as (word, _):
                self._step(dot, word)
            first = stop

    def _step(self, dot: Dot, word: ir.Value) -> None:
        builder, taken = self.builder, range(dot.words)
        columns = [[self._right(vector, word, n) for n in taken] for vector in range(_VECTORS)]
        fetched = self._pointer(I8, self.upcoming, (word, self.upcoming_step))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), fetched, I32(0), I32(2), I32(1))
        for row in range(ROWS):
            left = [self._left(row, word, n) for n in taken]
            for vector, right in enumerate(columns):
                sums = self.sums[row, vector]
                builder.store(dot.emit(builder, builder.load(sums), left, right), sums)

    def _left(self, row: int, word: ir.Value, further: int) -> ir.Value:
        steps = (row, self.left_stride), (word, 4), (further, 4)
        return broadcast(self.builder, self.builder.load(self._pointer(I32, self.left, *steps)))

    def _right(self, vector: int, word: ir.Value, further: int) -> ir.Value:
        steps = (word, 4 * PANEL), (further, 4 * PANEL), (vector, 4 * LANES)
        return self.builder.load(self._pointer(WORDS, self.panel, *steps), align=4)

    def _store(self, value: ir.Value, row: int, vector: int) -> None:
        target = self._pointer(value.type, self.out, (row, self.out_stride), (vector, 4 * LANES))
        self.builder.store(value, target, align=4)

    def _pointer(self, kind: ir.Type, base: ir.Value, *steps: tuple[Any, Any]) -> ir.Value:
        """Each step is a count and a stride."""
        address = self.builder.inttoptr(base, I8.as_pointer())
        for step in steps:
            count, stride = (I64(part) if isinstance(part, int) else part for part in step)
            address = self.builder.gep(address, [self.builder.mul(count, stride)])
        return self.builder.bitcast(address, kind.as_pointer())


def _as_intrinsic(multiply: Callable[[_Tile], None]) -> Any:
    @intrinsic
    def tile(  # type: ignore[no-untyped-def]
        _, out, out_stride, left, left_stride, panel, words, upcoming, upcoming_step
    ):
        """out = left · panel, while `upcoming` is fetched into the cache."""
        signature = types.void(*[types.int64] * 8)
        return signature, lambda _, builder, __, arguments: multiply(_Tile(builder, arguments))

    return tile


byte_tile = _as_intrinsic(_Tile.multiply_bytes)  # gives floats
short_tile = _as_intrinsic(_Tile.multiply_shorts)  # gives the sums themselves
