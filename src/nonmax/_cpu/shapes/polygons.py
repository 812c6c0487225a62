"""Polygons of any outline, with holes and several parts, and their true overlap."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    NUMBERS,
    Vector,
    allocate,
    bit_count,
    bits,
    greatest,
    least,
    load,
    load_across,
    load_down,
    lowest_bit,
    maximum,
    minimum,
    repeat,
    scratch,
    total,
    where,
)
from nonmax._cpu.compiler.types import Doubles, DoubleTable, Integers, IntegerTable, RealTable
from nonmax._cpu.interrupts import HEAVY
from nonmax._cpu.shapes.edges import NOISE, Edges, signed_areas, without_noise
from nonmax._cpu.shapes.even_odd import MOST_CROSSINGS, even_odd
from nonmax._cpu.shapes.upright import Box, Point, box_area, box_at, intersection, ratio

FEW_PAIRS = 1 << 15  # of edges: with more, it pays to look first at which chains lie over each other
CHAIN = 64  # edges
STACKED = 16  # pairs of chains for each chain: with more, the sweep is quicker than the sum
CROSSINGS_A_PAIR = 8  # of chains: the sweep takes as long for these as the sum for the pair
SHORT_RING = 256  # edges: up to here, testing all their pairs is quicker than the sweep
TOLERANCE = 2.0**-40  # of the area of a ring's bounds: a cross product under this may be rounding
Span = tuple[int, int]  # of edges: the first, and the one after the last


class Polygons(NamedTuple):
    """A shape's rings are as `even_odd` leaves them, then NaNs up to a whole number of fours of edges.

    They are relative to the `local_origin` of its box, so that crossings keep their precision in UTM.
    """

    bounds: DoubleTable
    boxes: DoubleTable  # the same array, unless the bounds have been turned
    areas: Doubles
    spans: IntegerTable
    xs: Doubles  # with a vector's length to spare
    ys: Doubles

    def effort(self) -> int:
        return HEAVY

    def coverage(self, row: int) -> float:
        return self.areas[row] / box_area(box_at(self.bounds, row))

    def overlap(self, better: int, worse: int, metric: int) -> float:
        p, q = box_at(self.boxes, better), box_at(self.boxes, worse)
        if not intersection(p, q) > 0:
            return 0.0
        a, b = (self.spans[better, 0], self.spans[better, 1]), (self.spans[worse, 0], self.spans[worse, 1])
        area_a, area_b, edges_a, edges_b = self.areas[better], self.areas[worse], a[1] - a[0], b[1] - b[0]
        (xa, ya), (xb, yb) = local_origin(p), local_origin(q)
        pair = Pair(self.xs, self.ys, xa - xb, ya - yb)
        if edges_a * edges_b <= FEW_PAIRS:
            shared = abs(_sum_over_pairs(pair, a, b))
        else:
            shared = _shared_by_long_outlines(pair, a, b, area_a + area_b)
        around = (minimum(p.x2, q.x2) - maximum(p.x1, q.x1)) * (maximum(p.y2, q.y2) - minimum(p.y1, q.y1))
        noise = NOISE * around * (1 + (edges_a + edges_b) / 8)
        if minimum(area_a, area_b) <= noise:  # a slanting line, whose area is rounding
            return 0.0
        if abs(area_a - area_b) < minimum(noise, area_a * 1e-10):  # perhaps one outline, from another vertex
            area_a = area_b = minimum(area_a, area_b)
        return ratio(without_noise(shared, minimum(area_a, area_b), noise), area_a, area_b, metric)


class Pair(NamedTuple):
    """The vertices of two outlines, and what brings those of the first to the origin of the second."""

    xs: np.ndarray
    ys: np.ndarray
    dx: float
    dy: float


@inline
def local_origin(box: Box) -> Point:
    """The low corner, along an axis where subtracting it is exact: so shared vertices stay shared."""
    x1, y1, x2, y2 = box
    return where(x2 - x1 <= abs(x1) / 2, x1, 0.0), where(y2 - y1 <= abs(y1) / 2, y1, 0.0)


@loop
def _sum_over_pairs(pair: Pair, a: Span, b: Span) -> float:
    """Four edges of `a` meet four of `b` at once, if any of them lie over each other."""
    (xs, ys, dx, dy), summed = pair, repeat(0.0)
    for i in range(a[0], a[1], 4):
        x, y = load_down(xs, i) + dx, load_down(ys, i) + dy
        edges = _edges(x, y, load_down(xs, i + 1) + dx, load_down(ys, i + 1) + dy)
        low, high = _x_range(xs, i, i + 4, dx)
        for first in range(b[0], b[1], LANES):
            start, end = load(xs, first), load(xs, first + 1)
            lanes = bits(((start > low) | (end > low)) & ((start < high) | (end < high)))
            lanes &= (1 << minimum(b[1] - first, LANES)) - 1
            fours = (lanes | lanes >> 1 | lanes >> 2 | lanes >> 3) & 0x1111
            while fours:
                j = first + lowest_bit(fours)
                fours &= fours - 1
                x, y = load_across(xs, j), load_across(ys, j)
                others = _edges(x, y, load_across(xs, j + 1), load_across(ys, j + 1))
                summed = summed + signed_areas(edges, others)
    return total(summed) / 4


@inline
def _edges(x1: Vector, y1: Vector, x2: Vector, y2: Vector) -> Edges:
    return Edges(x1, x2, y1, (y2 - y1) / (x2 - x1))


@inline
def _x_range(xs: np.ndarray, first: int, last: int, dx: float) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for vertex in range(first, last + 1):
        low, high = minimum(xs[unsigned(vertex)], low), maximum(xs[unsigned(vertex)], high)
    return low + dx, high + dx


@routine
def _shared_by_long_outlines(pair: Pair, a: Span, b: Span, both: float) -> float:
    """Where many edges lie over each other, as in a comb, by a sweep for the area that only one covers."""
    chains_a, chains_b = (a[1] - a[0] + CHAIN - 1) // CHAIN, (b[1] - b[0] + CHAIN - 1) // CHAIN
    lows, highs = scratch(chains_b + LANES, np.float64), scratch(chains_b + LANES, np.float64)
    for chain in range(len(lows)):
        first = b[0] + chain * CHAIN
        lows[chain], highs[chain] = _x_range(pair.xs, first, minimum(first + CHAIN, b[1]), 0.0)
    pairs, _ = _over_chains(pair, a, b, lows, highs, False)
    if pairs > STACKED * (chains_a + chains_b):
        xs, ys = _concatenated(pair.xs, a, b, pair.dx), _concatenated(pair.ys, a, b, pair.dy)
        apart_xs, apart_ys, finished = even_odd(xs, ys, minimum(CROSSINGS_A_PAIR * pairs, MOST_CROSSINGS))
        if finished:
            return (both - enclosed_area(apart_xs, apart_ys)) / 2
    return abs(_over_chains(pair, a, b, lows, highs, True)[1])


@loop
def _over_chains(
    pair: Pair, a: Span, b: Span, lows: np.ndarray, highs: np.ndarray, measure: bool
) -> tuple[int, float]:
    """How many pairs of chains lie over each other and, if asked to `measure`, the sum over their edges."""
    pairs, summed = 0, 0.0
    for i in range(a[0], a[1], CHAIN):
        chain = i, minimum(i + CHAIN, a[1])
        low, high = _x_range(pair.xs, chain[0], chain[1], pair.dx)
        for first in range(0, len(lows) - LANES, LANES):
            lanes = bits((load(highs, first) > low) & (load(lows, first) < high))
            pairs += bit_count(lanes)
            while measure and lanes:
                j = b[0] + (first + lowest_bit(lanes)) * CHAIN
                lanes &= lanes - 1
                summed += _sum_over_pairs(pair, chain, (j, minimum(j + CHAIN, b[1])))
    return pairs, summed


@routine
def _concatenated(values: np.ndarray, a: Span, b: Span, shift_a: float) -> np.ndarray:
    """One coordinate of the rings of both shapes."""
    joined, size = allocate(a[1] - a[0] + b[1] - b[0] + 4, np.float64), 0
    for (first, last), shift in ((a, shift_a), (b, 0.0)):
        for vertex in range(first, last + 1):
            joined[size], size = values[vertex] + shift, size + 1
        joined[size], size = np.nan, size + 1
    return joined


@loop
def enclosed_area(xs: np.ndarray, ys: np.ndarray) -> float:
    """The area within rings that wind once around it."""
    twice = 0.0
    for edge in range(len(xs) - 1):
        strip = (xs[edge + 1] - xs[edge]) * ((ys[edge] - ys[0]) + (ys[edge + 1] - ys[0]))
        twice += strip if strip == strip else 0.0
    return abs(twice) / 2


@kernel
def make_room(edges: Integers, rows: Integers, spans: IntegerTable, end: int) -> int:
    """Give each of `rows` a span for so many edges, from `end` on. Returns the new end."""
    for at in range(len(rows)):
        room = maximum(edges[at], 0) + 3 & -4
        spans[rows[at], 0], spans[rows[at], 1], end = end, end + room, end + room + 1
    return end


@kernel
def write_polygons(
    points: RealTable, rings: Integers, shapes: Integers, rows: Integers, out: Polygons
) -> int:
    """Write the outlines as `rows`, each in the span that it has been given, and count those that do not fit.

    Their spans are made as long as they need, and their areas -1. One at fault gets bounds of NaN.
    """
    too_long = 0
    for shape in range(len(rows)):
        row, offsets = rows[shape], rings[shapes[shape] : shapes[shape + 1] + 1]
        first, room = out.spans[row, 0], out.spans[row, 1] - out.spans[row, 0]
        box, area, edges = Box(np.nan, np.nan, np.nan, np.nan), np.nan, _edge_count(points, offsets)
        if edges > room:
            area = -1.0
        elif edges and _copy(points, offsets, out.xs[first:], out.ys[first:]):
            box, area, edges = _wind_once(out.xs[first:], out.ys[first:], edges, room, len(offsets) == 2)
        out.areas[row], out.spans[row, 1], too_long = area, first + (edges + 3 & -4), too_long + (area < 0)
        for vertex in range(first + edges + 1, out.spans[row, 1] + 1 if area >= 0 else 0):
            out.xs[vertex] = out.ys[vertex] = np.nan
        out.bounds[row, 0], out.bounds[row, 1] = box.x1, box.y1
        out.bounds[row, 2], out.bounds[row, 3] = box.x1 if area == 0 else box.x2, box.y2
    return too_long


@inline
def _is_closed(points: np.ndarray, first: int, end: int) -> bool:
    return points[first, 0] == points[end - 1, 0] and points[first, 1] == points[end - 1, 1]


@inline
def _edge_count(points: np.ndarray, offsets: np.ndarray) -> int:
    """Counting two for each gap between rings; or 0 if there is no ring, or one of under three vertices."""
    edges = -2
    for ring in range(len(offsets) - 1):
        first, end = offsets[ring], offsets[ring + 1]
        if end - first < 3:
            return 0
        edges += end - first - signed(_is_closed(points, first, end)) + 2
    return maximum(edges, 0)


@inline
def _copy(points: np.ndarray, offsets: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> bool:
    """Returns whether all is finite."""
    at, finite = 0, True
    for ring in range(len(offsets) - 1):
        first, end = offsets[ring], offsets[ring + 1]
        if ring:
            xs[at], ys[at], at = np.nan, np.nan, at + 1
        count = end - first - signed(_is_closed(points, first, end))
        for vertex in range(count):
            x, y = points[unsigned(first + vertex), 0], points[unsigned(first + vertex), 1]
            xs[unsigned(at + vertex)], ys[unsigned(at + vertex)] = x, y
            finite &= math.isfinite(x) & math.isfinite(y)
        xs[at + count], ys[at + count], at = xs[at], ys[at], at + count + 1
    return finite


@routine
def _wind_once(
    xs: np.ndarray, ys: np.ndarray, edges: int, room: int, one_ring: bool
) -> tuple[Box, float, int]:
    """Make the rings wind once, in place. Returns the bounds, the area or -1, and the number of edges."""
    (x1, x2), (y1, y2) = _extent(xs, edges), _extent(ys, edges)
    box, at_fault = Box(x1, y1, x2, y2), (Box(np.nan, np.nan, np.nan, np.nan), np.nan, 0)
    if not box_area(box) < 1e300:
        return at_fault
    x, y = local_origin(box)
    for vertex in range(edges + 1):
        xs[vertex], ys[vertex] = xs[vertex] - x, ys[vertex] - y
    area = _star_shaped_area(xs, ys, edges, x1 / 2 + x2 / 2 - x, y1 / 2 + y2 / 2 - y) if one_ring else -1.0
    if area >= 0:
        return box, area, edges
    if one_ring and edges <= SHORT_RING and _is_simple(xs, ys, edges, TOLERANCE * box_area(box)):
        return box, enclosed_area(xs[: edges + 1], ys[: edges + 1]), edges
    new_xs, new_ys, finished = even_odd(xs[: edges + 1], ys[: edges + 1], MOST_CROSSINGS)
    edges = maximum(len(new_xs) - 1, 0)
    if not finished:
        return at_fault
    if edges > room:
        return box, -1.0, edges
    for vertex in range(len(new_xs)):
        xs[vertex], ys[vertex] = new_xs[vertex], new_ys[vertex]
    return box, enclosed_area(new_xs, new_ys), edges


@inline
def _load_ring(values: np.ndarray, first: int, count: int) -> Vector:
    """Sixteen values, with the ring's first in place of those from `count` on."""
    return where(load(NUMBERS, 0) < count - first, load(values, first), values[0])


