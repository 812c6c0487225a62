"""Upright boxes, and their overlap in float64. This is the rule; every faster test defers to it."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop
from nonmax._cpu.compiler.intrinsics import (
    Value,
    Vector,
    at_least,
    cast,
    higher,
    load_rows,
    lower,
    maximum,
    minimum,
)
from nonmax._cpu.compiler.types import RealTable

IOU, IOS, GIOU, DIOU, CIOU = range(5)
OTHER = 5  # not a ratio of areas: any two shapes whose bounds meet may exceed the threshold
Point = tuple[float, float]


class Box(NamedTuple):
    x1: Value
    y1: Value
    x2: Value
    y2: Value


class Upright(NamedTuple):
    bounds: RealTable

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        return box_overlap(box_at(self.bounds, better), box_at(self.bounds, worse), metric)

    def ratios(self, better: int, worse: np.ndarray, lanes: int, metric: int) -> Vector:
        box, others = box_at(self.bounds, better), widened(Box(*load_rows(self.bounds, worse, 0)))
        return ratio(intersection(others, box), box_area(box), box_area(others), metric)

    def follow(self, row: int, boxes: np.ndarray, quarter_turn: float) -> None:
        """The bounds are the boxes."""


@inline
def box_at(boxes: np.ndarray, row: int) -> Box:
    return widened(Box(boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]))


@inline
def widened(box: Box) -> Box:
    return Box(
        cast(box.x1, np.float64), cast(box.y1, np.float64), cast(box.x2, np.float64), cast(box.y2, np.float64)
    )


@inline
def box_area(box: Box) -> Value:
    return (box.x2 - box.x1) * (box.y2 - box.y1)


@inline
def intersection(a: Box, b: Box) -> Value:
    """The shared area. Where there is none the result is not positive: zero, negative or NaN."""
    width, height = shared_sides(a, b)
    return width * height


@inline
def shared_sides(a: Box, b: Box) -> tuple[Value, Value]:
    """Only the height may be negative."""
    return at_least(lower(a.x2, b.x2) - higher(a.x1, b.x1), 0), lower(a.y2, b.y2) - higher(a.y1, b.y1)


@inline
def ratio(shared: Value, area_a: Value, area_b: Value, metric: int) -> Value:
    """IoS if `metric` says so, else IoU, for shapes of any kind."""
    whole = minimum(area_a, area_b) if metric == IOS else area_a + area_b - shared
    return maximum(shared / whole, 0.0)  # also where nothing is shared and this is negative or NaN


@inline
def box_overlap(a: Box, b: Box, metric: int) -> float:
    shared = intersection(a, b)
    iou = ratio(shared, box_area(a), box_area(b), metric)
    return iou if metric <= IOS else _penalised(a, b, maximum(shared, 0.0), iou, metric)


@loop
def _penalised(a: Box, b: Box, shared: float, iou: float, metric: int) -> float:
    """GIoU, DIoU or CIoU: never above the IoU."""
    penalised = iou - hull_penalty(a, b, shared, metric)
    if metric != CIOU:
        return penalised
    turn = math.atan2(a.x2 - a.x1, a.y2 - a.y1) - math.atan2(b.x2 - b.x1, b.y2 - b.y1)
    aspect = 4 / (math.pi * math.pi) * (turn * turn)
    return penalised - maximum(aspect * aspect / (1 - iou + aspect), 0.0)


@inline
def hull_penalty(a: Box, b: Box, shared: Value, metric: int) -> Value:
    """What GIoU, or else DIoU, takes off the IoU. `maximum(..., 0)` also turns 0 / 0 into no penalty."""
    hull_width = maximum(a.x2, b.x2) - minimum(a.x1, b.x1)
    hull_height = maximum(a.y2, b.y2) - minimum(a.y1, b.y1)
    if metric == GIOU:
        hull = hull_width * hull_height
        return maximum((hull - (box_area(a) + box_area(b) - shared)) / hull, 0.0)
    dx, dy = ((a.x1 + a.x2) - (b.x1 + b.x2)) / 2, ((a.y1 + a.y2) - (b.y1 + b.y2)) / 2
    return maximum((dx * dx + dy * dy) / (hull_width * hull_width + hull_height * hull_height), 0.0)
