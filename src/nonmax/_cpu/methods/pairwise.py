"""Overlaps as numbers: of every pair, or of pairs side by side."""

from nonmax._cpu.compiler import kernel
from nonmax._cpu.compiler.types import Integers, Reals, RealTable
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes import Geometry, effort, overlap


@kernel
def each_with_each(shapes: Geometry, first: int, others: int, metric: int, out: RealTable) -> None:
    """`out[i, j]` is the overlap of the rows `first + i` and `others + j`."""
    watch = start_watch()
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            if effort(shapes) > 1 and interrupted(watch, effort(shapes)):
                return
            out[i, j] = overlap(shapes, first + i, others + j, metric)


@kernel
def chosen_pairs(shapes: Geometry, better: Integers, worse: Integers, metric: int, out: Reals) -> None:
    """Where `better` is -1, `out` is left as it is."""
    watch = start_watch()
    for i in range(len(out)):
        if better[i] >= 0 and not interrupted(watch, effort(shapes)):
            out[i] = overlap(shapes, better[i], worse[i], metric)
