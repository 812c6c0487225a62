"""The intrinsics that make arrays."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from nonmax._cpu.compiler.intrinsics import SMALL_ARRAY, allocate

LARGE_ARRAY = 1 << 20  # bytes
PAGE = 4096
MADV_HUGEPAGE = 14


def ask_for_large_pages(typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if sys.platform != "linux":
            return
        fields, word = context.make_array(array)(context, builder, values[0]), cgutils.intp_t
        size = builder.mul(fields.nitems, fields.itemsize)
        with builder.if_then(builder.icmp_signed(">=", size, word(LARGE_ARRAY)), likely=False):
            kind = ir.FunctionType(cgutils.int32_t, [word, word, cgutils.int32_t])
            start = builder.and_(builder.ptrtoint(fields.data, word), word(-PAGE))
            madvise = cgutils.get_or_insert_function(builder.module, kind, "madvise")
            builder.call(madvise, [start, size, cgutils.int32_t(MADV_HUGEPAGE)])

    return types.void(array), emit


def _stack_array(context: Any, builder: Any, kind: Any, count: Any) -> Any:
    item, array = context.get_data_type(kind.dtype), context.make_array(kind)(context, builder)
    data, size = cgutils.alloca_once(builder, item, SMALL_ARRAY), context.get_abi_sizeof(item)
    return populate_array(array, data, [count], [cgutils.intp_t(size)], size, meminfo=None)


def on_stack(typing: Any, dtype: Any) -> Any:
    kind, count = types.Array(dtype.dtype, 1, "C"), cgutils.intp_t(SMALL_ARRAY)
    return kind(dtype), lambda context, builder, *_: _stack_array(context, builder, kind, count)._getvalue()


def scratch(typing: Any, count: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = _stack_array(context, builder, kind, values[0])
        with builder.if_then(builder.icmp_signed(">", values[0], values[0].type(SMALL_ARRAY))):
            array._setvalue(context.get_function(allocate, signature)(builder, values))
        return array._getvalue()

    return kind(types.int64, dtype), emit
