"""How functions get compiled: on first use, without the GIL, and with IEEE arithmetic.

Numba optimises each function and makes its machine code, then does both again inside each caller, all
the way up. With small functions that doubles the wait, so only kernels are Numba dispatchers: whatever
they call stays a draft in LLVM's IR until a kernel links it.
"""

from collections.abc import Callable
from functools import cache
from operator import contains
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from nonmax._cpu.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's integers, which a type checker should take for Python's. An unsigned index is spared the test for
# counting from the end.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)


def kernel(function: Function) -> Function:
    """An entry point: called from Python, and cached on disk."""
    dispatcher = njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def shortcut(*accepted: list[Any]) -> Callable[[Function], Function]:
    """A kernel for the types listed for each argument, which answers None to any others.

    Numba tells types apart several times faster than Python could.
    """

    def decorate(function: Function) -> Function:
        dispatcher: Any = kernel(function)
        build, name_type, declined = dispatcher._compile_for_args, dispatcher.typeof_pyval, set()

        def build_or_decline(*arguments: Any) -> Any:
            kinds = tuple(map(_outline, arguments))
            if kinds not in declined and all(map(contains, accepted, map(name_type, arguments))):
                return build(*arguments)
            declined.add(kinds)
            return lambda *_: None

        dispatcher._compile_for_args = build_or_decline
        return cast(Function, dispatcher)

    return decorate


def _outline(value: Any) -> Any:
    """Enough to know a declined argument again: Numba takes 10 µs to name an array's type."""
    return (value.dtype, value.ndim, value.flags.num) if type(value) is np.ndarray else type(value)


def routine(function: Function) -> Function:
    """Called from compiled code only. It may allocate and return arrays."""
    return _register(function, lambda kinds: _draft(function, kinds, allocates=True, inlined=False))


def loop(function: Function) -> Function:
    """A routine that neither allocates nor returns arrays, and so counts no references. Never inlined."""
    return _register(function, lambda kinds: _draft(function, kinds, allocates=False, inlined=False))


def inline(function: Function) -> Function:
    """As `loop`, but always merged into its caller."""
    return _register(function, lambda kinds: _draft(function, kinds, allocates=False, inlined=True))


def method(stub: Function) -> Function:
    """Inlines the method of the same name of its first argument, a NamedTuple."""

    def draft(kinds: tuple[Any, ...]) -> Any:
        return _draft(getattr(kinds[0].instance_class, stub.__name__), kinds, allocates=False, inlined=True)

    return _register(stub, draft)


class _Draft(JITCodeLibrary):
    kept_apart = False  # a hot loop that is merged into a large caller loses its registers

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if self.kept_apart and function.blocks and not function.linkage:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _draft(function: Callable[..., Any], kinds: tuple[Any, ...], *, allocates: bool, inlined: bool) -> Any:
    flags, typing, target = compiler.Flags(), cpu_target.typing_context, cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.nrt, flags.forceinline = "numpy", allocates, inlined
    library = _Draft(target.codegen(), function.__qualname__)
    library.kept_apart = not (inlined or allocates)
    return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library)


def _register(function: Function, draft: Callable[[tuple[Any, ...]], Any]) -> Function:
    class Call(AbstractTemplate):
        key = function

        def generic(self, kinds: tuple[Any, ...], named: dict[str, Any]) -> Any:
            return draft(tuple(map(types.unliteral, kinds))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = draft(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    infer_global(function, types.Function(Call))
    return function
