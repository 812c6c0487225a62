"""Functions that only compiled code calls. The decorators just list them for the backend."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
unregistered: list[tuple[Callable[..., Any], str]] = []  # each function, and the name of its decorator

# Integers that a type checker should take for Python's. An unsigned index is spared the test for counting
# from the end.
signed: Callable[[Any], Any] = np.int64
unsigned: Callable[[Any], Any] = np.uint64


def routine(function: Function) -> Function:
    """It may allocate and return arrays."""
    unregistered.append((function, "routine"))
    return function


def loop(function: Function) -> Function:
    """A routine that neither allocates nor returns arrays, and so counts no references. Never inlined."""
    unregistered.append((function, "loop"))
    return function


def inline(function: Function) -> Function:
    """As `loop`, but always merged into its caller."""
    unregistered.append((function, "inline"))
    return function


def method(stub: Function) -> Function:
    """Inlines the method of the same name of its first argument, a NamedTuple; or else its own body."""
    unregistered.append((stub, "method"))
    return stub


def intrinsic(stub: Function) -> Function:
    """The backend writes its instructions, in a function of the same name."""
    unregistered.append((stub, "intrinsic"))
    return stub
