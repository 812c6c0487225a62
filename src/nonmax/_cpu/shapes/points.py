"""Points, which overlap fully within a radius of each other and not at all beyond it."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import Value, maximum
from nonmax._cpu.compiler.types import DoubleTable
from nonmax._cpu.shapes.cuboids import other_axes, shallowest_axis


class Points(NamedTuple):
    bounds: DoubleTable  # a little over half the radius around each
    points: DoubleTable  # (N, 2) or (N, 3)
    radius: float
    most_squared: float  # of a distance within the radius; infinite for Chebyshev's

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b = self.points[better], self.points[worse]
        return np.float64(is_within(self, a[0] - b[0], a[1] - b[1], a[2] - b[2] if len(a) > 2 else 0.0))


@inline
def is_within(shapes: Points, dx: Value, dy: Value, dz: float) -> Value:
    furthest = maximum(maximum(abs(dx), abs(dy)), abs(dz))
    return (furthest <= shapes.radius) & (dx * dx + dy * dy + dz * dz <= shapes.most_squared)


@kernel
def bound_points(shapes: Points) -> None:
    """By NaN for a point that is not finite."""
    points, bounds = shapes.points, shapes.bounds.ravel()
    if points.shape[1] == 2:
        flat = points.ravel()  # with strides that the compiler knows, the loop is vectorised
        for row in range(len(points)):
            _bound(flat[2 * row], flat[2 * row + 1], shapes.radius, bounds, row)
    else:
        depth = shallowest_axis(points, shapes.radius)
        u, v = other_axes(depth)
        for row in range(len(points)):
            _bound(points[row, u] + 0 * points[row, depth], points[row, v], shapes.radius, bounds, row)


@inline
def _bound(x: float, y: float, radius: float, bounds: np.ndarray, row: int) -> None:
    reach = radius / 2 + (radius + abs(x) + abs(y)) * 2.0**-50 + 2.0**-100
    bounds[4 * row], bounds[4 * row + 1] = x - reach, y - reach
    bounds[4 * row + 2], bounds[4 * row + 3] = x + reach, y + reach
