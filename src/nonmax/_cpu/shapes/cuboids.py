"""Upright boxes in 3-D. Two overlap no more than their projections do, so those serve as bounds."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, unsigned
from nonmax._cpu.compiler.intrinsics import maximum, minimum, where
from nonmax._cpu.compiler.types import DoubleTable
from nonmax._cpu.shapes.upright import ratio

SAMPLE = 256  # pairs
SCATTER = 2654435761  # a prime: its multiples pair the rows as if at random


class Cuboids(NamedTuple):
    bounds: DoubleTable
    boxes: DoubleTable  # x1, y1, z1, x2, y2, z2
    depth: int  # the axis that the bounds leave out

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b = self.boxes[better], self.boxes[worse]
        shared = volume_a = volume_b = 1.0
        for low in range(3):
            shared *= maximum(minimum(a[low + 3], b[low + 3]) - maximum(a[low], b[low]), 0.0)
            volume_a, volume_b = volume_a * (a[low + 3] - a[low]), volume_b * (b[low + 3] - b[low])
        return ratio(shared, volume_a, volume_b, metric)

    def follow(self, row: int, boxes: np.ndarray, quarter_turn: float) -> None:
        _project(boxes[row], self.depth, self.bounds[row])


def cuboids(boxes: np.ndarray) -> Cuboids:
    bounds = np.empty((len(boxes), 4))
    return Cuboids(bounds, boxes, _project_all(boxes, bounds))


@kernel
def _project_all(boxes: DoubleTable, bounds: DoubleTable) -> int:
    depth = shallowest_axis(boxes, 0.0)
    for row in range(len(boxes)):
        _project(boxes[row], depth, bounds[row])
    return depth


@inline
def _project(box: np.ndarray, depth: int, bounds: np.ndarray) -> None:
    """The bounds are empty for a box without depth, and not finite if that is at fault."""
    (u, v), size = other_axes(depth), box[unsigned(depth + 3)] - box[unsigned(depth)]
    x1, x2 = box[u], box[u + 3]
    bounds[0], bounds[1] = where((size >= 0) & (size < np.inf) & (x2 - x1 < np.inf), x1, np.nan), box[v]
    bounds[2], bounds[3] = where(size == 0, minimum(x1, x2), x2), box[v + 3]


@inline
def other_axes(axis: int) -> tuple[int, int]:
    return int(axis == 0), 2 - int(axis == 2)


@loop
def shallowest_axis(shapes: np.ndarray, reach: float) -> int:
    """The axis that least keeps 3-D boxes apart, or points that have this reach. No outlier can decide it."""
    count, high, shallowest, most = len(shapes), shapes.shape[1] - 3, 0, 0.0
    for axis in range(3):
        nearness = 0.0
        for row in range(0, count, count // SAMPLE + 1):
            low, other = shapes[row, axis], shapes[(row + 1) * SCATTER % count, axis]
            size = shapes[row, high + axis] - low + reach
            nearness += minimum(size / (size + abs(other - low)), 1.0)
        if nearness >= most:
            shallowest, most = axis, nearness
    return shallowest
