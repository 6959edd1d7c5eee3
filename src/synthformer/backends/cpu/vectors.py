"""The pieces from which vector code is built, where Numba's own would be too slow."""

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from synthformer.backends.cpu.compiling import FEATURES

IS_VECTORISED = "avx2" in FEATURES
LANES = 16 if "avx512bw" in FEATURES else 8
HAS_VNNI = ("avx512vnni" if LANES == 16 else "avxvnni") in FEATURES

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
BYTES = ir.VectorType(I8, 4 * LANES)
SHORTS = ir.VectorType(I16, 2 * LANES)
WORDS = ir.VectorType(I32, LANES)
FLOATS = ir.VectorType(ir.FloatType(), LANES)

Vectors = Sequence[ir.Value]


def call(
    builder: ir.IRBuilder,
    name: str,
    result: ir.Type,
    *arguments: ir.Value,
    fastmath: Sequence[str] = (),
) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, fastmath=fastmath)


def multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """a · b + c as one step. LLVM would regroup two, and differently in each row of a tile."""
    return call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def vnni_bytes(builder: ir.IRBuilder, sums: ir.Value, left: Vectors, right: Vectors) -> ir.Value:
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", WORDS, sums, *left, *right)


def broadcast(builder: ir.IRBuilder, word: ir.Value) -> ir.Value:
    first_lane = builder.insert_element(WORDS(ir.Undefined), word, I32(0))
    return builder.shuffle_vector(first_lane, first_lane, WORDS([0] * LANES))
