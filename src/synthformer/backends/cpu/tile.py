"""The innermost step of an integer matrix product, as LLVM vector code.

A tile of ROWS × PANEL sums stays in registers. Operands are 32-bit words, which hold four
bytes (unsigned on the left, signed on the right) or two signed shorts of the inner dimension.
The right operand is stored in panels of shape (words, PANEL).
"""

from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from synthformer.backends.cpu.compiling import FEATURES

_LANES = 16 if "avx512bw" in FEATURES else 8
_VECTORS = 4 if _LANES == 16 else 2  # with ROWS, as many sums as the registers hold
_HAS_VNNI = ("avx512vnni" if _LANES == 16 else "avxvnni") in FEATURES

ROWS = 6
PANEL = _LANES * _VECTORS
IS_VECTORISED = "avx2" in FEATURES
# Without VNNI, two neighbouring byte products are added in 16 bits. Weights must leave room.
PAIRS_SATURATE = IS_VECTORISED and not _HAS_VNNI

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_WORDS = ir.VectorType(_I32, _LANES)
_SHORTS = ir.VectorType(_I16, 2 * _LANES)
_BYTES = ir.VectorType(_I8, 4 * _LANES)

Dot = Callable[[ir.IRBuilder, ir.Value, ir.Value, ir.Value], ir.Value]


def _dot_bytes(builder: ir.IRBuilder, sums: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
    if _HAS_VNNI:
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * _LANES}", _WORDS, sums, left, right)
    left, right = builder.bitcast(left, _BYTES), builder.bitcast(right, _BYTES)
    if not IS_VECTORISED:
        wide = ir.VectorType(_I32, _BYTES.count)
        return _add_products(builder, sums, builder.zext(left, wide), builder.sext(right, wide))
    name = "llvm.x86.avx512.pmaddubs.w.512" if _LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"
    pairs = _call(builder, name, _SHORTS, left, right)
    return _dot_shorts(builder, sums, pairs, _SHORTS([1] * _SHORTS.count))


def _dot_shorts(builder: ir.IRBuilder, sums: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
    if _HAS_VNNI:
        return _call(builder, f"llvm.x86.avx512.vpdpwssd.{32 * _LANES}", _WORDS, sums, left, right)
    left, right = builder.bitcast(left, _SHORTS), builder.bitcast(right, _SHORTS)
    if not IS_VECTORISED:
        wide = ir.VectorType(_I32, _SHORTS.count)
        return _add_products(builder, sums, builder.sext(left, wide), builder.sext(right, wide))
    name = "llvm.x86.avx512.pmaddw.d.512" if _LANES == 16 else "llvm.x86.avx2.pmadd.wd"
    return builder.add(sums, _call(builder, name, _WORDS, left, right))


def _add_products(
    builder: ir.IRBuilder, sums: ir.Value, left: ir.Value, right: ir.Value
) -> ir.Value:
    """The same sums in instructions that every processor has."""
    products = builder.mul(left, right)
    per_word = products.type.count // _LANES
    for first in range(per_word):
        picks = _WORDS(list(range(first, products.type.count, per_word)))
        sums = builder.add(sums, builder.shuffle_vector(products, products, picks))
    return sums


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _tile(dot: Dot) -> Any:
    @intrinsic
    def tile(  # type: ignore[no-untyped-def]
        _, sums, sums_stride, left, left_stride, panel, words, upcoming, upcoming_step
    ):
        """sums = left · panel, while `upcoming` is fetched. Addresses and strides are in bytes."""
        return types.void(*[types.int64] * 8), lambda _, builder, __, args: _emit(
            builder, dot, *args
        )

    return tile


def _emit(builder: ir.IRBuilder, dot: Dot, *arguments: ir.Value) -> None:
    sums, sums_stride, left, left_stride, panel, words, upcoming, upcoming_step = arguments

    def pointer(kind: ir.Type, base: ir.Value, *steps: tuple[ir.Value, ir.Value]) -> ir.Value:
        address = builder.inttoptr(base, _I8.as_pointer())
        for count, stride in steps:
            address = builder.gep(address, [builder.mul(count, stride)])
        return builder.bitcast(address, kind.as_pointer())

    vector_bytes = _I64(4 * _LANES)
    cells = list(product(range(ROWS), range(_VECTORS)))
    totals = {cell: cgutils.alloca_once_value(builder, _WORDS([0] * _LANES)) for cell in cells}
    builder.assume(builder.icmp_signed(">", words, _I64(0)))
    with cgutils.for_range(builder, words) as loop:
        word = loop.index
        columns = [
            builder.load(
                pointer(_WORDS, panel, (word, _I64(4 * PANEL)), (_I64(v), vector_bytes)), align=4
            )
            for v in range(_VECTORS)
        ]
        fetched = pointer(_I8, upcoming, (word, upcoming_step))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), fetched, _I32(0), _I32(2), _I32(1))
        for row in range(ROWS):
            scalar = builder.load(pointer(_I32, left, (_I64(row), left_stride), (word, _I64(4))))
            first_lane = builder.insert_element(_WORDS(ir.Undefined), scalar, _I32(0))
            repeated = builder.shuffle_vector(first_lane, first_lane, _WORDS([0] * _LANES))
            for v, column in enumerate(columns):
                total = totals[row, v]
                builder.store(dot(builder, builder.load(total), repeated, column), total)
    for row, v in cells:
        target = pointer(_WORDS, sums, (_I64(row), sums_stride), (_I64(v), vector_bytes))
        builder.store(builder.load(totals[row, v]), target, align=4)


byte_tile = _tile(_dot_bytes)
short_tile = _tile(_dot_shorts)
