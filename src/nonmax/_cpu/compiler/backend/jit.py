"""An entry point for this processor: from the disk cache, or else compiled now."""

import gc
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any

import numba
import numpy as np
from numba.core import compiler, config, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from nonmax._cpu.compiler import cache as disk
from nonmax._cpu.compiler.backend.entry import ENTRY, entry_point
from nonmax._cpu.compiler.types import Signature
from nonmax._lock import fork_waits_for, loading

with loading:
    fork_waits_for.append(global_compiler_lock)  # the user's own Numba code may be compiling too


def load(function: Callable[..., Any], signature: Signature, name: str, objects: tuple[Any, ...]) -> Any:
    with global_compiler_lock:
        return _compiled(function, signature, name, objects).entry_point


@cache
def _compiled(function: Callable[..., Any], signature: Signature, name: str, objects: tuple[Any, ...]) -> Any:
    target = cpu_target.target_context
    build = target.codegen().magic_tuple(), sys.version, numba.__version__, np.__version__, config.BOUNDSCHECK
    file = f"{name}-{sha256(repr(build).encode()).hexdigest()[:16]}.kernel"
    if saved := disk.read(file):
        with suppress(Exception):
            rtsys.initialize(target)  # loading needs only Numba's runtime; its whole compiler takes 0.3 s
            return compiler.CompileResult._rebuild(target, *pickle.loads(saved))
    compiled = _compile(entry_point(function, signature, name, objects))
    with suppress(Exception):
        disk.write(file, serialize.dumps(compiled._reduce()))
    return compiled


def _compile(entry: Callable[..., Any]) -> Any:
    flags, typing, target = compiler.Flags(), cpu_target.typing_context, cpu_target.target_context
    flags.nrt = flags.no_cfunc_wrapper = True
    # NUMBA_DISABLE_JIT is for debugging the user's own functions. Kernels cannot run as Python.
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    collecting = gc.isenabled()
    gc.disable()  # looking again and again through what Numba builds would add a tenth to the wait
    try:
        return compiler.compile_extra(typing, target, entry, ENTRY.args, ENTRY.return_type, flags, {})
    finally:
        config.DISABLE_JIT = disabled
        if collecting:
            gc.enable()
