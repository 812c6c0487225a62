"""Outlines as their tiles saw them: two are compared within the part of the scene that both tiles show."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine
from nonmax._cpu.compiler.intrinsics import LANES, allocate, maximum, minimum
from nonmax._cpu.compiler.types import DoubleTable
from nonmax._cpu.interrupts import HEAVY
from nonmax._cpu.methods.views import OWN, SLIVER, Views, face, is_sliver, may_match, near_at
from nonmax._cpu.shapes import overlap
from nonmax._cpu.shapes.polygons import Polygons, enclosed_area, local_origin
from nonmax._cpu.shapes.upright import Box, box_area, box_at, intersection

THIN = 1 / 16  # of the depth of a strip beside a seam
FILLED = 0.5  # of the box around a piece: as little as that piece may fill, if it is a corner
NOTHING = 1e-9  # of a window's area: an outline that has less there only runs along its border


class OutlineViews(NamedTuple):
    bounds: DoubleTable  # those of `views`
    views: Views  # of the outlines' bounds
    polygons: Polygons
    fitted: bool  # are they boxes around what their tiles saw?

    def effort(self) -> int:
        return HEAVY

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        views = self.views
        meet = intersection(box_at(self.bounds, better), box_at(self.bounds, worse)) > 0
        if not (meet and may_match(views, better, worse)):
            return 0.0
        x1, y1 = _shared_limit(views, better, worse, 0), _shared_limit(views, better, worse, 1)
        window = Box(x1, y1, -_shared_limit(views, better, worse, 2), -_shared_limit(views, better, worse, 3))
        value = _overlap_within(self.polygons, better, window, worse, window, views.metric)
        if self.fitted and (views.cuts[better].any() or views.cuts[worse].any()):
            value = _lenient(value, FILLED)
        for axis in range(2):
            if face(views, better, worse, axis):
                value = maximum(_across_seam(self, better, worse, window, axis), value)
        for axis in range(2):
            if is_sliver(views, better, worse, axis) or is_sliver(views, worse, better, axis):
                return _lenient(value, SLIVER)
        return value


@inline
def _lenient(value: float, weight: float) -> float:
    """An overlap, if what the two do not share counts only so much."""
    return value / (value + (1 - value) * weight)


@inline
def _limit(views: Views, row: int, side: int) -> float:
    """How far out a view tells the truth."""
    return -np.inf if views.cuts[row, side] == OWN else views.sides[row, side]


@inline
def _shared_limit(views: Views, a: int, b: int, side: int) -> float:
    outermost = minimum(views.sides[a, side], views.sides[b, side])
    return maximum(outermost, maximum(_limit(views, a, side), _limit(views, b, side)))


@loop
def _across_seam(seen: OutlineViews, a: int, b: int, window: Box, axis: int) -> float:
    """Where the tiles share next to nothing, lay the strip at the end of one piece over that of the other.

    A thin strip suits a clean cut through a slanted object, and a deep one the rounded end of a mask.
    """
    views, value = seen.views, 0.0
    first, second = (a, b) if views.sides[a, axis] < views.sides[b, axis] else (b, a)
    end, start = -_limit(views, first, axis + 2), _limit(views, second, axis)
    deep = maximum(near_at(views, a, axis), near_at(views, b, axis))
    if end - start < deep:
        for depth in (deep, deep * THIN):
            before, after = _strip(window, axis, end - depth, end), _strip(window, axis, start, start + depth)
            value = maximum(_overlap_within(seen.polygons, first, before, second, after, views.metric), value)
    return value


@inline
def _strip(window: Box, axis: int, low: float, high: float) -> Box:
    return Box(low, window.y1, high, window.y2) if axis == 0 else Box(window.x1, low, window.x2, high)


@routine
def _overlap_within(polygons: Polygons, a: int, window_a: Box, b: int, window_b: Box, metric: int) -> float:
    """Of what each outline has in its window, with the two windows laid over each other."""
    if not (window_a.x1 < window_a.x2 and window_a.y1 < window_a.y2):
        return 0.0
    edges = polygons.spans[a, 1] - polygons.spans[a, 0] + polygons.spans[b, 1] - polygons.spans[b, 0]
    xs, ys = np.full(9 * edges + 3 * LANES, np.nan), np.full(9 * edges + 3 * LANES, np.nan)
    bounds = np.zeros((2, 4))
    pair = Polygons(bounds, bounds, np.zeros(2), np.zeros((2, 2), np.int64), xs, ys)
    _crop(polygons, a, window_a, pair, 0)
    pair.spans[1, 0] = pair.spans[0, 1] + 1
    _crop(polygons, b, window_b, pair, 1)
    return overlap(pair, 0, 1, metric) if pair.areas.min() > NOTHING * box_area(window_a) else 0.0


@routine
def _crop(polygons: Polygons, row: int, window: Box, out: Polygons, place: int) -> None:
    """Press an outline into the window, and write it from the window's corner. What lay outside is flat."""
    first, last, at = polygons.spans[row, 0], polygons.spans[row, 1] + 1, out.spans[place, 0]
    xs, ys = allocate(3 * (last - first), np.float64), allocate(3 * (last - first), np.float64)
    x, y = local_origin(box_at(polygons.boxes, row))
    count = _clamp(polygons.xs[first:last], polygons.ys[first:last], window.x1 - x, window.x2 - x, xs, ys)
    count = _clamp(ys[:count], xs[:count], window.y1 - y, window.y2 - y, out.ys[at:], out.xs[at:])
    out.bounds[place, 2], out.bounds[place, 3] = window.x2 - window.x1, window.y2 - window.y1
    out.areas[place] = enclosed_area(out.xs[at : at + count], out.ys[at : at + count])
    out.spans[place, 1] = at + (count + 2 & -4)


@loop
def _clamp(
    us: np.ndarray, vs: np.ndarray, low: float, high: float, new_us: np.ndarray, new_vs: np.ndarray
) -> int:
    """Hold one coordinate between two lines, with a new vertex where an edge crosses either. Counts them."""
    count = 0
    for at in range(len(us)):
        u, before = us[at], us[maximum(at - 1, 0)]
        for line in (low, high) if before < u else (high, low):
            if before < line < u or u < line < before:
                share = (line - before) / (u - before)
                new_us[count], new_vs[count] = line - low, vs[at - 1] + share * (vs[at] - vs[at - 1])
                count += 1
        new_us[count], new_vs[count] = (low if u < low else high if u > high else u) - low, vs[at]
        count += 1
    return count
