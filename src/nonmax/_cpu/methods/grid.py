"""NMS of points that crowd a plane, such as the pixels of a corner response.

Their bounds are all of one size, so cells of that size find the neighbours, at a third of the cost of a tree.
Few kept points fit around a cell, so each point is looked at a bounded number of times.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, allocate, load, maximum, minimum, store, where
from nonmax._cpu.compiler.types import Rows
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes.points import Points, is_within

CELLS_A_POINT = 32  # at most: sparser points are left to the tree
SLACK = 1 + 2.0**-16  # of a cell's side, so that rounding never puts neighbours two cells apart


class Grid(NamedTuple):
    """Points sorted by cell, with empty cells all around."""

    left: float
    top: float
    scale: float  # cells to a unit of length
    stride: int  # cells to a row
    starts: np.ndarray  # each cell's first slot
    xs: np.ndarray  # by slot
    ys: np.ndarray


@kernel
def keep_in_grid(shapes: Points, rows: Rows, limit: int) -> np.ndarray | None:
    """At most `limit` kept of the ranked `rows`, or None if they are too sparse."""
    count, scale = len(rows), 1 / (shapes.radius * SLACK)
    left, top, right, bottom = _extent(shapes.points, rows)
    width, height = (right - left) * scale + 3, (bottom - top) * scale + 3
    if not (count and width * height <= minimum(CELLS_A_POINT * count, 2.0**31)):
        return None
    starts, slots = np.zeros(signed(width) * signed(height) + 1, np.uint32), allocate(count, np.uint32)
    xs, ys = allocate(count + LANES, np.float64), allocate(count + LANES, np.float64)
    grid, kept, found = Grid(left, top, scale, signed(width), starts, xs, ys), slots, 0
    _sort_by_cell(grid, shapes.points, rows, slots)
    watch = start_watch()
    for at in range(count):
        if xs[slots[at]] < np.inf:
            if found == limit or interrupted(watch, 1):
                break
            _remove_around(grid, shapes, xs[slots[at]], ys[slots[at]])
            kept[found], found = rows[at], found + 1  # over slots that are done with
    return kept[:found].astype(np.int64)


@loop
def _extent(points: np.ndarray, rows: np.ndarray) -> tuple[float, float, float, float]:
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for at in range(len(rows)):
        x, y = points[rows[at], 0], points[rows[at], 1]
        left, top, right, bottom = minimum(x, left), minimum(y, top), maximum(x, right), maximum(y, bottom)
    return left, top, right, bottom


@inline
def _cell(grid: Grid, x: float, y: float) -> int:
    return (signed((y - grid.top) * grid.scale) + 1) * grid.stride + signed((x - grid.left) * grid.scale) + 1


@loop
def _sort_by_cell(grid: Grid, points: np.ndarray, rows: np.ndarray, slots: np.ndarray) -> None:
    """A counting sort. `slots` holds each point's cell, and in the end its slot."""
    starts, before = grid.starts, 0
    for at in range(len(rows)):
        slots[at] = _cell(grid, points[rows[at], 0], points[rows[at], 1])
        starts[slots[at]] += 1
    for cell in range(len(starts)):
        before += starts[cell]
        starts[cell] = before
    for at in range(len(rows)):
        cell = slots[at]
        slot = slots[at] = starts[cell] = np.uint32(starts[cell] - 1)
        grid.xs[slot], grid.ys[slot] = points[rows[at], 0], points[rows[at], 1]
    store(grid.xs, len(rows), np.inf)
    store(grid.ys, len(rows), np.inf)


@loop
def _remove_around(grid: Grid, shapes: Points, x: float, y: float) -> None:
    """A point is removed by moving it infinitely far. Three cells in a row are one stretch of slots."""
    cell, starts = _cell(grid, x, y), grid.starts
    for middle in (cell - grid.stride, cell, cell + grid.stride):
        for first in range(signed(starts[unsigned(middle - 1)]), signed(starts[unsigned(middle + 2)]), LANES):
            xs, ys = load(grid.xs, first), load(grid.ys, first)
            store(grid.xs, first, where(is_within(shapes, xs - x, ys - y, 0.0), np.inf, xs))
