"""How kernels become machine code: built into the wheel, or else compiled by Numba on first use.

Kernels are declared with what is here and in `types` and `intrinsics`, none of which imports Numba. Only
`backend` does.
"""

from nonmax._cpu.compiler.functions import inline, loop, method, routine, signed, unsigned
from nonmax._cpu.compiler.kernels import kernel

__all__ = ["inline", "kernel", "loop", "method", "routine", "signed", "unsigned"]
