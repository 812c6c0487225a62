"""The intrinsics that are one instruction on scalars."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils


def lowest_bit(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.false_bit)


def bit_length(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(values[0].type(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), emit


def bit_count(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def raw_bits(typing: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sext(builder.bitcast(values[0], ir.IntType(number.bitwidth)), ir.IntType(64))

    return types.int64(number), emit


def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        call = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(call, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, into all caches, data

    return types.void(array, types.int64), emit


def items_in_line(typing: Any, array: Any) -> Any:
    return types.int64(array), lambda context, *_: context.get_constant(
        types.int64, 512 // array.dtype.bitwidth
    )
