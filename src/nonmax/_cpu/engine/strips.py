"""Cutting one large segment into strips, so that each core can take a part of it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import kernel, unsigned
from nonmax._cpu.compiler.intrinsics import allocate, scratch
from nonmax._cpu.compiler.types import Bools, RealTable, Rows
from nonmax._cpu.engine.rank import rank

SMALLEST = 1 << 13  # shapes in a strip
SAMPLE = 256
CROSSING = 0.1  # of the shapes: with more unresolved from the start, strips do not pay


class Strip(NamedTuple):
    axis: int
    low: float
    high: float


def cut(bounds: np.ndarray, rows: np.ndarray, most: int) -> list[Strip]:
    """Strips with about equally many of `rows`, `most` at most; or none."""
    count = min(most, len(rows) // SMALLEST)
    while count > 1:
        axis, cuts, crossing = _cuts(bounds, rows, count)
        if crossing <= CROSSING:
            return [Strip(axis, *edges) for edges in pairwise([-np.inf, *cuts.tolist(), np.inf])]
        count //= 2
    return []


@kernel
def _cuts(bounds: RealTable, rows: Rows, count: int) -> tuple[int, np.ndarray, float]:
    """By a sample: the better axis, where to cut it, and the share of the shapes that would cross a cut."""
    sample = rows[:: len(rows) // (SAMPLE * count) + 1]
    centres, order = scratch(len(sample), np.float64), scratch(len(sample), np.uint32)
    cuts, crossing = allocate(2 * count, np.float64), scratch(2, np.int64)
    for axis in range(2):
        for at in range(len(sample)):
            centres[at], order[at] = -(bounds[sample[at], axis] / 2 + bounds[sample[at], axis + 2] / 2), at
        rank(centres, order)
        crossing[axis] = 0
        for strip in range(1, count):
            row = sample[order[len(sample) * strip // count]]
            edge = cuts[axis * count + strip] = bounds[row, axis] / 2 + bounds[row, axis + 2] / 2
            for at in range(len(sample)):
                crossing[axis] += (bounds[sample[at], axis] <= edge) & (edge <= bounds[sample[at], axis + 2])
    axis = int(crossing[1] < crossing[0])
    return axis, cuts[axis * count + 1 : (axis + 1) * count], crossing[axis] / len(sample)


@kernel
def rows_in(strip: Strip, bounds: RealTable, rows: Rows, crossing: Bools) -> np.ndarray:
    """Those of `rows` that reach into the strip. The ones that also reach out of it are marked `crossing`."""
    (axis, low, high), inside, count = strip, allocate(len(rows), np.uint32), 0
    for at in range(len(rows)):
        row = inside[unsigned(count)] = rows[at]
        start, end = bounds[row, axis], bounds[row, axis + 2]
        count += (end >= low) & (start <= high)
        if ((start <= low) & (low <= end)) | ((start <= high) & (high <= end)):
            crossing[row] = True
    return inside[:count]


@kernel
def unresolved(rows: Rows, resolved: Bools) -> np.ndarray:
    left, count = allocate(len(rows), np.uint32), 0
    for at in range(len(rows)):
        left[unsigned(count)] = rows[at]
        count += not resolved[rows[at]]
    return left[:count]
