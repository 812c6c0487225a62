"""The first look at the input: is it sound, and which rows pass the score threshold?"""

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, allocate, bits, cast, load, maximum, minimum, repeat
from nonmax._cpu.compiler.types import Doubles, Integers, Reals, RealTable, Rows
from nonmax._cpu.engine.blocks import STEP
from nonmax._cpu.shapes.cuboids import SCATTER
from nonmax._cpu.shapes.upright import box_at

MAX_BOXES = 1 << 30  # the kernels count rows in 32 bits
MANY_SHAPES = 1024
SIDES = 0x3333  # of 16 coordinates, those whose opposite corner lies two further on


@kernel
def passing_rows(bounds: RealTable, scores: Reals, score_threshold: float) -> tuple[np.ndarray, int]:
    """The rows that pass the score threshold, and the first row at fault."""
    rows = allocate(len(scores), np.uint32)
    count = write_passing(scores, score_threshold, rows)
    return rows[:count], first_bad_row(bounds, scores, score_threshold)


@kernel
def first_bad_box(boxes: RealTable) -> int:
    """The first inverted or non-finite box, or -1."""
    for row in range(_plain_boxes(boxes), len(boxes)):
        if _is_bad(boxes, row):
            return row
    return -1


@kernel
def to_weights(scores: Reals, rows: Rows) -> tuple[np.ndarray, int]:
    """The scores as float64, and the first of `rows` where that is negative or infinite, or -1."""
    weights, usable = allocate(len(scores), np.float64), True
    for row in range(len(scores)):
        weights[row] = scores[row]
        usable &= (scores[row] >= 0) & (scores[row] < np.inf)
    for at in range(0 if usable else len(rows)):
        if not 0 <= weights[rows[at]] < np.inf:
            return weights, signed(rows[at])
    return weights, -1


@kernel
def needs_regions(bounds: RealTable) -> bool:
    return would_blur(bounds)


@inline
def would_blur(bounds: np.ndarray) -> bool:
    """Whether, by a sample, many shapes are so far from the others that float32 would blur them together."""
    count, blurred = len(bounds), 0
    for step in range(signed(np.sqrt(count)) if bounds.itemsize == 8 and count >= MANY_SHAPES else 0):
        box, other = box_at(bounds, step * SCATTER % count), box_at(bounds, (step + 1) * SCATTER % count)
        across, down = abs(box.x1 - other.x1) * STEP, abs(box.y1 - other.y1) * STEP
        blurred += (0 < box.x2 - box.x1 < across) | (0 < box.y2 - box.y1 < down)
    return blurred > 2


@kernel
def to_integers(labels: Doubles, codes: Integers) -> bool:
    return write_whole(labels, codes)


@loop
def write_whole(labels: np.ndarray, codes: np.ndarray) -> bool:
    """Write the labels as `codes`, and say whether they all are whole and fit."""
    are_floats = cast(0.5, labels.dtype) > 0
    for row in range(len(labels)):
        if are_floats and not (abs(labels[row]) < 2.0**63 and labels[row] == np.floor(labels[row])):
            return False
        codes[row] = labels[row]
    return True


@loop
def first_bad_row(boxes: np.ndarray, scores: np.ndarray, score_threshold: float) -> int:
    """The first row with a NaN score, or with a passing score and a bad box; else -1."""
    nans = False
    for row in range(len(scores)):
        nans |= scores[row] != scores[row]
    for row in range(0 if nans else _plain_boxes(boxes), len(boxes)):
        if scores[row] != scores[row] or (scores[row] >= score_threshold and _is_bad(boxes, row)):
            return row
    return -1


@inline
def _is_bad(boxes: np.ndarray, row: int) -> bool:
    x1, y1, x2, y2 = box_at(boxes, row)
    return not (-np.inf < x1 <= x2 < np.inf and -np.inf < y1 <= y2 < np.inf)


@inline
def _plain_boxes(boxes: np.ndarray) -> int:
    """How many boxes a glance shows to be sound: none, or all but the last few."""
    count = maximum(len(boxes) - 1, 0) & -4
    shortest = summed = repeat(cast(0, boxes.dtype))
    for at in range(0, 4 * count, LANES):
        sides = load(boxes, at + 2) - load(boxes, at)
        shortest, summed = minimum(sides, shortest), summed + sides  # a NaN or infinity stays in the sum
    return count if bits((shortest >= 0) & (summed < 1e38)) & SIDES == SIDES else 0


@loop
def write_passing(scores: np.ndarray, score_threshold: float, rows: np.ndarray) -> int:
    """Write the rows whose scores are not below `score_threshold`, and return how many they are."""
    if score_threshold == -np.inf:
        for row in range(len(scores)):
            rows[row] = row
        return len(scores)
    count = 0
    for row in range(len(scores)):
        rows[unsigned(count)] = row
        count += scores[row] >= score_threshold
    return count
