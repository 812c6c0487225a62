"""The matrix of overlaps of upright boxes, sixteen pairs at once.

Most pairs lie apart. Coordinates quantised to 16 bits show that far sooner than the float64 rule.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Value,
    Vector,
    allocate,
    bits,
    cast,
    greatest,
    least,
    load,
    maximum,
    minimum,
    on_stack,
    store,
)
from nonmax._cpu.compiler.types import RealTable
from nonmax._cpu.engine.blocks import ALL_LANES, Frame, block_count
from nonmax._cpu.shapes.upright import (
    IOS,
    IOU,
    Box,
    Upright,
    box_area,
    box_at,
    hull_penalty,
    intersection,
    ratio,
)

TILE = 528  # columns at a time: they stay in the first-level cache, and 512 would share its sets
LEVELS = 2.0**15 - 1


class Tile(NamedTuple):
    """The x1, y1, x2 and y2 of some boxes, TILE apart. The last box is repeated to fill a vector."""

    exact: np.ndarray  # and then their areas
    quantised: np.ndarray
    frame: Frame


@kernel
def box_ratios(shapes: Upright, first: int, others: int, metric: int, out: RealTable) -> None:
    """`each_with_each` by any metric but CIoU."""
    exact, quantised = allocate(5 * TILE, np.float64), allocate(4 * TILE, np.int16)
    for start in range(0, out.shape[1], TILE):
        stop = minimum(start + TILE, out.shape[1])
        frame = _lay_out(shapes.bounds[others + start : others + stop], exact, quantised)
        tile = Tile(exact, quantised, frame)
        for row in range(len(out)):
            if metric == IOU:
                _write_row(box_at(shapes.bounds, first + row), tile, IOU, out[row][start:stop])
            else:
                _write_row(box_at(shapes.bounds, first + row), tile, metric, out[row][start:stop])


@loop
def _lay_out(boxes: np.ndarray, exact: np.ndarray, quantised: np.ndarray) -> Frame:
    count = block_count(len(boxes)) * LANES
    for at in range(count):
        box = box_at(boxes, unsigned(minimum(at, len(boxes) - 1)))
        for column, value in enumerate((box.x1, box.y1, box.x2, box.y2, box_area(box))):
            exact[unsigned(column * TILE + at)] = value
    frame = _frame_around(exact, count)
    for at in range(0, count, LANES):
        for column, levels in enumerate(_quantise(_boxes_in(exact, at), frame)):
            store(quantised, column * TILE + at, levels)
    return frame


@inline
def _frame_around(exact: np.ndarray, count: int) -> Frame:
    x1, y1, x2, y2 = _boxes_in(exact, 0)
    for at in range(LANES, count, LANES):
        box = _boxes_in(exact, at)
        x1, y1, x2, y2 = minimum(x1, box.x1), minimum(y1, box.y1), maximum(x2, box.x2), maximum(y2, box.y2)
    x, y = least(x1), least(y1)
    return Frame(x, y, LEVELS / maximum(greatest(x2) - x, greatest(y2) - y))


@inline
def _quantise(box: Box, frame: Frame) -> Box:
    x, y, scale = frame
    x1, y1 = _level((box.x1 - x) * scale), _level((box.y1 - y) * scale)
    return Box(x1, y1, _level((box.x2 - x) * scale), _level((box.y2 - y) * scale))


@inline
def _level(scaled: Value) -> Value:
    """Two coordinates may get one level, but are never reversed. A NaN, of zero times infinity, gets 0."""
    return cast(cast(minimum(maximum(scaled, 0.0), LEVELS), np.int32), np.int16)


@inline
def _write_row(box: Box, tile: Tile, metric: int, out: np.ndarray) -> None:
    few, own = on_stack(out.dtype), _quantise(box, tile.frame)
    target = few[:LANES] if len(out) < LANES else out
    for first in range(0, len(target), LANES):
        at = minimum(first, len(target) - LANES)  # the last step overlaps the one before
        if metric <= IOS and _all_apart(own, _boxes_in(tile.quantised, at)):
            store(target, at, 0)
        else:
            store(target, at, _ratios(box, tile.exact, at, metric))
    for at in range(len(out) if len(out) < LANES else 0):
        out[at] = few[at]


@inline
def _boxes_in(columns: np.ndarray, at: int) -> Box:
    x1, y1 = load(columns, at), load(columns, TILE + at)
    return Box(x1, y1, load(columns, 2 * TILE + at), load(columns, 3 * TILE + at))


@inline
def _all_apart(a: Box, b: Box) -> bool:
    return bits((b.x1 > a.x2) | (b.y1 > a.y2) | (b.x2 < a.x1) | (b.y2 < a.y1)) == ALL_LANES


@inline
def _ratios(box: Box, exact: np.ndarray, at: int, metric: int) -> Vector:
    others = _boxes_in(exact, at)
    shared = intersection(others, box)
    values = ratio(shared, box_area(box), load(exact, 4 * TILE + at), metric)
    return values - hull_penalty(box, others, maximum(shared, 0.0), metric) if metric > IOS else values
