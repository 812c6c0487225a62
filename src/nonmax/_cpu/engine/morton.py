"""An order of the shapes in which neighbours are close together and alike in size.

A box is a point in four dimensions: centre and size. A stretch of shapes is sorted along a Morton curve
through its own extent, with each bit given to the dimension that is then widest, measured in typical
boxes; crowded cells are then treated the same way. So a distant outlier costs one more round, giants
part from tiny boxes once the cells are as small as they are, and thin boxes get thin cells.
The codes are read as Gray codes, so that the curve jumps along one axis at a time.
"""

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Vector,
    allocate,
    bit_count,
    bit_length,
    cast,
    greatest,
    least,
    load,
    load_rows,
    lowest_bit,
    maximum,
    minimum,
    on_stack,
    repeat,
    scratch,
    store,
    total,
)
from nonmax._cpu.engine.blocks import FAR, Frame, frame_of, prefetch_rows
from nonmax._cpu.engine.sort import sort
from nonmax._cpu.interrupts import interrupted

SPARE_BITS = 4  # of a code, beyond what the count needs: scenes are clustered
MOST_BITS = 24  # so that float32 can count the cells along one axis
MIXED = 8  # the mean width times the mean height, over the mean area
CROWDED = 32  # shapes in one cell
SIZE_WEIGHT = 2  # unlike sizes prune worse than distant centres
X, Y, WIDTH, HEIGHT, AXES = range(5)


