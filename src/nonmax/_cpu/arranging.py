"""An order of the shapes in which neighbours are close together and alike in size.

A box is a point in four dimensions: centre and size. A stretch of shapes is sorted along a Morton curve
through its own extent, with each bit given to the dimension that is then widest, measured in typical
boxes; crowded cells are then treated the same way. So a distant outlier costs one more round, giants
part from tiny boxes once the cells are as small as they are, and thin boxes get thin cells.
"""

import numpy as np

from nonmax._cpu.blocks import FAR, origin_of
from nonmax._cpu.jit import inline, routine
from nonmax._cpu.machine import bit_length
from nonmax._cpu.memory import allocate
from nonmax._cpu.simd import LANES, greatest, least, load, maximum, minimum, store, total
from nonmax._cpu.sorting import DIGIT_BITS, sort

CROWDED = 24  # shapes in one cell
CELLS = 1 << DIGIT_BITS


@routine
def arrange(bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The positions in `rows`, in spatial order."""
    count = len(rows)
    order, crowded = allocate(count, np.uint32), allocate(2 * (count // CROWDED + 1), np.uint32)
    points, codes = allocate(4 * (count + LANES), np.float32), allocate(count, np.int64)
    curve, grid = allocate(4 * CELLS + DIGIT_BITS, np.uint32), allocate(16, np.float32)
    for at in range(count):
        order[at] = at
    crowded[0], crowded[1], pending = 0, count, 2 * (count > CROWDED)
    while pending:
        pending -= 2
        start, stop = np.int64(crowded[pending]), np.int64(crowded[pending + 1])
        stretch, size = order[start:stop], stop - start
        _locate(bounds, rows, stretch, points)
        _encode(points, grid, curve, codes[:size])
        sort(codes[:size], stretch)
        first = 0
        while first + CROWDED < size:
            end = first + 1
            if codes[first] == codes[first + CROWDED]:
                while end < size and codes[end] == codes[first]:
                    end += 1
                if end - first < size:
                    crowded[pending], crowded[pending + 1] = start + first, start + end
                    pending += 2
            first = end
    return order


@inline
def _locate(bounds: np.ndarray, rows: np.ndarray, stretch: np.ndarray, points: np.ndarray) -> None:
    """Write four columns, each padded with its last value: the centres' x and y, the widths and the heights."""
    size = len(stretch)
    x, y = origin_of(bounds, rows)
    xs, ys = points[: size + LANES], points[size + LANES :]
    widths, heights = points[2 * (size + LANES) :], points[3 * (size + LANES) :]
    for at in range(size):
        row = rows[stretch[at]]
        x1, y1, x2, y2 = bounds[row, 0], bounds[row, 1], bounds[row, 2], bounds[row, 3]
        xs[at], ys[at], widths[at], heights[at] = (x1 + x2) / 2 - x, (y1 + y2) / 2 - y, x2 - x1, y2 - y1
    for axis in range(4):
        end = axis * (size + LANES) + size
        store(points, end, points[end - 1])


@inline
def _encode(points: np.ndarray, grid: np.ndarray, curve: np.ndarray, codes: np.ndarray) -> None:
    size = len(codes)
    extents, lows, means, cells = grid[0:4], grid[4:8], grid[8:12], grid[12:16]
    for axis in range(4):
        column = points[axis * (size + LANES) :]
        low = high = summed = minimum(maximum(load(column, 0), -FAR), FAR)
        for at in range(0, size, LANES):
            values = minimum(maximum(load(column, at), -FAR), FAR)
            store(column, at, values)
            low, high, summed = minimum(low, values), maximum(high, values), summed + values
        lows[axis], extents[axis], means[axis], cells[axis] = (
            least(low),
            greatest(high) - least(low),
            total(summed),
            1,
        )
    aspect = minimum(maximum(means[2] / means[3], 1e-9), 1e9)
    depth = minimum(bit_length(size) - BITS_LESS, DIGIT_BITS)
    picks = curve[4 * CELLS :]
    for bit in range(depth):
        widest, best = 0, -1.0
        for axis in range(4):
            width = (
                extents[axis] / cells[axis] * (aspect if axis & 1 else 1.0) * (WEIGHT if axis & 2 else 1.0)
            )
            if width > best:
                widest, best = axis, width
        picks[bit] = widest
        cells[widest] *= 2
    for axis in range(4):
        table, filled = curve[axis * CELLS :], 1
        table[0] = 0
        for bit in range(depth):
            if picks[depth - 1 - bit] == axis:
                for cell in range(filled):
                    table[filled + cell] = table[cell] | 1 << bit
                filled *= 2
    for at in range(size):
        codes[at] = 0
    for axis in range(4):
        if cells[axis] > 1:
            column, table = points[axis * (size + LANES) :], curve[axis * CELLS :]
            low1, scale, last = lows[axis], cells[axis] / extents[axis], cells[axis] - np.float32(1)
            for at in range(size):
                codes[at] |= table[np.uint32(minimum((column[at] - low1) * scale, last))]


import os

WEIGHT = float(os.environ.get("W", 1))
BITS_LESS = int(os.environ.get("BL", 1))
