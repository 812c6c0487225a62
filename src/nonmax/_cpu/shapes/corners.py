"""The four ways to write an upright box, and intervals as such boxes."""

import numpy as np

from nonmax._cpu.compiler import kernel, loop, routine, unsigned
from nonmax._cpu.compiler.intrinsics import allocate, as_table
from nonmax._cpu.compiler.types import RealTable
from nonmax._cpu.shapes.upright import box_at

XYXY, YXYX, XYWH, CXCYWH = range(4)


@kernel
def rewrite(boxes: RealTable, source: int, target: int, out: RealTable) -> None:
    write_as(boxes, source, target, out)


@loop
def write_as(boxes: np.ndarray, source: int, target: int, out: np.ndarray) -> None:
    """Each number of `out` comes from the given ones in one step, so sizes and corners pass unrounded."""
    for row in range(len(boxes)):
        a, b, c, d = box_at(boxes, row)
        if source == YXYX:
            a, b, c, d = b, a, d, c
        if source <= YXYX:
            x1, y1, x2, y2, cx, cy, w, h = a, b, c, d, (a + c) / 2, (b + d) / 2, c - a, d - b
        elif source == XYWH:
            x1, y1, x2, y2, cx, cy, w, h = a, b, a + c, b + d, a + c / 2, b + d / 2, c, d
        else:
            x1, y1, x2, y2, cx, cy, w, h = a - c / 2, b - d / 2, a + c / 2, b + d / 2, a, b, c, d
        if target <= YXYX:
            a, b, c, d = (x1, y1, x2, y2) if target == XYXY else (y1, x1, y2, x2)
        else:
            a, b, c, d = (x1, y1, w, h) if target == XYWH else (cx, cy, w, h)
        out[row, 0], out[row, 1], out[row, 2], out[row, 3] = a, b, c, d


@kernel
def from_intervals(intervals: RealTable) -> np.ndarray:
    return interval_boxes(intervals)


@routine
def interval_boxes(intervals: np.ndarray) -> np.ndarray:
    """Boxes of height 1, which overlap as the intervals do."""
    corners, ends = allocate(4 * len(intervals), intervals.dtype), intervals.ravel()
    for at in range(len(ends)):
        corners[unsigned(2 * at)], corners[unsigned(2 * at + 1)] = ends[at], np.int32(at) & np.int32(1)
    return as_table(corners, 4)
