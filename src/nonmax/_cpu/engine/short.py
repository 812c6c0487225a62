"""The short path: all of NMS by IoU on one group of boxes in one call. None if they need the full route."""

from typing import Annotated

import numpy as np

from nonmax._cpu.compiler import kernel, routine
from nonmax._cpu.compiler.intrinsics import allocate, as_table, cast, minimum, scratch
from nonmax._cpu.compiler.types import ArrayOf
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.checks import first_bad_row, would_blur, write_passing, write_whole
from nonmax._cpu.engine.greedy import suppress_top_first
from nonmax._cpu.engine.rank import rank
from nonmax._cpu.shapes import TURNED_FROM, Shapes
from nonmax._cpu.shapes.corners import XYXY, interval_boxes, write_as
from nonmax._cpu.shapes.quads import rotated_quads
from nonmax._cpu.shapes.upright import IOU, Upright

# These may be the columns of one (N, 6) array, which Python would take longer to copy than NMS takes.
Table = Annotated[np.ndarray, ArrayOf(2, "f4 f8", strided=True)]
Scores = Annotated[np.ndarray, ArrayOf(1, "f4 f8", strided=True)]
CLASS_DTYPES = "i4 i8 f4 f8"
Classes = Annotated[np.ndarray, ArrayOf(1, CLASS_DTYPES, strided=True)]


@kernel
def suppress_boxes(
    boxes: Table, scores: Scores, labels: Classes, threshold: float, lowest: float, limit: int
) -> np.ndarray | None:
    if boxes.shape != (len(scores), 4):
        return None
    shapes = Upright(np.ascontiguousarray(boxes))
    return _suppress_if_sound(shapes, scores, labels, Rule(threshold, IOU, True), lowest, limit)


@kernel
def suppress_rewritten(
    source: int, boxes: Table, scores: Scores, labels: Classes, threshold: float, lowest: float, limit: int
) -> np.ndarray | None:
    if boxes.shape != (len(scores), 4):
        return None
    corners = as_table(scratch(boxes.size, np.float64), 4)
    write_as(boxes, source, XYXY, corners)
    return _suppress_if_sound(Upright(corners), scores, labels, Rule(threshold, IOU, True), lowest, limit)


@kernel
def suppress_intervals(
    intervals: Table, scores: Scores, labels: Classes, threshold: float, lowest: float, limit: int
) -> np.ndarray | None:
    if intervals.shape != (len(scores), 2):
        return None
    shapes = Upright(interval_boxes(np.ascontiguousarray(intervals)))
    return _suppress_if_sound(shapes, scores, labels, Rule(threshold, IOU, True), lowest, limit)


@kernel
def suppress_rotated(
    columns: int,
    quarter_turn: float,
    boxes: Table,
    scores: Scores,
    labels: Classes,
    threshold: float,
    lowest: float,
    limit: int,
) -> np.ndarray | None:
    if boxes.shape != (len(scores), columns) or len(boxes) >= TURNED_FROM:
        return None
    shapes = rotated_quads(np.ascontiguousarray(boxes), quarter_turn)
    return _suppress_if_sound(shapes, scores, labels, Rule(threshold, IOU, False), lowest, limit)


@routine
def _suppress_if_sound(
    shapes: Shapes, scores: np.ndarray, labels: np.ndarray, rule: Rule, score_threshold: float, limit: int
) -> np.ndarray | None:
    bounds, lowest = shapes.bounds, cast(score_threshold, scores.dtype)
    fits = len(labels) == len(scores) or len(labels) == 0
    if not (fits and 0 <= rule.threshold <= 1 and lowest == lowest):
        return None
    values, codes = np.ascontiguousarray(scores), scratch(len(labels), np.int64)
    if first_bad_row(bounds, values, lowest) >= 0 or would_blur(bounds) or not write_whole(labels, codes):
        return None
    return suppress_sound(shapes, values, codes, rule, lowest, limit)


@routine
def suppress_sound(
    shapes: Shapes, scores: np.ndarray, labels: np.ndarray, rule: Rule, lowest: float, limit: int
) -> np.ndarray:
    """After the checks, where a head's kernel joins the path."""
    rows = scratch(len(scores), np.uint32)
    rows = rows[: write_passing(scores, lowest, rows)]
    rank(scores, rows)
    if rule.threshold >= 1:  # no overlap is greater
        indices = allocate(minimum(len(rows), limit), np.int64)
        for at in range(len(indices)):
            indices[at] = rows[at]
        return indices
    return suppress_top_first(shapes, labels, rows, rule, limit, limit, scratch(0, np.int64))
