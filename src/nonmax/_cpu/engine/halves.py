"""Cutting a large segment in two, again and again, into cells that the cores share and their caches hold."""

import numpy as np

from nonmax._cpu.compiler import kernel, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import allocate, minimum, prefetch, scratch
from nonmax._cpu.compiler.types import Bools, RealTable, Rows
from nonmax._cpu.engine.rank import rank

SAMPLE = 512
AHEAD = 64  # rows
CROSSING = 0.06  # of the shapes: with more unresolved from the start, a cut does not pay


@kernel
def halves(bounds: RealTable, rows: Rows, crossing: Bools) -> tuple[np.ndarray, np.ndarray]:
    """The `rows` that reach either side of a cut; those that reach both are marked `crossing`.

    If no cut pays, there are none.
    """
    sample = rows[:: len(rows) // SAMPLE + 1]
    (x, across_x), (y, across_y) = _median_cut(bounds, sample, 0), _median_cut(bounds, sample, 1)
    axis, cut, across = (1, y, across_y) if across_y < across_x else (0, x, across_x)
    count, before, after = len(rows) if across <= CROSSING * len(sample) else 0, 0, 0
    low, high = allocate(count, np.uint32), allocate(count, np.uint32)
    for at in range(count):
        prefetch(bounds, 4 * signed(rows[unsigned(minimum(at + AHEAD, count - 1))]))
        row = low[unsigned(before)] = high[unsigned(after)] = rows[at]
        below, above = cut - bounds[row, unsigned(axis)], bounds[row, unsigned(axis + 2)] - cut
        before, after = before + (below >= 0), after + (above >= 0)
        if minimum(below, above) >= 0:  # two branches would be mispredicted
            crossing[row] = True
    return low[:before], high[:after]


@routine
def _median_cut(bounds: np.ndarray, sample: np.ndarray, axis: int) -> tuple[float, int]:
    """The median of the centres along an axis, and how many of the shapes cross it."""
    centres, order = scratch(len(sample), np.float64), scratch(len(sample), np.uint32)
    for at in range(len(sample)):
        centres[at], order[at] = bounds[sample[at], axis] / 2 + bounds[sample[at], axis + 2] / 2, at
    rank(centres, order)
    cut, across = centres[order[len(sample) >> 1]], 0
    for at in range(len(sample)):
        across += (bounds[sample[at], axis] <= cut) & (cut <= bounds[sample[at], axis + 2])
    return cut, across


@kernel
def unresolved(rows: Rows, resolved: Bools) -> np.ndarray:
    left, count = allocate(len(rows), np.uint32), 0
    for at in range(len(rows)):
        left[unsigned(count)] = rows[at]
        count += not resolved[rows[at]]
    return left[:count]
