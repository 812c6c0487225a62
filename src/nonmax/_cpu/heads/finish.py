"""From the table of candidates to detections: suppress, and go from the model's input back to the photo.

A placement has three rows of x, y, x, y: a point of the photo lay at `point * gain + pad` in the input, and
the photo has this extent. With no rows, nothing moves. Its dtype is that of the results.
"""

import math
from typing import Any

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, routine, unsigned
from nonmax._cpu.compiler.intrinsics import maximum, minimum, scratch
from nonmax._cpu.compiler.types import DoubleTable, Integers
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.short import suppress_sound
from nonmax._cpu.heads.select import ANCHOR, BOX, CLASS, SCORE
from nonmax._cpu.heads.views import ResultTable
from nonmax._cpu.shapes.upright import IOU, Upright

GAIN, PAD, EXTENT = range(3)
Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # boxes, scores, classes and anchors


@kernel
def finish(
    table: DoubleTable, class_labels: Integers, threshold: float, limit: int, placement: ResultTable
) -> Columns:
    """NMS on upright boxes, then `take`. Streaming a tensor empties the caches, so more calls would be slow.

    Classes of the same label compete. With no `class_labels`, each class is its own.
    """
    count, real = len(table), placement.dtype
    boxes, scores = np.empty((count, 4), real), scratch(count, real)
    labels = scratch(count, np.int64)
    for row in range(count):
        label = np.int64(table[row, CLASS])
        labels[row] = class_labels[unsigned(label)] if len(class_labels) else label
        scores[row] = table[row, SCORE]
        for column in range(4):
            boxes[row, column] = table[row, BOX + column]
    kept = suppress_sound(Upright(boxes), scores, labels, Rule(threshold, IOU, True), -np.inf, limit)
    return _take(table, kept, 4, placement)


@kernel
def take(table: DoubleTable, kept: Integers, columns: int, placement: ResultTable) -> Columns:
    """The rows `kept`, in the photo's pixels. A box of five `columns` is oriented."""
    return _take(table, kept, columns, placement)


@routine
def _take(table: np.ndarray, kept: np.ndarray, columns: int, placement: np.ndarray) -> Columns:
    count, real = len(kept), placement.dtype
    boxes, scores = np.empty((count, columns), real), np.empty(count, real)
    classes, anchors = np.empty(count, np.int64), np.empty(count, np.int64)
    for at in range(count):
        row = unsigned(kept[at])
        scores[at], classes[at], anchors[at] = table[row, SCORE], table[row, CLASS], table[row, ANCHOR]
        for column in range(columns):
            boxes[at, column] = table[row, BOX + column]
    if len(placement):
        _restore_boxes(boxes, placement)
    return boxes, scores, classes, anchors


@inline
def _restored(value: Any, axis: int, placement: np.ndarray) -> Any:
    moved = (value - placement[PAD, axis]) / placement[GAIN, axis]
    return minimum(maximum(moved, 0), placement[EXTENT, axis])


@loop
def _restore_boxes(boxes: np.ndarray, placement: np.ndarray) -> None:
    for row in range(len(boxes)):
        if boxes.shape[1] == 4:
            for axis in range(4):
                boxes[row, axis] = _restored(boxes[row, axis], axis, placement)
        else:
            _restore_rotated(boxes[row], placement[GAIN], placement[PAD])


@inline
def _restore_rotated(box: np.ndarray, gain: np.ndarray, pad: np.ndarray) -> None:
    """Unequal gains shear a box, which then keeps its centre, its first side and its area."""
    gain_x, gain_y = np.float64(gain[0]), np.float64(gain[1])
    cos, sin = math.cos(np.float64(box[4])), math.sin(np.float64(box[4]))
    growth = math.hypot(cos / gain_x, sin / gain_y)
    box[0], box[1] = (box[0] - pad[0]) / gain_x, (box[1] - pad[1]) / gain_y
    box[2], box[3] = box[2] * growth, box[3] / (growth * gain_x * gain_y)
    box[4] += math.atan2(sin * cos * (gain_x - gain_y), cos * cos * gain_y + sin * sin * gain_x)


@kernel
def place_keypoints(
    extras: ResultTable,
    columns: int,
    anchors: Integers,
    cells: DoubleTable,
    units: tuple[float, float],
    placement: ResultTable,
) -> np.ndarray:
    """The `extras` as points of so many `columns`, in the photo's pixels.

    A point is measured from its anchor's row of `cells`, a table as in `Cells`; without any, in `units`.
    """
    points = np.empty((len(extras), extras.shape[1] // columns, columns), extras.dtype)
    for row in range(len(points)):
        for axis in range(columns):
            origin, unit = 0.0, units[axis] if axis < 2 else 1.0
            if len(cells) and axis < 2:
                origin, unit = cells[anchors[row], axis], cells[anchors[row], axis + 2]
            for point in range(points.shape[1]):
                points[row, point, axis] = origin + extras[row, point * columns + axis] * unit
                if len(placement) and axis < 2:
                    points[row, point, axis] = _restored(points[row, point, axis], axis, placement)
    return points