@inline
def _extent(values: np.ndarray, count: int) -> tuple[float, float]:
    low = high = repeat(values[0])
    for first in range(0, count, LANES):
        some = _load_ring(values, first, count)
        low, high = minimum(some, low), maximum(some, high)
    return least(low), greatest(high)


@inline
def _star_shaped_area(xs: np.ndarray, ys: np.ndarray, edges: int, x: float, y: float) -> float:
    """If a ring circles the point once, never turning back, it does not cross itself. Else this is -1."""
    summed, not_left, not_right, rounds = repeat(0.0), 0, 0, 0
    for first in range(0, edges, LANES):
        u, v = _load_ring(xs, first, edges) - x, _load_ring(ys, first, edges) - y
        next_u, next_v = _load_ring(xs, first + 1, edges) - x, _load_ring(ys, first + 1, edges) - y
        turn, ahead = u * next_v - v * next_u, u * next_u + v * next_v > 0
        not_left |= ~bits((turn > 0) | ((turn >= 0) & ahead))
        not_right |= ~bits((turn < 0) | ((turn <= 0) & ahead))
        summed, rounds = summed + turn, rounds + bit_count(bits((v < 0) & (next_v >= 0)))
    return abs(total(summed)) / 2 if rounds == 1 and not (not_left & 0xFFFF and not_right & 0xFFFF) else -1.0


