"""Quadrilaterals that do not cross themselves, rotated and lidar boxes among them."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, routine, unsigned
from nonmax._cpu.compiler.intrinsics import (
    allocate,
    as_table,
    load_across,
    load_down,
    maximum,
    minimum,
    on_stack,
    total,
    where,
)
from nonmax._cpu.compiler.types import DoubleTable, RealTable
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes.edges import NOISE, Edges, signed_areas, without_noise
from nonmax._cpu.shapes.upright import Point, box_area, box_at, intersection, ratio

# A record holds the corners around an anchor, the first x again after the last, and each edge's slope.
XS, YS, SLOPES, ANCHOR, AREA, SIZE, Z, HEIGHT, RECORD = 0, 5, 9, 13, 15, 16, 17, 18, 19
EPSILON = 2.0**-52
SINE_TERMS = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
Four = tuple[float, float, float, float]


class Quads(NamedTuple):
    """Corners are kept relative to a point of their own, so that world coordinates cost no precision."""

    bounds: DoubleTable  # two lidar boxes overlap no more than their footprints do
    records: DoubleTable
    by_volume: bool

    def coverage(self, row: int) -> float:
        return self.records[row, AREA] / box_area(box_at(self.bounds, row))

    def overlap(self, better: int, worse: int, metric: int) -> float:
        if not intersection(box_at(self.bounds, better), box_at(self.bounds, worse)) > 0:
            return 0.0
        a, b = self.records[better], self.records[worse]
        shared = _shared_area(a, b)
        if not self.by_volume:
            return ratio(shared, a[AREA], b[AREA], metric)
        height = minimum((a[HEIGHT] + b[HEIGHT]) / 2 - abs(a[Z] - b[Z]), minimum(a[HEIGHT], b[HEIGHT]))
        return ratio(shared * maximum(height, 0.0), a[AREA] * a[HEIGHT], b[AREA] * b[HEIGHT], metric)

    def follow(self, row: int, boxes: np.ndarray, quarter_turn: float) -> None:
        cos, sin = direction(boxes[row, 2 * size_column(boxes)], quarter_turn)
        _write_turned(boxes[row], size_column(boxes), cos, sin, self.records[row], self.bounds[row])


@inline
def _shared_area(a: np.ndarray, b: np.ndarray) -> float:
    """Of two records, from all 16 pairs of edges at once."""
    dx, dy = b[ANCHOR] - a[ANCHOR], b[ANCHOR + 1] - a[ANCHOR + 1]
    edges_a = Edges(load_down(a, XS), load_down(a, XS + 1), load_down(a, YS), load_down(a, SLOPES))
    edges_b = Edges(
        load_across(b, XS) + dx, load_across(b, XS + 1) + dx, load_across(b, YS) + dy, load_across(b, SLOPES)
    )
    shared = total(signed_areas(edges_a, edges_b)) / 4
    return without_noise(shared, minimum(a[AREA], b[AREA]), NOISE * (a[SIZE] + b[SIZE]) ** 2)


@kernel
def from_rotated(boxes: RealTable, quarter_turn: float) -> tuple[np.ndarray, np.ndarray]:
    bounds, records, _ = rotated_quads(boxes, quarter_turn)
    return bounds, records


@routine
def rotated_quads(boxes: np.ndarray, quarter_turn: float) -> Quads:
    """Of rotated boxes, or of lidar boxes by volume. `quarter_turn` is as in the box formats."""
    bounds = as_table(allocate(4 * len(boxes), np.float64), 4)
    records = as_table(allocate(RECORD * len(boxes), np.float64), RECORD)
    _write_all_turned(boxes, quarter_turn, bounds, records, start_watch())
    return Quads(bounds, records, size_column(boxes) == 3)


@loop
def _write_all_turned(
    boxes: np.ndarray, quarter_turn: float, bounds: np.ndarray, records: np.ndarray, watch: np.ndarray
) -> None:
    cos, sin, sizes = on_stack(np.float64), on_stack(np.float64), size_column(boxes)
    for start in range(0, len(boxes), len(sin)):
        part = boxes[start : start + len(sin)]
        if interrupted(watch, len(part)):
            return
        for at in range(len(part)):
            sin[at] = part[at, 2 * sizes]
        for at in range(len(part)):  # apart from the others, this loop is vectorised
            cos[at], sin[at] = direction(sin[at], quarter_turn)
        for at in range(len(part)):
            row = unsigned(start + at)
            _write_turned(part[at], sizes, cos[at], sin[at], records[row], bounds[row])


@inline
def size_column(boxes: np.ndarray) -> int:
    """Where the sizes start, in rows of a centre, as many sizes and an angle."""
    return boxes.shape[1] >> 1


@inline
def _write_turned(
    box: np.ndarray, sizes: int, cos: float, sin: float, record: np.ndarray, bounds: np.ndarray
) -> None:
    width, height = np.float64(box[sizes]), np.float64(box[sizes + 1])
    ux, uy, vx, vy = cos * width / 2, sin * width / 2, -sin * height / 2, cos * height / 2
    xs, ys = (-ux - vx, ux - vx, ux + vx, vx - ux), (-uy - vy, uy - vy, uy + vy, vy - uy)
    sound = (width >= 0) & (height >= 0)
    if sizes == 3:
        record[Z], record[HEIGHT] = box[2], box[5]
        sound &= math.isfinite(box[2]) & (0 <= box[5] < np.inf)
    anchor = (np.float64(box[0]), np.float64(box[1])) if sound else (np.nan, np.nan)
    _write(xs, ys, anchor, width * height, record, bounds)


@inline
def direction(angle: float, quarter_turn: float) -> Point:
    """Cosine and sine, exact at whole quarter turns."""
    quarters = np.rint(angle * (1 / quarter_turn))
    rest = (angle - quarters * quarter_turn) * (math.pi / 2 / quarter_turn)
    sin = _sine(minimum(1.0, maximum(-1.0, rest)))  # the rest of a vast angle is only rounding
    cos = math.sqrt(1 - sin * sin)  # as precise, within an eighth of a turn
    quadrant = quarters - 4 * np.floor(quarters / 4)
    flip, odd = where(quadrant >= 2, -1.0, 1.0), (quadrant == 1) | (quadrant == 3)
    return flip * where(odd, -sin, cos), flip * where(odd, cos, sin)


@inline
def _sine(x: float) -> float:
    """Taylor's series, which within an eighth of a turn is as precise as `math.sin`, and vectorises."""
    square, series = x * x, 0.0
    for term in SINE_TERMS:
        series = series * square + term
    return x + x * square * series


