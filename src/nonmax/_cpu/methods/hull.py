"""The smallest rotated box around any number of points."""

import math

import numpy as np

from nonmax._cpu.compiler import kernel, loop, signed
from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.compiler.types import DoubleTable, IntegerTable
from nonmax._cpu.shapes.quads import direction
from nonmax._cpu.shapes.upright import Point

QUARTER = math.pi / 2


@kernel
def fit_rotated(points: DoubleTable, spans: IntegerTable, boxes: DoubleTable, gain: float) -> None:
    """Make each box, in "cxcywh_rad", the smallest around a span of the points, turning it by 45° at most.

    That lies along an edge of their convex hull, which is walked by gift wrapping. An angle must save more
    than the share `gain` of the area, which rounding alone could.
    """
    for row in range(len(boxes)):
        some, given = points[spans[row, 0] : spans[row, 1]], boxes[row, 4]
        _fit(some, given, boxes[row], np.inf)
        start = at = signed(some[:, 0].argmin())
        edge = 0.0, -1.0
        for _ in range(len(some)):
            after = _next_on_hull(some, at, edge)
            edge = some[after, 0] - some[at, 0], some[after, 1] - some[at, 1]
            turn = math.atan2(edge[1], edge[0]) - given
            turn -= np.rint(turn / QUARTER) * QUARTER
            _fit(some, given + turn, boxes[row], boxes[row, 2] * boxes[row, 3] * (1 - gain))
            at = after
            if some[at, 0] == some[start, 0] and some[at, 1] == some[start, 1]:
                break


@loop
def _next_on_hull(points: np.ndarray, at: int, edge: Point) -> int:
    """The point to which the last `edge` turns least. A test of sides could turn back along a line."""
    (x, y), best, straightest = edge, at, -np.inf
    for other in range(len(points)):
        u, v = points[other, 0] - points[at, 0], points[other, 1] - points[at, 1]
        along, across = x * u + y * v, x * v - y * u
        straightness = along / (abs(along) + abs(across))  # NaN for the same point
        if straightness > straightest:
            best, straightest = other, straightness
    return best


@loop
def _fit(points: np.ndarray, angle: float, box: np.ndarray, area: float) -> None:
    """Write the box at this angle around the points, if it is under this area."""
    (cos, sin), low_u, low_v, high_u, high_v = direction(angle, QUARTER), 0.0, 0.0, 0.0, 0.0
    for at in range(len(points)):
        x, y = points[at, 0] - points[0, 0], points[at, 1] - points[0, 1]
        u, v = x * cos + y * sin, y * cos - x * sin
        low_u, high_u = minimum(low_u, u), maximum(high_u, u)
        low_v, high_v = minimum(low_v, v), maximum(high_v, v)
    if (high_u - low_u) * (high_v - low_v) < area:
        u, v = (low_u + high_u) / 2, (low_v + high_v) / 2
        box[0], box[1] = points[0, 0] + (u * cos - v * sin), points[0, 1] + (u * sin + v * cos)
        box[2], box[3], box[4] = high_u - low_u, high_v - low_v, angle
