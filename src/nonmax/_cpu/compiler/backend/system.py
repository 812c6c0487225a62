"""The intrinsics that call the C library or Python."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

TIME_UTC = 1


def nanoseconds(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        timespec = cgutils.alloca_once(
            builder, ir.LiteralStructType([ir.IntType(64), ir.IntType(64)]), zfill=True
        )
        kind = ir.FunctionType(cgutils.int32_t, [timespec.type, cgutils.int32_t])
        name = "_timespec64_get" if sys.platform == "win32" else "timespec_get"
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), [timespec, cgutils.int32_t(TIME_UTC)]
        )
        return builder.load(cgutils.gep_inbounds(builder, timespec, 0, 1))

    return types.int64(), emit


def python_raises(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        with builder.if_then(builder.not_(python.c_api_error())):
            module = python.import_module(
                context.insert_const_string(builder.module, "nonmax._cpu.interrupts")
            )
            with builder.if_then(cgutils.is_not_null(builder, module)):
                python.decref(python.call_method(module, "raise_if_stopped"))
                python.decref(module)
        raised = python.c_api_error()
        python.gil_release(gil)
        return raised

    return types.boolean(), emit
