"""Convex quadrilaterals, rotated boxes among them, and their true overlap."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import Value, load_across, load_down, maximum, minimum, total, where
from nonmax._cpu.compiler.types import DoubleTable, RealTable
from nonmax._cpu.shapes.upright import Point, box_area, box_at, intersection, ratio

# A record holds the corners around an anchor, the first x again after the last, and each edge's slope.
XS, YS, SLOPES, ANCHOR, AREA, SIZE, RECORD = 0, 5, 9, 13, 15, 16, 17
FLAT = 1e-6  # a corner this slightly concave, beside the square of the size, is a rounded straight one
EQUAL = 1e-3  # enclosing rectangles this close in area differ only by the rounding of float32 corners
NOISE = 2.0**-48  # of the square of a pair's size: a shared area under this is rounding, as when boxes touch
EPSILON = 2.0**-52
Four = tuple[float, float, float, float]


class Quads(NamedTuple):
    """Corners are kept relative to a point of their own, so that world coordinates cost no precision."""

    bounds: DoubleTable
    records: DoubleTable

    def coverage(self, row: int) -> float:
        return self.records[row, AREA] / box_area(box_at(self.bounds, row))

    def overlap(self, better: int, worse: int, metric: int) -> float:
        if not intersection(box_at(self.bounds, better), box_at(self.bounds, worse)) > 0:
            return 0.0
        a, b = self.records[better], self.records[worse]
        shared, smaller = _shared_area(a, b), minimum(a[AREA], b[AREA])
        noise = minimum(NOISE * (a[SIZE] + b[SIZE]) ** 2, smaller / 2)
        shared = where(shared > smaller - noise, smaller, where(shared > noise, shared, 0.0))
        return ratio(shared, a[AREA], b[AREA], metric)


@inline
def _shared_area(a: np.ndarray, b: np.ndarray) -> float:
    """From all 16 pairs of edges at once, with no case to tell apart.

    At any x, two intervals share half of: the distances between unlike ends less those between like ones.
    So take the area between each edge of `a` and each of `b`, signed by whether they run the same way.
    """
    dx, dy = b[ANCHOR] - a[ANCHOR], b[ANCHOR + 1] - a[ANCHOR + 1]
    from_a, to_a = load_down(a, XS), load_down(a, XS + 1)
    from_b, to_b = load_across(b, XS) + dx, load_across(b, XS + 1) + dx
    left = maximum(minimum(from_a, to_a), minimum(from_b, to_b))
    width = minimum(maximum(from_a, to_a), maximum(from_b, to_b)) - left
    slope_a, slope_b = load_down(a, SLOPES), load_across(b, SLOPES)
    y_a, y_b = (
        load_down(a, YS) + (left - from_a) * slope_a,
        load_across(b, YS) + dy + (left - from_b) * slope_b,
    )
    gap = y_a - y_b
    between = where(width > 0, width * _twice_mean_distance(gap, gap + (slope_a - slope_b) * width), 0)
    return total(where((from_a < to_a) ^ (from_b < to_b), between, 0 - between)) / 4


@inline
def _twice_mean_distance(start: Value, end: Value) -> Value:
    """Of a gap that changes evenly from `start` to `end`, and so closes on the way if their signs differ."""
    both, product = maximum(start, 0 - start) + maximum(end, 0 - end), start * end
    return where(product < 0, both + 2 * product / both, both)


@kernel
def from_rotated(boxes: RealTable, quarter_turn: float, bounds: DoubleTable, records: DoubleTable) -> None:
    """`quarter_turn` is the angle that turns a box by 90 degrees, clockwise on screen."""
    for row in range(len(boxes)):
        cx, cy, width, height = box_at(boxes, row)
        cos, sin = _direction(np.float64(boxes[row, 4]), quarter_turn)
        ux, uy, vx, vy = cos * width / 2, sin * width / 2, -sin * height / 2, cos * height / 2
        xs, ys = (-ux - vx, ux - vx, ux + vx, vx - ux), (-uy - vy, uy - vy, uy + vy, vy - uy)
        anchor = (cx, cy) if (width >= 0) & (height >= 0) else (np.nan, np.nan)
        _record(xs, ys, anchor, width * height, records[row], bounds[row])


@inline
def _direction(angle: float, quarter_turn: float) -> Point:
    """Cosine and sine, exact at whole quarter turns."""
    quarters = np.rint(angle / quarter_turn)
    rest = (angle - quarters * quarter_turn) * (math.pi / 2 / quarter_turn)
    sin = math.sin(rest)
    cos = math.sqrt(1 - sin * sin)  # as precise, within an eighth of a turn
    quadrant = quarters - 4 * np.floor(quarters / 4)
    flip, odd = where(quadrant >= 2, -1.0, 1.0), (quadrant == 1) | (quadrant == 3)
    return flip * where(odd, -sin, cos), flip * where(odd, cos, sin)


@kernel
def from_corners(quads: RealTable, bounds: DoubleTable, records: DoubleTable) -> None:
    for row in range(len(quads)):
        xs, ys = _around_first(quads[row, 0:]), _around_first(quads[row, 1:])
        area = (_turn(xs, ys, 1) + _turn(xs, ys, 3)) / 2
        if area < 0:
            xs, ys = (xs[0], xs[3], xs[2], xs[1]), (ys[0], ys[3], ys[2], ys[1])
        size, convex = maximum(_high(xs) - _low(xs), _high(ys) - _low(ys)), True
        for corner in range(4):
            convex &= _turn(xs, ys, corner) >= -FLAT * size * size
        anchor = (np.float64(quads[row, 0]), np.float64(quads[row, 1])) if convex else (np.nan, np.nan)
        _record(xs, ys, anchor, abs(area), records[row], bounds[row])


@inline
def _around_first(numbers: np.ndarray) -> Four:
    first = np.float64(numbers[0])
    return 0.0, numbers[2] - first, numbers[4] - first, numbers[6] - first


@inline
def _low(four: Four) -> float:
    return minimum(minimum(four[0], four[1]), minimum(four[2], four[3]))


@inline
def _high(four: Four) -> float:
    return maximum(maximum(four[0], four[1]), maximum(four[2], four[3]))


@inline
def _turn(xs: Four, ys: Four, corner: int) -> float:
    """Twice the area of the triangle of a corner and its neighbours: positive if it turns clockwise."""
    before, after = (corner - 1) & 3, (corner + 1) & 3
    return (xs[corner] - xs[before]) * (ys[after] - ys[before]) - (ys[corner] - ys[before]) * (
        xs[after] - xs[before]
    )


@inline
def _record(xs: Four, ys: Four, anchor: Point, area: float, record: np.ndarray, bounds: np.ndarray) -> None:
    """The bounds come out not finite for a shape at fault, and empty for one without area."""
    (x, y), size = anchor, maximum(_high(xs) - _low(xs), _high(ys) - _low(ys))
    for corner in range(4):
        run, rise = xs[(corner + 1) & 3] - xs[corner], ys[(corner + 1) & 3] - ys[corner]
        record[XS + corner], record[YS + corner] = xs[corner], ys[corner]
        record[SLOPES + corner] = where(abs(run) > EPSILON * size, rise / run, 0.0)  # upright: no width
    record[XS + 4], record[ANCHOR], record[ANCHOR + 1], record[AREA], record[SIZE] = xs[0], x, y, area, size
    rounding = (abs(x) + abs(y) + size) * EPSILON
    bounds[0], bounds[1] = x + _low(xs) - rounding, y + _low(ys) - rounding
    bounds[2], bounds[3] = x + _high(xs) + rounding if area > 0 else bounds[0], y + _high(ys) + rounding


@kernel
def enclosing_rectangles(quads: RealTable, quarter_turn: float, out: DoubleTable) -> None:
    """The smallest rotated box around each quadrilateral lies along one of its edges: the first, if equal."""
    for row in range(len(quads)):
        xs, ys, smallest = _around_first(quads[row, 0:]), _around_first(quads[row, 1:]), np.inf
        for edge in range(4):
            angle = math.atan2(ys[(edge + 1) & 3] - ys[edge], xs[(edge + 1) & 3] - xs[edge])
            cos, sin = _direction(angle, math.pi / 2)
            us, vs = _along(xs, ys, cos, sin), _along(xs, ys, -sin, cos)
            width, height = _high(us) - _low(us), _high(vs) - _low(vs)
            if edge == 0 or width * height < smallest * (1 - EQUAL):
                smallest, u, v = width * height, _low(us) + width / 2, _low(vs) + height / 2
                out[row, 0], out[row, 1] = (
                    quads[row, 0] + (u * cos - v * sin),
                    quads[row, 1] + (u * sin + v * cos),
                )
                out[row, 2], out[row, 3], out[row, 4] = width, height, angle / (math.pi / 2) * quarter_turn


@inline
def _along(xs: Four, ys: Four, cos: float, sin: float) -> Four:
    return 0.0, xs[1] * cos + ys[1] * sin, xs[2] * cos + ys[2] * sin, xs[3] * cos + ys[3] * sin
