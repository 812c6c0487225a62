"""Overlaps as numbers: of every pair, or of pairs side by side."""

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, Vector, allocate, load, maximum, minimum, on_stack, store
from nonmax._cpu.compiler.types import Integers, Reals, RealTable
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes import Geometry, effort, overlap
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


@kernel
def box_ratios(shapes: Upright, first: int, others: int, metric: int, out: RealTable) -> None:
    """`each_with_each` by any metric but CIoU, sixteen pairs at once."""
    columns = allocate(5 * TILE, np.float64)
    for start in range(0, out.shape[1], TILE):
        stop = minimum(start + TILE, out.shape[1])
        _write_columns(shapes.bounds[others + start : others + stop], columns)
        for row in range(len(out)):
            if metric == IOU:
                _write_ratios(box_at(shapes.bounds, first + row), columns, IOU, out[row][start:stop])
            else:
                _write_ratios(box_at(shapes.bounds, first + row), columns, metric, out[row][start:stop])


@loop
def _write_columns(boxes: np.ndarray, columns: np.ndarray) -> None:
    """Their x1, y1, x2, y2 and area, TILE apart. The last is repeated to fill a vector."""
    for at in range(maximum(len(boxes), LANES)):
        box = box_at(boxes, unsigned(minimum(at, len(boxes) - 1)))
        for column, value in enumerate((box.x1, box.y1, box.x2, box.y2, box_area(box))):
            columns[unsigned(column * TILE + at)] = value


@inline
def _write_ratios(box: Box, columns: np.ndarray, metric: int, out: np.ndarray) -> None:
    few = on_stack(np.float64)
    if len(out) < LANES:
        store(few, 0, _ratios(box, columns, 0, metric))
        for at in range(len(out)):
            out[at] = few[at]
    else:
        for first in range(0, len(out), LANES):
            at = minimum(first, len(out) - LANES)  # the last step overlaps the one before
            store(out, at, _ratios(box, columns, at, metric))


@inline
def _ratios(box: Box, columns: np.ndarray, at: int, metric: int) -> Vector:
    x1, y1 = load(columns, at), load(columns, TILE + at)
    others = Box(x1, y1, load(columns, 2 * TILE + at), load(columns, 3 * TILE + at))
    shared = intersection(others, box)
    values = ratio(shared, box_area(box), load(columns, 4 * TILE + at), metric)
    return values - hull_penalty(box, others, maximum(shared, 0.0), metric) if metric > IOS else values
