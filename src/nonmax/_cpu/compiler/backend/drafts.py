"""Compiling a function for its callers to link: with IEEE arithmetic, and only as far as LLVM's IR.

Numba optimises each function and makes its machine code, then does both again inside each caller, all the
way up. With small functions that doubles the wait, so they stay drafts until an entry point links them.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, make_intrinsic_template
from numba.extending import lower_builtin

from nonmax._cpu.compiler.backend import memory, scalars, system, vectors
from nonmax._cpu.compiler.functions import unregistered

# Numba's passes for what kernels do not use: closures, `with`, `isinstance` and fused array expressions.
NEEDLESS = {"InlineClosureLikes", "WithLifting", "LiteralPropagationSubPipelinePass", "NopythonRewrites"}


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0].__name__ not in NEEDLESS]
        pipeline.finalize()
        return [pipeline]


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
        for function in self._final_module.functions:  # or Numba would do this, to a copy of the module
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr
        self._finalized = True


@cache
def draft(function: Callable[..., Any], kinds: tuple[Any, ...], style: str) -> Any:
    """`style` names the function's decorator."""
    while unregistered:
        _register(*unregistered[0])
        del unregistered[0]
    if style == "method":
        return draft(getattr(kinds[0].instance_class, function.__name__, function), kinds, "inline")
    flags, typing, target = compiler.Flags(), cpu_target.typing_context, cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.nrt, flags.forceinline = "numpy", style == "routine", style == "inline"
    library = _Draft(target.codegen(), function.__qualname__)
    library.kept_apart = style == "loop"
    return compiler.compile_extra(typing, target, function, kinds, None, flags, {}, library, _Compiler)


def _register(function: Callable[..., Any], style: str) -> None:
    """Tell Numba how to type and emit a call of the function."""
    name = function.__name__
    if style == "intrinsic":
        definition = next(
            vars(home)[name] for home in (vectors, scalars, memory, system) if name in vars(home)
        )
        infer_global(function, types.Function(make_intrinsic_template(function, definition, name)))
        return

    class Call(AbstractTemplate):
        key = function

        def generic(self, kinds: tuple[Any, ...], named: dict[str, Any]) -> Any:
            return draft(function, tuple(map(types.unliteral, kinds)), style).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = draft(function, signature.args, style)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    infer_global(function, types.Function(Call))
