"""Kernels: the compiled functions that Python calls."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast
from zlib import crc32

import numpy as np

from nonmax._build import IS_COMPILED
from nonmax._cpu.compiler import wheel
from nonmax._cpu.compiler.functions import Function
from nonmax._cpu.compiler.types import Signature, Type, classes_in, outline, signatures
from nonmax._lock import loading

if not IS_COMPILED:
    from nonmax._cpu.compiler import cache  # noqa: F401 - stamps the sources now, as they are imported

RESULT_DTYPES = tuple(map(np.dtype, ("?", "u1", "i4", "u4", "i8", "f4", "f8")))
declared: list[Callable[..., Any]] = []


def kernel(function: Function) -> Function:
    """Runs on arguments of the types that its annotations declare. Others are a TypeError.

    It releases the GIL unless its arrays are all short. It may return numbers, arrays that it allocated, a
    plain tuple of them, or None.
    """
    declared.append(function)
    entries: list[tuple[Callable[..., Any], tuple[Any, ...]]] = []  # for each signature used so far

    @wraps(function)
    def call(*arguments: Any) -> Any:
        for entry, objects in entries:
            if (result := entry(objects, arguments)) is not NotImplemented:
                return result
        if signature := signatures(function).get(kinds := tuple(map(outline, arguments))):
            with loading:
                entry, objects = loaded = _load(function, signature), objects_for(signature)
                if loaded not in entries:
                    entries.append(loaded)
            if (result := entry(objects, arguments)) is not NotImplemented:  # it also checks the layout
                return result
        raise TypeError("the kernel has no such signature", function.__name__, kinds)

    return cast(Function, call)


def objects_for(signature: Signature) -> tuple[Any, ...]:
    """The Python objects that an entry point needs. Machine code on disk cannot hold their addresses."""
    return NotImplemented, np.ndarray, *RESULT_DTYPES, *classes_in(signature)


def symbol(function: Callable[..., Any], signature: Signature) -> str:
    """The name of an entry point."""
    return f"{function.__name__}_{crc32(f'{function.__module__}{_spelled(signature)}'.encode()):08x}"


def _spelled(kind: Type) -> str:
    if isinstance(kind, tuple):
        return f"({' '.join(map(_spelled, kind))})"
    return kind.__name__ if isinstance(kind, type) else kind.str if isinstance(kind, np.dtype) else str(kind)


def _load(function: Callable[..., Any], signature: Signature) -> Callable[..., Any]:
    if IS_COMPILED:
        return getattr(wheel.module(), symbol(function, signature))
    from nonmax._cpu.compiler.backend import jit

    return jit.load(function, signature, symbol(function, signature), objects_for(signature))
