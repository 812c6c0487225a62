"""Convex quadrilaterals, rotated boxes among them, and their true overlap."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.jit import inline, kernel, loop
from nonmax._cpu.memory import on_stack
from nonmax._cpu.overlap import Point, ratio
from nonmax._cpu.simd import maximum, minimum

ANCHOR, AREA, COLUMNS = 8, 10, 11  # a record: four corners around an anchor, the anchor, the area
FLAT = 1e-6  # a corner this slightly concave, beside the square of the size, is a rounded straight one
EQUAL = 1e-3  # enclosing rectangles this close in area differ only by the rounding of float32 corners
NOISE = (
    2.0**-48
)  # of the square of a pair's extent: a shared area under this is rounding, as when boxes touch


class Polygons(NamedTuple):
    """Corners are kept relative to a point of their own, so that world coordinates cost no precision."""

    bounds: np.ndarray
    records: np.ndarray

    def area(self, row: int) -> float:
        return self.records[row, AREA]

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b = self.records[better], self.records[worse]
        shared = _shared_area(a, b) if _bounds_meet(self.bounds[better], self.bounds[worse]) else 0.0
        return ratio(shared, a[AREA], b[AREA], metric)


@inline
def _bounds_meet(a: np.ndarray, b: np.ndarray) -> bool:
    return (maximum(a[0], b[0]) < minimum(a[2], b[2])) & (maximum(a[1], b[1]) < minimum(a[3], b[3]))


@kernel
def from_rotated(boxes: np.ndarray, quarter_turn: float, bounds: np.ndarray, records: np.ndarray) -> None:
    """`quarter_turn` is the angle that turns a box by 90 degrees, clockwise on screen."""
    for row in range(len(boxes)):
        record, width, height = records[row], np.float64(boxes[row, 2]), np.float64(boxes[row, 3])
        cos, sin = _direction(np.float64(boxes[row, 4]), quarter_turn)
        ux, uy, vx, vy = cos * width / 2, sin * width / 2, -sin * height / 2, cos * height / 2
        record[0], record[1], record[2], record[3] = -ux - vx, -uy - vy, ux - vx, uy - vy
        record[4], record[5], record[6], record[7] = ux + vx, uy + vy, vx - ux, vy - uy
        record[ANCHOR], record[ANCHOR + 1], record[AREA] = boxes[row, 0], boxes[row, 1], width * height
        _enclose(record, (width >= 0) & (height >= 0), bounds[row])


@inline
def _direction(angle: float, quarter_turn: float) -> Point:
    """Cosine and sine, exact at whole quarter turns."""
    quarters = np.rint(angle / quarter_turn)
    rest = (angle - quarters * quarter_turn) * (math.pi / 2 / quarter_turn)
    cos, sin, quadrant = math.cos(rest), math.sin(rest), quarters - 4 * np.floor(quarters / 4)
    if quadrant >= 2:
        cos, sin, quadrant = -cos, -sin, quadrant - 2
    return (-sin, cos) if quadrant == 1 else (cos, sin)


@kernel
def from_corners(quads: np.ndarray, bounds: np.ndarray, records: np.ndarray) -> None:
    for row in range(len(quads)):
        record, size = records[row], 0.0
        record[ANCHOR], record[ANCHOR + 1] = quads[row, 0], quads[row, 1]
        for at in range(8):
            record[at] = quads[row, at] - record[ANCHOR + (at & 1)]
            size = maximum(abs(record[at]), size)
        area = (_turn(record, 1) + _turn(record, 3)) / 2
        if area < 0:
            record[2], record[3], record[6], record[7] = record[6], record[7], record[2], record[3]
        convex = True
        for corner in range(4):
            convex &= _turn(record, corner) >= -FLAT * size * size
        record[AREA] = abs(area)
        _enclose(record, convex, bounds[row])


@inline
def _corner(record: np.ndarray, corner: int) -> Point:
    return record[2 * (corner & 3)], record[2 * (corner & 3) + 1]


@inline
def _side(start: Point, end: Point, point: Point) -> float:
    """Twice the area of the triangle: positive if the point is on the inner side of an edge."""
    return (end[0] - start[0]) * (point[1] - start[1]) - (end[1] - start[1]) * (point[0] - start[0])


@inline
def _turn(record: np.ndarray, corner: int) -> float:
    return _side(_corner(record, corner - 1), _corner(record, corner), _corner(record, corner + 1))


@inline
def _enclose(record: np.ndarray, sound: bool, bounds: np.ndarray) -> None:
    """Bounds that are NaN for a shape at fault, and empty for one without area."""
    for axis in range(2):
        low = high = record[axis]
        for at in range(axis + 2, 8, 2):
            low, high = minimum(low, record[at]), maximum(high, record[at])
        anchor = record[ANCHOR + axis] if sound else np.nan
        rounding = (abs(anchor) + (high - low)) * 2.0**-52
        bounds[axis] = anchor + low - rounding
        bounds[axis + 2] = anchor + high + rounding if record[AREA] > 0 else bounds[axis]


@loop
def _shared_area(a: np.ndarray, b: np.ndarray) -> float:
    """The area of `b` inside `a`: `b` is cut by each edge of `a` in turn."""
    # A cut adds one corner at most; with rounding, half as many again. Four cuts stay under 20.
    outline, cut = on_stack(np.float64), on_stack(np.float64)
    extent, count = 0.0, 4
    for at in range(8):
        outline[at] = b[at] + (b[ANCHOR + (at & 1)] - a[ANCHOR + (at & 1)])
        extent = maximum(maximum(abs(outline[at]), abs(a[at])), extent)
    for edge in range(4):
        count = _cut(outline, count, _corner(a, edge), _corner(a, edge + 1), cut)
        if count < 3:
            return 0.0
        outline, cut = cut, outline
    twice, first = 0.0, (outline[0], outline[1])
    for at in range(2, 2 * count - 2, 2):
        twice += _side(first, (outline[at], outline[at + 1]), (outline[at + 2], outline[at + 3]))
    shared, smaller, noise = twice / 2, minimum(a[AREA], b[AREA]), NOISE * extent * extent
    if shared >= smaller - noise and shared > smaller / 2:
        return smaller
    return shared if shared > noise else 0.0


@inline
def _cut(outline: np.ndarray, count: int, start: Point, end: Point, inside: np.ndarray) -> int:
    """Keep the part of an outline on the inner side of a line. It writes ahead rather than branch."""
    last, size = (outline[np.uint64(2 * count - 2)], outline[np.uint64(2 * count - 1)]), 0
    last_side = _side(start, end, last)
    for at in range(count):
        point = outline[2 * at], outline[2 * at + 1]
        side = _side(start, end, point)
        along = last_side / (last_side - side)
        inside[np.uint64(size)] = last[0] + along * (point[0] - last[0])
        inside[np.uint64(size + 1)] = last[1] + along * (point[1] - last[1])
        size += 2 * ((side >= 0) != (last_side >= 0))
        inside[np.uint64(size)], inside[np.uint64(size + 1)] = point
        size += 2 * (side >= 0)
        last, last_side = point, side
    return size >> 1


@kernel
def enclosing_rectangles(quads: np.ndarray, quarter_turn: float, out: np.ndarray) -> None:
    """The smallest rotated box around each quadrilateral lies along one of its edges: the first, if equal."""
    for row in range(len(quads)):
        quad, smallest = quads[row], np.inf
        x0, y0 = np.float64(quad[0]), np.float64(quad[1])
        for edge in range(4):
            (ax, ay), (bx, by) = _corner(quad, edge), _corner(quad, edge + 1)
            angle = math.atan2(np.float64(by) - ay, np.float64(bx) - ax)
            cos, sin = _direction(angle, math.pi / 2)
            left = right = top = bottom = 0.0
            for corner in range(1, 4):
                x, y = quad[2 * corner] - x0, quad[2 * corner + 1] - y0
                u, v = x * cos + y * sin, y * cos - x * sin
                left, right, top, bottom = (
                    minimum(left, u),
                    maximum(right, u),
                    minimum(top, v),
                    maximum(bottom, v),
                )
            if edge == 0 or (right - left) * (bottom - top) < smallest * (1 - EQUAL):
                smallest, u, v = (right - left) * (bottom - top), (left + right) / 2, (top + bottom) / 2
                out[row, 0], out[row, 1] = x0 + (u * cos - v * sin), y0 + (u * sin + v * cos)
                out[row, 2], out[row, 3], out[row, 4] = (
                    right - left,
                    bottom - top,
                    angle / (math.pi / 2) * quarter_turn,
                )
