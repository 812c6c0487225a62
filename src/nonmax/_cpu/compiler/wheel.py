"""The kernels of a compiled wheel: an extension module for each instruction set."""

import os
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

# Best first: LLVM's name for each, and NumPy's names for the features that it needs.
AVX2 = "SSE42 POPCNT AVX AVX2 FMA3 F16C X86_V3"
X86_64 = {
    "avx512": ("x86-64-v4", f"{AVX2} AVX512F AVX512CD AVX512BW AVX512DQ AVX512VL"),
    "avx2": ("x86-64-v3", AVX2),
    "baseline": ("x86-64", ""),
}
OTHERS = {"baseline": ("generic", "")}


def instruction_sets() -> list[str]:
    """Those that this processor has, best first."""
    core = import_module(f"numpy.{'core' if np.__version__.startswith('1.') else '_core'}._multiarray_umath")
    has = {"X86_V3": True} | core.__cpu_features__  # which NumPy reports from 2.4 on
    return [name for name, (_, features) in X86_64.items() if all(map(has.get, features.split()))]


@cache
def module() -> ModuleType:
    """That of the best instruction set, or else the one that NONMAX_CPU names."""
    usable = instruction_sets()
    chosen = os.environ.get("NONMAX_CPU") or usable[0]
    if chosen not in usable:
        raise ValueError(f"NONMAX_CPU must be one of {', '.join(usable)} on this processor, not {chosen!r}")
    return import_module(f"{__package__}._{chosen}")
