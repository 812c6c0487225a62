"""Ctrl-C in a long kernel. Python handles signals only while it runs, so the kernel lets it run at times.

An exception is left pending: the kernel hurries to its end and frees its arrays, and its entry point raises.
"""

from contextvars import ContextVar

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine
from nonmax._cpu.compiler.intrinsics import allocate, nanoseconds, python_raises

STEPS = 1 << 10  # between looks at the clock: a step is a test of a block, or of a pair of boxes
HEAVY = 64  # steps: for a pair of outlines or masks, which may take milliseconds
TICK_BITS = 26  # Python is asked every 2**26 ns, since it may take 5 ms to hand over the GIL
STEPS_LEFT, TICK = range(2)  # a watch's items
STOPPED = -2  # in place of a tick

# In a thread that works for another: what stopped that one, if anything has.
stop_causes: ContextVar[list[BaseException]] = ContextVar("stop_causes")


def raise_if_stopped() -> None:
    """Entering it runs the signal handlers."""
    for cause in stop_causes.get([]):
        raise cause


@routine
def start_watch() -> np.ndarray:
    watch = allocate(2, np.int64)
    watch[STEPS_LEFT], watch[TICK] = STEPS, -1
    return watch


@inline
def interrupted(watch: np.ndarray, steps: int) -> bool:
    """Count `steps` of work. Once this is true, it stays so."""
    watch[STEPS_LEFT] -= steps
    return watch[STEPS_LEFT] < 0 and _look(watch)


@loop
def _look(watch: np.ndarray) -> bool:
    if watch[TICK] != STOPPED:
        tick = nanoseconds() >> TICK_BITS
        watch[TICK] = STOPPED if 0 <= watch[TICK] != tick and python_raises() else tick
    watch[STEPS_LEFT] = -1 if watch[TICK] == STOPPED else STEPS
    return watch[TICK] == STOPPED
