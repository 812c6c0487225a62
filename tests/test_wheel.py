"""The compiled wheel. CI installs it and runs the whole suite on it, and these tests besides."""

from importlib import import_module
from importlib.metadata import requires
from pkgutil import walk_packages

import pytest
from processes import run

from nonmax import _cpu
from nonmax._build import IS_COMPILED
from nonmax._cpu.compiler import wheel
from nonmax._cpu.compiler.kernels import declared, symbol
from nonmax._cpu.compiler.types import signatures

compiled = pytest.mark.skipif(not IS_COMPILED, reason="this install compiles on first use")
IMPORT_ALL = """
import importlib, pkgutil, sys, nonmax
for module in pkgutil.walk_packages(importlib.import_module("nonmax._cpu").__path__, "nonmax._cpu."):
    if ".compiler." not in module.name:
        importlib.import_module(module.name)
[getattr(nonmax, name) for name in nonmax.__all__]
"""
LOADED = "print([name for name in ('numba', 'llvmlite') if name in sys.modules])"


def test_kernels_are_declared_without_numba():
    assert run(IMPORT_ALL + LOADED) == "[]"


@compiled
def test_it_holds_every_signature_of_every_kernel():
    for module in walk_packages(_cpu.__path__, "nonmax._cpu."):
        if ".compiler." not in module.name:
            import_module(module.name)
    wanted = [symbol(kernel, signature) for kernel in declared for signature in signatures(kernel).values()]
    assert len(set(wanted)) == len(wanted) > 100
    assert set(wanted) <= set(dir(wheel.module()))


@compiled
def test_it_requires_numpy_alone_and_never_imports_numba():
    assert [need for need in requires("nonmax") if "extra" not in need] == ["numpy>=1.24"]
    assert run(IMPORT_ALL + "nonmax.nms([[0, 0, 1, 1]], [1])\n" + LOADED) == "[]"


@compiled
def test_it_picks_the_best_instruction_set_unless_told():
    code = "from nonmax._cpu.compiler import wheel; print(wheel.module().__name__.rpartition('_')[2])"
    assert run(code, NONMAX_CPU=None) == wheel.instruction_sets()[0]
    assert run(code, NONMAX_CPU="baseline") == "baseline"


@compiled
def test_an_instruction_set_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("NONMAX_CPU", "avx1024")
    with pytest.raises(ValueError, match=r"NONMAX_CPU must be one of .*baseline"):
        wheel.module.__wrapped__()