@loop
def _is_simple(xs: np.ndarray, ys: np.ndarray, edges: int, tolerance: float) -> bool:
    """Whether each edge of a ring is clearly apart from all but the two beside it."""
    for i in range(edges - 2):
        a = Box(xs[unsigned(i)], ys[unsigned(i)], xs[unsigned(i + 1)], ys[unsigned(i + 1)])
        end = edges - signed(i == 0)
        for j in range(i + 2, end, LANES):
            b = Box(load(xs, j), load(ys, j), load(xs, j + 1), load(ys, j + 1))
            apart = _are_apart(a.x1, a.x2, b.x1, b.x2) | _are_apart(a.y1, a.y2, b.y1, b.y2)
            lanes = ~bits(apart) & (1 << minimum(end - j, LANES)) - 1
            if lanes and lanes & ~bits(_is_on_one_side(a, b, tolerance) | _is_on_one_side(b, a, tolerance)):
                return False
    return True


@inline
def _are_apart(a: float, b: float, c: Vector, d: Vector) -> Vector:
    return (minimum(c, d) > maximum(a, b)) | (maximum(c, d) < minimum(a, b))


@inline
def _is_on_one_side(line: Box, edge: Box, tolerance: float) -> Vector:
    run, rise = line.x2 - line.x1, line.y2 - line.y1
    start = run * (edge.y1 - line.y1) - rise * (edge.x1 - line.x1)
    end = run * (edge.y2 - line.y1) - rise * (edge.x2 - line.x1)
    return (minimum(start, end) > tolerance) | (maximum(start, end) < -tolerance)
