"""Boxes as their tiles saw them: which sides are cuts, and how well two of them match in spite of that."""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, signed
from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.compiler.types import ArrayOf, Doubles, DoubleTable, Integers, Rows
from nonmax._cpu.interrupts import HEAVY, interrupted, start_watch
from nonmax._cpu.methods.scenes import Tiles, length_at, side_at
from nonmax._cpu.shapes.upright import Box, box_overlap

OWN, MAYBE_CUT, CUT = range(3)  # what a side is
NEAR_TILE, NEAR_BOX = 0.01, 0.1  # of the tile's side and the box's longer one: the less is near the border
CUT_SLACK, MAYBE_SLACK = 0.02, 0.1  # of the box's side, added to that: large boxes are placed less exactly
GAP = 0.06  # of their longest side: pieces further apart than this across a seam are neighbours
SLIVER = 0.2  # of their joint length: a thinner piece may be just the narrow tip of a rounded object
STRAY = 0.25  # of the tile's side: how far outside it a detector may put a box


class Views(NamedTuple):
    """Each row's box, as its tile saw it."""

    bounds: DoubleTable  # corners, with each side that may be cut moved just past the border
    sides: DoubleTable  # as in `scenes.py`
    areas: Doubles
    cuts: Annotated[np.ndarray, ArrayOf(2, "u1")]  # what each side is
    tiles: Integers  # rows of `borders`
    borders: DoubleTable  # each tile's sides
    metric: int

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        """As if each tile had cut the other's box too."""
        if not may_match(self, better, worse):
            return 0.0
        return box_overlap(_cut_alike(self, better, worse), _cut_alike(self, worse, better), self.metric)


@inline
def may_match(views: Views, a: int, b: int) -> bool:
    """Two views of an object are from different tiles, and overlap, or else face each other across a seam."""
    if views.tiles[a] == views.tiles[b]:
        return False
    across, down = _overlap_along(views, a, b, 0), _overlap_along(views, a, b, 1)
    return (across or down) and (across or face(views, a, b, 0)) and (down or face(views, a, b, 1))


@inline
def _overlap_along(views: Views, a: int, b: int, axis: int) -> bool:
    sides = views.sides
    return maximum(sides[a, axis], sides[b, axis]) < -maximum(sides[a, axis + 2], sides[b, axis + 2])


@inline
def face(views: Views, a: int, b: int, axis: int) -> bool:
    first, second = (a, b) if views.sides[a, axis] < views.sides[b, axis] else (b, a)
    gap = views.sides[second, axis] + views.sides[first, axis + 2]
    close = gap <= GAP * maximum(_longer(views.sides[a]), _longer(views.sides[b]))
    return close and views.cuts[first, axis + 2] != OWN and views.cuts[second, axis] != OWN


@inline
def _cut_alike(views: Views, row: int, other: int) -> Box:
    x1, y1 = _shared_side(views, row, other, 0), _shared_side(views, row, other, 1)
    return Box(x1, y1, -_shared_side(views, row, other, 2), -_shared_side(views, row, other, 3))


@inline
def _shared_side(views: Views, row: int, other: int, side: int) -> float:
    """Where one box goes on past the other's cut, both end just beyond it, so that slivers match too."""
    sides = views.sides
    inner, outer = (row, other) if sides[row, side] > sides[other, side] else (other, row)
    if views.cuts[inner, side] != OWN:
        return maximum(sides[outer, side], views.bounds[inner, side] * (1 if side < 2 else -1))
    if is_sliver(views, inner, outer, ~side & 1):  # along the seam, what a sliver lacks counts for less
        return sides[inner, side] + (sides[row, side] - sides[inner, side]) * SLIVER
    return sides[row, side]


@inline
def is_sliver(views: Views, row: int, other: int, axis: int) -> bool:
    """Is it a thin piece of the other, which goes on past its cut along this axis?"""
    sides, low, high = views.sides, axis, axis + 2
    before = views.cuts[row, low] != OWN and sides[other, low] < sides[row, low]
    after = views.cuts[row, high] != OWN and sides[other, high] < sides[row, high]
    joint = -minimum(sides[row, low], sides[other, low]) - minimum(sides[row, high], sides[other, high])
    return (before or after) and length_at(sides[row], axis) < SLIVER * joint


@kernel
def find_cuts(corners: DoubleTable, rows: Rows, tiles: Tiles, views: Views) -> int:
    """Fill in `views`. Returns the first row that lies outside its tile, or -1."""
    outside, watch = -1, start_watch()
    for row in rows:
        if interrupted(watch, HEAVY):  # a row may be the first on its page of each array
            break
        if not _fill(views, row, corners, tiles.inner) and (outside < 0 or row < outside):
            outside = signed(row)
    return outside


@inline
def _fill(views: Views, row: int, corners: np.ndarray, inner: np.ndarray) -> bool:
    """Returns whether the row lies in its tile. Only `inner` borders cut."""
    sides, tile, inside = views.sides[row], views.tiles[row], True
    for side in range(4):
        sides[side] = side_at(corners, row, side)
    views.areas[row] = length_at(sides, 0) * length_at(sides, 1)
    borders, has_area = views.borders[tile], minimum(length_at(sides, 0), length_at(sides, 1)) > 0
    for side in range(4):
        gap, room = sides[side] - borders[side], length_at(borders, side)
        inside &= room > 0 and gap <= (1 + STRAY) * room
        near, length = near_at(views, row, side), length_at(sides, side)
        gap = gap if inner[tile, side] and has_area else np.inf
        kind = CUT if gap <= near + CUT_SLACK * length else OWN
        kind = MAYBE_CUT if kind == OWN and gap <= near + MAYBE_SLACK * length else kind
        reach = sides[side] if kind == OWN else minimum(sides[side], borders[side]) - near
        views.cuts[row, side], views.bounds[row, side] = kind, reach if side < 2 else -reach
    return inside or not has_area  # the bounds of an empty shape say nothing


@inline
def _longer(sides: np.ndarray) -> float:
    return maximum(length_at(sides, 0), length_at(sides, 1))


@inline
def near_at(views: Views, row: int, side: int) -> float:
    """How close to its tile's border a side is cut, however thin its box."""
    return minimum(
        NEAR_TILE * length_at(views.borders[views.tiles[row]], side), NEAR_BOX * _longer(views.sides[row])
    )
