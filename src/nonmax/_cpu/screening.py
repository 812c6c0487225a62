"""The first look at the input: is it sound, and which rows pass the score threshold?"""

import numpy as np

from nonmax._cpu.jit import kernel, loop
from nonmax._cpu.memory import allocate
from nonmax._cpu.overlap import box_at
from nonmax._cpu.simd import bits, load, minimum

MAX_BOXES = 1 << 30  # the kernels count rows in 32 bits
SIDES = 0x3333  # of 16 coordinates, those whose opposite corner lies two further on


@kernel
def screen(bounds: np.ndarray, scores: np.ndarray, floor: float) -> tuple[np.ndarray, int]:
    """The rows that pass the score threshold, and the first row at fault."""
    rows = allocate(len(scores), np.uint32)
    return rows[: select(scores, floor, rows)], first_fault(bounds, scores, floor)


@kernel
def first_bad_box(boxes: np.ndarray) -> int:
    return _next_bad_box(boxes, 0)


@loop
def first_fault(boxes: np.ndarray, scores: np.ndarray, floor: float) -> int:
    """The first row with a NaN score, or with a passing score and a bad box; else -1."""
    fault, nans = _next_bad_box(boxes, 0), False
    while fault >= 0 and scores[fault] < floor:
        fault = _next_bad_box(boxes, fault + 1)
    for row in range(len(scores)):
        nans |= scores[row] != scores[row]
    if nans:
        for row in range(len(scores) if fault < 0 else fault):
            if scores[row] != scores[row]:
                return row
    return fault


@loop
def _next_bad_box(boxes: np.ndarray, start: int) -> int:
    """The first inverted or non-finite box from `start` on, or -1. Four plain ones are passed at a glance."""
    for first in range(start, len(boxes), 4):
        if first + 4 < len(boxes):
            sides = load(boxes, 4 * first + 2) - load(boxes, 4 * first)
            if bits((sides >= 0) & (sides < 1e38)) & SIDES == SIDES:
                continue
        for row in range(first, minimum(first + 4, len(boxes))):
            x1, y1, x2, y2 = box_at(boxes, row)
            if not (-np.inf < x1 <= x2 < np.inf and -np.inf < y1 <= y2 < np.inf):
                return row
    return -1


@loop
def select(scores: np.ndarray, floor: float, rows: np.ndarray) -> int:
    """Write the rows whose scores are not below `floor`, and return how many they are."""
    if floor == -np.inf:
        for row in range(len(scores)):
            rows[row] = row
        return len(scores)
    count = 0
    for row in range(len(scores)):
        rows[np.uint64(count)] = row
        count += scores[row] >= floor
    return count