@kernel
def from_corners(quads: RealTable, bounds: DoubleTable, records: DoubleTable) -> bool:
    """Returns whether any crosses itself, which a record cannot hold."""
    crossed = False
    for row in range(len(quads)):
        xs, ys = _around_first(quads[row, 0:]), _around_first(quads[row, 1:])
        (ux, vx), (uy, vy) = _diagonals(quads[row, 0:]), _diagonals(quads[row, 1:])
        area = (ux * vy - uy * vx) / 2  # to the last bit the same from any first corner
        crossed |= _self_crossing(xs, ys) > 0
        if area < 0:
            xs, ys = (xs[0], xs[3], xs[2], xs[1]), (ys[0], ys[3], ys[2], ys[1])
        anchor = np.float64(quads[row, 0]) + area * 0, np.float64(quads[row, 1])  # NaN if any corner is
        is_line = abs(area) <= NOISE * (_high(xs) - _low(xs)) * (_high(ys) - _low(ys))
        _write(xs, ys, anchor, where(is_line, 0.0, abs(area)), records[row], bounds[row])
    return crossed


@kernel
def self_crossings(quads: DoubleTable) -> np.ndarray:
    """How far each crosses itself, beside the square of its size: not above 0 if it does not."""
    out = allocate(len(quads), np.float64)
    for row in range(len(quads)):
        xs, ys = _around_first(quads[row, 0:]), _around_first(quads[row, 1:])
        out[row] = _self_crossing(xs, ys) / _size(xs, ys) ** 2
    return out


@inline
def _self_crossing(xs: Four, ys: Four) -> float:
    """Positive if both diagonals lie outside: then each two opposite corners turn opposite ways."""
    a, b, c, d = _turn(xs, ys, 0), _turn(xs, ys, 1), _turn(xs, ys, 2), _turn(xs, ys, 3)
    return minimum(minimum(maximum(a, c), -minimum(a, c)), minimum(maximum(b, d), -minimum(b, d)))


@inline
def _size(xs: Four, ys: Four) -> float:
    return maximum(_high(xs) - _low(xs), _high(ys) - _low(ys))


@inline
def _around_first(numbers: np.ndarray) -> Four:
    first = np.float64(numbers[0])
    return 0.0, numbers[2] - first, numbers[4] - first, numbers[6] - first


@inline
def _diagonals(numbers: np.ndarray) -> Point:
    return np.float64(numbers[4]) - numbers[0], np.float64(numbers[6]) - numbers[2]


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
    x, y = xs[before], ys[before]
    return (xs[corner] - x) * (ys[after] - y) - (ys[corner] - y) * (xs[after] - x)


@inline
def _write(xs: Four, ys: Four, anchor: Point, area: float, record: np.ndarray, bounds: np.ndarray) -> None:
    """The bounds come out not finite for a shape at fault, and empty for one without area."""
    (x, y), size = anchor, _size(xs, ys)
    for corner in range(4):
        run, rise = xs[(corner + 1) & 3] - xs[corner], ys[(corner + 1) & 3] - ys[corner]
        record[XS + corner], record[YS + corner] = xs[corner], ys[corner]
        record[SLOPES + corner] = where(abs(run) > EPSILON * size, rise / run, 0.0)  # upright: no width
    record[XS + 4], record[ANCHOR], record[ANCHOR + 1], record[AREA], record[SIZE] = xs[0], x, y, area, size
    rounding = (abs(x) + abs(y) + size) * EPSILON
    bounds[0], bounds[1] = x + _low(xs) - rounding, y + _low(ys) - rounding
    bounds[2], bounds[3] = x + _high(xs) + rounding if area > 0 else bounds[0], y + _high(ys) + rounding