@routine
def arrange(bounds: np.ndarray, rows: np.ndarray, arranged: np.ndarray, watch: np.ndarray) -> np.ndarray:
    """Write the `rows` in spatial order. Returns the place in `rows` of each."""
    count, order = len(rows), allocate(len(rows), np.uint32)
    for at in range(count):
        order[at], arranged[at] = at, rows[at]
    if count <= 2 * CROWDED:
        return order
    points, codes = scratch(AXES * (count + LANES), np.float32), scratch(count + LANES, np.int64)
    crowded, frame = scratch(2 * (count // CROWDED), np.uint32), frame_of(bounds, rows)
    crowded[0], crowded[1], pending = 0, count, 2
    while pending:
        start, stop = signed(crowded[pending - 2]), signed(crowded[pending - 1])
        _locate(bounds, arranged[start:stop], frame, points, watch)
        if interrupted(watch, 0):
            break
        _encode(points, stop - start, codes)
        sort(codes[: stop - start], order[start:stop])
        for at in range(start, stop):
            arranged[unsigned(at)] = rows[order[unsigned(at)]]
        pending = _push_crowded(codes, start, stop, crowded, pending - 2)
    return order


@loop
def _locate(
    bounds: np.ndarray, rows: np.ndarray, frame: Frame, points: np.ndarray, watch: np.ndarray
) -> None:
    """Write a column for each axis, padded to whole blocks with its last value."""
    stride, (x, y, scale) = _stride(len(rows)), frame
    for at in range(0, len(rows), LANES):
        if interrupted(watch, 1):
            return
        prefetch_rows(bounds, rows, at)
        x1, y1, x2, y2 = load_rows(bounds, rows, at)
        store(points, X * stride + at, ((x1 + x2) * 0.5 - x) * scale)
        store(points, Y * stride + at, ((y1 + y2) * 0.5 - y) * scale)
        store(points, WIDTH * stride + at, (x2 - x1) * scale)
        store(points, HEIGHT * stride + at, (y2 - y1) * scale)


@loop
def _encode(points: np.ndarray, size: int, codes: np.ndarray) -> None:
    lows, extents, sums = on_stack(np.float32), on_stack(np.float32), on_stack(np.float32)
    scales, places, stride, repeated = on_stack(np.float32), on_stack(np.int64), _stride(size), 0
    for axis in range(AXES):
        lows[axis], extents[axis], sums[axis] = _measure(points[axis * stride :], size)
    # Wide and tall shapes have no one aspect: a few bits part them, and each cell then finds its own.
    is_mixed = sums[WIDTH] * sums[HEIGHT] > MIXED * _total_area(points, size) * size
    depth = AXES if is_mixed else minimum(bit_length(size) + SPARE_BITS, MOST_BITS)
    _deal_bits(extents, minimum(maximum(sums[WIDTH] / sums[HEIGHT], 1e-9), 1e9), depth, places)
    for axis in range(AXES):
        repeated |= places[axis] & places[axis] >> 1
        scales[axis] = (1 << bit_count(places[axis])) / extents[axis]
    for at in range(0, size, LANES):
        code = repeat(np.int32(0))
        for axis in range(AXES):
            cells = np.float32(1 << bit_count(places[axis]))
            scaled = (load(points, axis * stride + at) - lows[axis]) * scales[axis]
            code = code | _deposit(cast(minimum(scaled, cells - 1), np.int32), places[axis])
        store(codes, at, _from_gray(code ^ code >> 1 & repeated))  # runs of one axis keep their order


@inline
def _stride(size: int) -> int:
    """From one axis' column to the next, each aligned for vectors."""
    return size + LANES & -LANES


@inline
def _total_area(points: np.ndarray, size: int) -> float:
    areas, stride = repeat(np.float32(0)), _stride(size)
    for at in range(0, size, LANES):
        areas = areas + load(points, WIDTH * stride + at) * load(points, HEIGHT * stride + at)
    return total(areas)


@inline
def _from_gray(code: Vector) -> Vector:
    for step in range(5):
        code = code ^ code >> (1 << step)
    return code


@inline
def _deposit(number: Vector, places: int) -> Vector:
    """The low bits of a number, moved in turn to the set bits of `places`."""
    code, taken = repeat(np.int32(0)), 0
    while places:
        code = code | (number << (lowest_bit(places) - taken)) & (places & -places)
        places, taken = places & places - 1, taken + 1
    return code


@inline
def _measure(column: np.ndarray, size: int) -> tuple[float, float, float]:
    """Make a column finite. Returns its least value, its extent and roughly its sum."""
    low = high = summed = minimum(maximum(load(column, 0), -FAR), FAR)
    for at in range(0, size, LANES):
        values = minimum(maximum(load(column, at), -FAR), FAR)
        store(column, at, values)
        low, high, summed = minimum(low, values), maximum(high, values), summed + values
    return least(low), greatest(high) - least(low), total(summed)


@inline
def _deal_bits(extents: np.ndarray, aspect: float, depth: int, places: np.ndarray) -> None:
    """Say which bits of the code each axis gets. From the top down, each halves the cells' longest side."""
    sides = on_stack(np.float64)
    for axis in range(AXES):
        stretch = (aspect if axis % 2 == Y else 1.0) * (SIZE_WEIGHT if axis >= WIDTH else 1)
        sides[axis], places[axis] = extents[axis] * stretch, 0
    for bit in range(depth - 1, -1, -1):
        longest = 0
        for axis in range(1, AXES):
            longest = axis if sides[axis] > sides[longest] else longest
        places[longest] |= 1 << bit
        sides[longest] /= 2


@loop
def _push_crowded(codes: np.ndarray, start: int, stop: int, crowded: np.ndarray, pending: int) -> int:
    size, first = stop - start, 0
    while first + CROWDED < size:
        end, code = first + CROWDED, codes[unsigned(first + CROWDED)]
        if codes[unsigned(first + CROWDED // 2)] != code:  # a crowd that starts by here would hold both
            end = first + CROWDED // 2 + 1
        elif codes[unsigned(first)] != code:
            end = first + 1
        else:
            while end < size and codes[unsigned(end)] == code:
                end += 1
            if end - first < size:  # else the shapes are all alike
                crowded[pending], crowded[pending + 1] = start + first, start + end
                pending += 2
        first = end
    return pending
