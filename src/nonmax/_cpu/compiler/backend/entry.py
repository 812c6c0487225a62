"""The entry point of one signature of a kernel: check the arguments, release the GIL, call, wrap the result.

Numba's own wrapper will not do. Built ahead of time, it checks no types. And it runs Python code to return an
array, where Ctrl-C turns into a SystemError.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, imputils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from nonmax._cpu.compiler.backend.drafts import draft
from nonmax._cpu.compiler.backend.system import OBJECT
from nonmax._cpu.compiler.types import Signature, Type

BYTE, POINTER, WORD = cgutils.int8_t, cgutils.voidptr_t, cgutils.intp_t
WORDS = WORD.as_pointer()
PLAIN = {int: types.int64, float: types.float64, bool: types.boolean, list: OBJECT}

# The leading fields of NumPy's PyArrayObject and PyArray_Descr, which are the same in NumPy 1 and 2.
HEAD = ir.ArrayType(BYTE, object.__basicsize__)
DTYPE = ir.LiteralStructType([HEAD, POINTER, BYTE, BYTE, BYTE])
CHARACTER, BYTE_ORDER = 3, 4
ARRAY = ir.LiteralStructType(
    [HEAD, POINTER, cgutils.int32_t, WORDS, WORDS, POINTER, DTYPE.as_pointer(), cgutils.int32_t]
)
DATA, AXES, SHAPE, STRIDES, DESCRIPTOR, FLAGS = 1, 2, 3, 4, 6, 7
CONTIGUOUS, ALIGNED = 0x1, 0x100
SHORT = 1024  # items: work on so few takes microseconds, and getting the GIL back may take milliseconds
ENTRY = OBJECT(OBJECT, OBJECT)


def entry_point(
    function: Callable[..., Any], signature: Signature, name: str, objects: tuple[Any, ...]
) -> Any:
    """A function for Numba to compile as ENTRY.

    It takes the `objects` and a tuple of arguments, and returns NotImplemented if these have other types.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        callee = draft(function, tuple(map(_numba_type, signature)), "routine")
        boundary = _Boundary(context, builder, objects, values[0])
        arguments = boundary.read_items(signature, values[1])
        context.add_linking_libs([callee.library])
        is_long = cgutils.false_bit if list in signature else boundary.is_long
        thread = cgutils.alloca_once(builder, POINTER)
        with builder.if_then(is_long):
            builder.store(boundary.python.save_thread(), thread)
        status, result = context.call_internal_no_propagate(
            builder, callee.fndesc, callee.signature, arguments
        )
        with builder.if_then(is_long):
            boundary.python.restore_thread(builder.load(thread))
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        result = imputils.fix_returning_optional(context, builder, callee.signature, status, result)
        with cgutils.if_unlikely(builder, boundary.python.c_api_error()):  # see interrupts.py
            context.nrt.decref(builder, callee.signature.return_type, result)
            boundary.stop_if(cgutils.true_bit)
        return boundary.wrap(callee.signature.return_type, result)

    call = intrinsic(lambda typing, objects, arguments: (ENTRY, emit))

    def entry(objects: Any, arguments: Any) -> Any:
        return call(objects, arguments)

    entry.__qualname__ = name
    return entry


def _numba_type(kind: Type) -> Any:
    if not isinstance(kind, tuple):
        return PLAIN[kind]
    if kind[0] is np.ndarray:
        return types.Array(from_dtype(kind[1]), kind[2], "A" if kind[3] else "C")
    return types.BaseTuple.from_types([_numba_type(item) for item in kind[1:]], kind[0])


