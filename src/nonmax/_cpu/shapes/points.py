"""Points, which overlap fully within a radius of each other and not at all beyond it."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import kernel
from nonmax._cpu.compiler.intrinsics import maximum
from nonmax._cpu.compiler.types import DoubleTable


class Points(NamedTuple):
    bounds: DoubleTable  # a little over half the radius around each
    points: DoubleTable  # (N, 2) or (N, 3)
    radius: float
    euclidean: bool  # else Chebyshev

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        squared = furthest = 0.0
        for axis in range(self.points.shape[1]):
            apart = self.points[better, axis] - self.points[worse, axis]
            squared, furthest = squared + apart * apart, maximum(furthest, abs(apart))
        distance = maximum(math.sqrt(squared), furthest) if self.euclidean else furthest
        return np.float64(distance <= self.radius)


@kernel
def bound_points(shapes: Points, u: int, v: int) -> None:
    """Along the axes `u` and `v`; by NaN for a point that is not finite."""
    bounds, points, radius, _ = shapes
    for row in range(len(points)):
        x, y, fault = points[row, u], points[row, v], 0.0
        for axis in range(points.shape[1]):
            fault += points[row, axis] * 0
        reach = radius / 2 + (radius + abs(x) + abs(y)) * 2.0**-50 + 2.0**-100 + fault
        bounds[row, 0], bounds[row, 1], bounds[row, 2], bounds[row, 3] = (
            x - reach,
            y - reach,
            x + reach,
            y + reach,
        )
