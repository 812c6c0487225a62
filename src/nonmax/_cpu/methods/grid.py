"""NMS of points that crowd a plane, such as the pixels of a corner response.

Their bounds are all of one size, so cells of that size find the neighbours, at a third of the cost of a tree.
Few kept points fit around a cell, so each point is looked at a bounded number of times.
"""

import numpy as np

from nonmax._cpu.compiler import kernel, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, allocate, load, maximum, minimum, store, where
from nonmax._cpu.compiler.types import Rows
from nonmax._cpu.shapes.points import Points, is_within

CELLS_A_POINT = 32  # at most: sparser points are left to the tree
SLACK = 1 + 2.0**-16  # of a cell's side, so that rounding never puts neighbours two cells apart


@kernel
def keep_in_grid(shapes: Points, rows: Rows, limit: int) -> np.ndarray | None:
    """At most `limit` kept of the ranked `rows`, or None if they are too sparse."""
    count, scale = len(rows), 1 / (shapes.radius * SLACK)
    left, top, right, bottom = _extent(shapes.points, rows)
    width, height = (right - left) * scale + 3, (bottom - top) * scale + 3  # with empty cells all around
    if not (count and width * height <= minimum(CELLS_A_POINT * count, 2.0**31)):
        return None
    stride, cells, slots = signed(width), allocate(count, np.uint32), allocate(count, np.uint32)
    for at in range(count):
        x, y = shapes.points[rows[at], 0], shapes.points[rows[at], 1]
        cells[at] = (signed((y - top) * scale) + 1) * stride + signed((x - left) * scale) + 1
    starts = np.zeros(stride * signed(height) + 1, np.uint32)
    xs, ys = allocate(count + LANES, np.float64), allocate(count + LANES, np.float64)
    _sort_by_cell(shapes.points, rows, cells, starts, slots, xs, ys)
    kept, found = allocate(count, np.int64), 0
    for at in range(count):
        if xs[slots[at]] < np.inf and found < limit:
            kept[found], found = rows[at], found + 1
            _remove_around(shapes, signed(slots[at]), signed(cells[at]), stride, starts, xs, ys)
    return kept[:found]


@loop
def _extent(points: np.ndarray, rows: np.ndarray) -> tuple[float, float, float, float]:
    left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
    for at in range(len(rows)):
        x, y = points[rows[at], 0], points[rows[at], 1]
        left, top, right, bottom = minimum(x, left), minimum(y, top), maximum(x, right), maximum(y, bottom)
    return left, top, right, bottom


@loop
def _sort_by_cell(
    points: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
) -> None:
    """A counting sort into `xs` and `ys`. Writes where each cell starts there, and each point's slot."""
    for at in range(len(rows)):
        starts[cells[at]] += 1
    before = 0
    for cell in range(len(starts)):
        before += starts[cell]
        starts[cell] = before
    for at in range(len(rows)):
        slot = slots[at] = starts[cells[at]] = np.uint32(starts[cells[at]] - 1)
        xs[slot], ys[slot] = points[rows[at], 0], points[rows[at], 1]
    store(xs, len(rows), np.inf)
    store(ys, len(rows), np.inf)


@loop
def _remove_around(
    shapes: Points, slot: int, cell: int, stride: int, starts: np.ndarray, xs: np.ndarray, ys: np.ndarray
) -> None:
    """A point is removed by moving it infinitely far. Three cells in a row are one stretch of slots."""
    x, y = xs[unsigned(slot)], ys[unsigned(slot)]
    for middle in (cell - stride, cell, cell + stride):
        for first in range(signed(starts[unsigned(middle - 1)]), signed(starts[unsigned(middle + 2)]), LANES):
            others = load(xs, first)
            store(xs, first, where(is_within(shapes, others - x, load(ys, first) - y, 0.0), np.inf, others))