class _Boundary:
    """Emits the conversions between Python objects and native values."""

    def __init__(self, context: Any, builder: Any, objects: tuple[Any, ...], passed: Any) -> None:
        self.context, self.builder, self.python = context, builder, context.get_python_api(builder)
        self.objects, self.passed = objects, passed
        self.is_long = cgutils.false_bit  # whether any array read so far is

    def object(self, wanted: Any) -> Any:
        place = next(place for place, known in enumerate(self.objects) if known is wanted)
        return self.python.tuple_getitem(self.passed, place)

    def require(self, left: Any, right: Any, comparison: str = "==") -> None:
        right = left.type(right) if isinstance(right, int) else right
        with cgutils.if_unlikely(
            self.builder, self.builder.not_(self.builder.icmp_unsigned(comparison, left, right))
        ):
            declined = self.object(NotImplemented)
            self.python.incref(declined)
            self.context.call_conv.return_value(self.builder, declined)

    def stop_if(self, failed: Any) -> None:
        """Leave the exception that is set to Python."""
        with cgutils.if_unlikely(self.builder, failed):
            self.context.call_conv.return_value(self.builder, self.python.get_null_object())

    def field(self, struct: Any, index: int) -> Any:
        return self.builder.load(cgutils.gep_inbounds(self.builder, struct, 0, index))

    def words(self, struct: Any, index: int, count: int) -> list[Any]:
        first = self.field(struct, index)
        return [self.builder.load(self.builder.gep(first, [WORD(at)])) for at in range(count)]

    def read_items(self, kinds: Signature, given: Any) -> list[Any]:
        self.require(self.python.tuple_size(given), len(kinds))
        return [self.read(kind, self.python.tuple_getitem(given, at)) for at, kind in enumerate(kinds)]

    def read(self, kind: Type, given: Any) -> Any:
        if kind is list:
            self.require(self.python.get_type(given), self.python.get_c_object("PyList_Type"))
            return given
        if not isinstance(kind, tuple):
            return self.read_scalar(kind, given)
        self.require(self.python.get_type(given), self.object(kind[0]))
        if kind[0] is np.ndarray:
            return self.read_array(kind, self.builder.bitcast(given, ARRAY.as_pointer()))
        return self.context.make_tuple(self.builder, _numba_type(kind), self.read_items(kind[1:], given))

    def read_scalar(self, kind: type, given: Any) -> Any:
        python = self.python
        convert = {int: python.long_as_longlong, float: python.float_as_double, bool: python.object_istrue}
        value = convert[kind](given)
        compare = self.builder.fcmp_ordered if kind is float else self.builder.icmp_signed
        with cgutils.if_unlikely(self.builder, compare("==", value, value.type(-1))):
            self.stop_if(python.c_api_error())
        return cgutils.as_bool_bit(self.builder, value) if kind is bool else value

    def read_array(self, kind: Type, given: Any) -> Any:
        """The caller keeps the array alive, so its references are not counted."""
        builder, (_, dtype, axes, strided), descriptor = self.builder, kind, self.field(given, DESCRIPTOR)
        flags, character = self.field(given, FLAGS), self.field(descriptor, CHARACTER)
        self.require(self.field(given, AXES), axes)
        layout = ALIGNED if strided else ALIGNED | CONTIGUOUS
        self.require(builder.and_(flags, flags.type(layout)), layout)
        self.require(self.field(descriptor, BYTE_ORDER), ord(">" if np.little_endian else "<"), "!=")
        known = cgutils.false_bit
        for alias in (code for code in np.typecodes["All"] if np.dtype(code) == dtype):  # "l" may be "q"
            known = builder.or_(known, builder.icmp_unsigned("==", character, BYTE(ord(alias))))
        self.require(known, 1)

        shape, strides = self.words(given, SHAPE, axes), self.words(given, STRIDES, axes)
        if not strided:  # NumPy's may be anything along an axis of one item
            strides = [WORD(dtype.itemsize)]
            for length in shape[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
        array = self.context.make_array(_numba_type(kind))(self.context, builder)
        data = builder.bitcast(self.field(given, DATA), array.data.type)
        populate_array(array, data, shape, strides, dtype.itemsize, meminfo=None)
        self.is_long = builder.or_(self.is_long, builder.icmp_signed(">", array.nitems, WORD(SHORT)))
        return array._getvalue()

    def wrap(self, kind: Any, value: Any) -> Any:
        builder, python = self.builder, self.python
        if isinstance(kind, types.Optional):
            optional = self.context.make_helper(builder, kind, value)
            with builder.if_then(builder.not_(cgutils.as_bool_bit(builder, optional.valid))):
                self.context.call_conv.return_value(builder, python.make_none())
            return self.wrap(kind.type, optional.data)
        if isinstance(kind, types.BaseTuple):
            result = python.tuple_new(len(kind))
            self.stop_if(cgutils.is_null(builder, result))
            for at, item in enumerate(kind):
                python.tuple_setitem(result, at, self.wrap(item, builder.extract_value(value, at)))
            return result
        result = (
            self.wrap_array(kind, value)
            if isinstance(kind, types.Array)
            else python.from_native_value(kind, value)
        )
        self.stop_if(cgutils.is_null(builder, result))
        return result

    def wrap_array(self, kind: Any, value: Any) -> Any:
        builder, number = self.builder, cgutils.int32_t
        owner = self.context.make_array(kind)(self.context, builder, value).meminfo
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, owner)):
            self.python.err_set_string(
                "PyExc_SystemError", "a kernel returned an array that it did not allocate"
            )
            self.stop_if(cgutils.true_bit)
        adapter = ir.FunctionType(POINTER, [POINTER, POINTER, number, number, POINTER])
        adapt = cgutils.get_or_insert_function(builder.module, adapter, "NRT_adapt_ndarray_to_python_acqref")
        struct = builder.bitcast(cgutils.alloca_once_value(builder, value), POINTER)
        dtype = self.object(as_dtype(kind.dtype))
        result = builder.call(adapt, [struct, self.object(np.ndarray), number(kind.ndim), number(1), dtype])
        self.context.nrt.decref(builder, kind, value)
        return result
