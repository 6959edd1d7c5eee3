"""Atomic access to an int64 array, by which kernels on several threads share work."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from synthformer.backends.cpu.compiling import FEATURES
from synthformer.backends.cpu.vectors import call


def _cell(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _update(operation: str) -> Any:
    @intrinsic
    def update(_: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            cell = _cell(context, builder, signature, arguments)
            return builder.atomic_rmw(operation, cell, arguments[2], "acq_rel")

        return types.int64(array, types.intp, types.int64), emit

    return update


def _read(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.load_atomic(_cell(context, builder, signature, arguments), "acquire", 8)

    return types.int64(array, types.intp), emit


def _relax(_: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        if "sse2" in FEATURES:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), emit


# The first two return the value from before.
atomic_add = _update("add")
atomic_swap = _update("xchg")
atomic_read: Any = intrinsic(_read)
relax: Any = intrinsic(_relax)  # tells the processor that this is a waiting loop
