"""The fastest way that this processor has to add products of words to 32-bit sums.

A word holds two signed shorts, or four bytes: from 1 to 127 on the left, and signed on the right.
"""

from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from synthformer.backends.cpu import winograd
from synthformer.backends.cpu.vectors import (
    BYTES,
    HAS_VNNI,
    I32,
    IS_VECTORISED,
    LANES,
    SHORTS,
    WORDS,
    Vectors,
    call,
    vnni_bytes,
)


class Dot(NamedTuple):
    words: int  # how many it takes from each side
    emit: Callable[[ir.IRBuilder, ir.Value, Vectors, Vectors], ir.Value]


def _vnni_shorts(builder: ir.IRBuilder, sums: ir.Value, left: Vectors, right: Vectors) -> ir.Value:
    return call(builder, f"llvm.x86.avx512.vpdpwssd.{32 * LANES}", WORDS, sums, *left, *right)


def _avx_bytes(builder: ir.IRBuilder, sums: ir.Value, left: Vectors, right: Vectors) -> ir.Value:
    """Four products of seven-bit operands fit in a short, so two words are widened together."""
    name = "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"
    pairs = [
        call(builder, name, SHORTS, builder.bitcast(a, BYTES), builder.bitcast(b, BYTES))
        for a, b in zip(left, right, strict=True)
    ]
    total = builder.add(*pairs) if len(pairs) == 2 else pairs[0]
    return _avx_shorts(builder, sums, [total], [SHORTS([1] * SHORTS.count)])


def _avx_shorts(builder: ir.IRBuilder, sums: ir.Value, left: Vectors, right: Vectors) -> ir.Value:
    name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
    operands = (builder.bitcast(side[0], SHORTS) for side in (left, right))
    return builder.add(sums, call(builder, name, WORDS, *operands))


def _portable(parts: ir.VectorType) -> Dot:
    def emit(builder: ir.IRBuilder, sums: ir.Value, left: Vectors, right: Vectors) -> ir.Value:
        wide, per_word = ir.VectorType(I32, parts.count), parts.count // LANES
        a, b = (builder.sext(builder.bitcast(side[0], parts), wide) for side in (left, right))
        products = builder.mul(a, b)
        for first in range(per_word):
            picks = WORDS(list(range(first, parts.count, per_word)))
            sums = builder.add(sums, builder.shuffle_vector(products, products, picks))
        return sums

    return Dot(1, emit)


# A row goes through the first dot of its list, and the words left over through the second.
if HAS_VNNI:
    BYTE_DOTS, SHORT_DOTS = [Dot(1, vnni_bytes)], [Dot(1, _vnni_shorts)]
    if winograd.PAYS:
        BYTE_DOTS.insert(0, Dot(3, winograd.dot))
elif IS_VECTORISED:
    BYTE_DOTS, SHORT_DOTS = [Dot(2, _avx_bytes), Dot(1, _avx_bytes)], [Dot(1, _avx_shorts)]
else:
    BYTE_DOTS, SHORT_DOTS = [_portable(BYTES)], [_portable(SHORTS)]
