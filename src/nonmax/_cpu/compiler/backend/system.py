"""The intrinsics that call the C library or Python."""

import math
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.pythonapi import PythonAPI
from numba.extending import NativeValue, box, models, register_model, unbox

TIME_UTC = 1
TYPE_FIELD = object.__basicsize__ // tuple.__itemsize__ - 1  # the last pointer of an object's header


class Object(types.Type):
    """A Python object that passes through Numba's wrapper untouched."""


register_model(Object)(models.OpaqueModel)
unbox(Object)(lambda kind, value, _: NativeValue(value))
box(Object)(lambda kind, value, _: value)
OBJECT = Object("Object")


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def nanoseconds(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        timespec = cgutils.alloca_once(
            builder, ir.LiteralStructType([ir.IntType(64), ir.IntType(64)]), zfill=True
        )
        name = "_timespec64_get" if sys.platform == "win32" else "timespec_get"
        _call(builder, name, cgutils.int32_t, timespec, cgutils.int32_t(TIME_UTC))
        return builder.load(cgutils.gep_inbounds(builder, timespec, 0, 1))

    return types.int64(), emit


def python_raises(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        with builder.if_then(builder.not_(python.c_api_error())):
            name = context.insert_const_string(builder.module, "nonmax._cpu.interrupts")
            module = _call(builder, "PyImport_ImportModule", python.pyobj, name)
            with builder.if_then(cgutils.is_not_null(builder, module)):
                python.decref(python.call_method(module, "raise_if_stopped"))
                python.decref(module)
        raised = python.c_api_error()
        python.gil_release(gil)
        return raised

    return types.boolean(), emit


def _by_type(context: Any, builder: Any, thing: Any, otherwise: Any, **readers: Any) -> Any:
    """What the reader that is named as the object's exact type gives, from Python's API."""
    python, result = context.get_python_api(builder), cgutils.alloca_once_value(builder, otherwise)
    kind = builder.load(
        builder.gep(builder.bitcast(thing, python.pyobj.as_pointer()), [cgutils.intp_t(TYPE_FIELD)])
    )
    for name, read in readers.items():
        with builder.if_then(builder.icmp_unsigned("==", kind, python.get_c_object(f"Py{name}_Type"))):
            builder.store(read(python, thing), result)
    return builder.load(result)


def length_of(typing: Any, thing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _by_type(
            context,
            builder,
            values[0],
            cgutils.intp_t(-1),
            List=PythonAPI.list_size,
            Tuple=PythonAPI.tuple_size,
        )

    return types.intp(OBJECT), emit


def item_of(typing: Any, sequence: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def read(name: str) -> Any:
            return lambda _, thing: _call(builder, name, thing.type, thing, values[1])

        return _by_type(
            context, builder, values[0], values[0], List=read("PyList_GetItem"), Tuple=read("PyTuple_GetItem")
        )

    return OBJECT(OBJECT, types.intp), emit


def number_of(typing: Any, thing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        nan, overflow = ir.DoubleType()(math.nan), cgutils.alloca_once(builder, cgutils.int32_t)

        def read_int(python: Any, thing: Any) -> Any:
            whole = _call(builder, "PyLong_AsLongLongAndOverflow", python.longlong, thing, overflow)
            return builder.select(
                cgutils.is_null(builder, builder.load(overflow)), builder.sitofp(whole, nan.type), nan
            )

        return _by_type(context, builder, values[0], nan, Float=PythonAPI.float_as_double, Long=read_int)

    return types.float64(OBJECT), emit
