"""Overlaps as numbers: of every pair, or of pairs side by side."""

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import LANES, load, maximum, minimum, store
from nonmax._cpu.compiler.types import DoubleTable, Integers, Reals, RealTable
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes import Geometry, effort, overlap
from nonmax._cpu.shapes.upright import IOS, IOU, Box, box_area, box_at, hull_penalty, intersection, ratio

TILE = 512  # columns at a time, so that their boxes stay in the first-level cache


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
def box_ratios(boxes: RealTable, columns: DoubleTable, metric: int, out: RealTable) -> None:
    """Any metric but CIoU, with at least 16 others given as float64 columns: x1, y1, x2, y2, area."""
    count = out.shape[1]
    for start in range(0, count, TILE):
        stop = minimum(start + TILE, count)
        for row in range(len(boxes)):
            if metric == IOU:
                _ratios_with(box_at(boxes, row), columns, start, stop, IOU, out[row])
            else:
                _ratios_with(box_at(boxes, row), columns, start, stop, metric, out[row])


@inline
def _ratios_with(box: Box, columns: np.ndarray, start: int, stop: int, metric: int, out: np.ndarray) -> None:
    count, area = len(out), box_area(box)
    for first in range(start, stop, LANES):
        at = minimum(first, count - LANES)  # the last step overlaps the one before
        others = Box(
            load(columns, at),
            load(columns, count + at),
            load(columns, 2 * count + at),
            load(columns, 3 * count + at),
        )
        shared = intersection(others, box)
        values = ratio(shared, area, load(columns, 4 * count + at), metric)
        if metric > IOS:
            values = values - hull_penalty(box, others, maximum(shared, 0.0), metric)
        store(out, at, values)
