"""The intrinsics that make arrays."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.np.arrayobj import populate_array

from nonmax._cpu.compiler.intrinsics import SMALL_ARRAY

CACHE_LINE = 64  # bytes: a vector that straddles two takes twice as long to load
LARGE_ARRAY = 1 << 20
PAGE = 4096
MADV_HUGEPAGE = 14
WORD = cgutils.intp_t


def _item_size(context: Any, kind: Any) -> int:
    return context.get_abi_sizeof(context.get_data_type(kind.dtype))


def _array(context: Any, builder: Any, kind: Any, data: Any, count: Any, owner: Any = None) -> Any:
    array, size = context.make_array(kind)(context, builder), _item_size(context, kind)
    return populate_array(array, builder.bitcast(data, array.data.type), [count], [WORD(size)], size, owner)


def _on_stack(context: Any, builder: Any, kind: Any, count: Any) -> Any:
    data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), SMALL_ARRAY)
    data.align = CACHE_LINE
    return _array(context, builder, kind, data, count)


def _on_heap(context: Any, builder: Any, kind: Any, count: Any) -> Any:
    size = builder.mul(count, WORD(_item_size(context, kind)))
    owner = context.nrt.meminfo_alloc_aligned(builder, size, CACHE_LINE)
    data = context.nrt.meminfo_data(builder, owner)
    if sys.platform == "linux":
        with builder.if_then(builder.icmp_signed(">=", size, WORD(LARGE_ARRAY)), likely=False):
            advise = ir.FunctionType(cgutils.int32_t, [WORD, WORD, cgutils.int32_t])
            start = builder.and_(builder.ptrtoint(data, WORD), WORD(-PAGE))
            madvise = cgutils.get_or_insert_function(builder.module, advise, "madvise")
            builder.call(madvise, [start, size, cgutils.int32_t(MADV_HUGEPAGE)])
    return _array(context, builder, kind, data, count, owner)


def as_table(typing: Any, array: Any, columns: Any) -> Any:
    kind = array.copy(ndim=2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flat, table = context.make_array(array)(context, builder, values[0]), context.make_array(kind)
        shape = builder.udiv(flat.nitems, values[1]), values[1]
        strides = builder.mul(flat.itemsize, values[1]), flat.itemsize
        view = populate_array(table(context, builder), flat.data, shape, strides, flat.itemsize, flat.meminfo)
        return imputils.impl_ret_borrowed(context, builder, kind, view._getvalue())

    return kind(array, types.int64), emit


def on_stack(typing: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _on_stack(context, builder, kind, WORD(SMALL_ARRAY))._getvalue()

    return kind(dtype), emit


def allocate(typing: Any, count: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _on_heap(context, builder, kind, values[0])._getvalue()

    return kind(types.int64, dtype), emit


def scratch(typing: Any, count: Any, dtype: Any) -> Any:
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = _on_stack(context, builder, kind, values[0])
        with builder.if_then(builder.icmp_signed(">", values[0], WORD(SMALL_ARRAY))):
            array._setvalue(_on_heap(context, builder, kind, values[0])._getvalue())
        return array._getvalue()

    return kind(types.int64, dtype), emit
