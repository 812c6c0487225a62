"""Boxes as their tiles saw them: which sides are cuts, and how well two of them match in spite of that.

Here a box is its four sides: x1, y1, -x2 and -y2. Whichever the side, lower is then further out.
"""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.compiler.types import ArrayOf, DoubleTable, Integers
from nonmax._cpu.shapes.upright import Box, box_overlap

OWN, MAYBE_CUT, CUT = range(3)  # what a side is
NEAR_TILE, NEAR_BOX = 0.01, 0.1  # of the tile's side and the box's longer one: the less is near the border
CUT_SLACK, MAYBE_SLACK = 0.02, 0.1  # of the box's side, added to that: large boxes are placed less exactly
GAP = 0.06  # of their longest side: pieces further apart than this across a seam are neighbours


class Views(NamedTuple):
    """Each row's box, as its tile saw it."""

    bounds: DoubleTable  # corners, with each side that may be cut moved just past the border
    sides: DoubleTable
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
    across, down = _overlap_along(views, a, b, 0), _overlap_along(views, a, b, 1)
    meet = (across or face(views, a, b, 0)) and (down or face(views, a, b, 1))
    return views.tiles[a] != views.tiles[b] and meet and (across or down)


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
    inner, outer = (row, other) if views.sides[row, side] > views.sides[other, side] else (other, row)
    if views.cuts[inner, side] == OWN:
        return views.sides[row, side]
    return maximum(views.sides[outer, side], views.bounds[inner, side] * (1 if side < 2 else -1))


@kernel
def find_cuts(views: Views, inner: Annotated[np.ndarray, ArrayOf(2, "?")]) -> None:
    """Fill in `cuts` and `bounds`. Only the borders that are `inner` cut: the others are the scene's edge."""
    for row in range(len(views.sides)):
        sides, tile = views.sides[row], views.tiles[row]
        borders, has_area = views.borders[tile], minimum(length_at(sides, 0), length_at(sides, 1)) > 0
        for side in range(4):
            near, length = near_at(views, row, side), length_at(sides, side)
            gap = sides[side] - borders[side] if inner[tile, side] and has_area else np.inf
            kind = CUT if gap <= near + CUT_SLACK * length else OWN
            kind = MAYBE_CUT if kind == OWN and gap <= near + MAYBE_SLACK * length else kind
            reach = sides[side] if kind == OWN else minimum(sides[side], borders[side]) - near
            views.cuts[row, side], views.bounds[row, side] = kind, reach if side < 2 else -reach


@inline
def length_at(sides: np.ndarray, side: int) -> float:
    """From this side to the opposite one."""
    return -sides[side] - sides[side ^ 2]


@inline
def _longer(sides: np.ndarray) -> float:
    return maximum(length_at(sides, 0), length_at(sides, 1))


@inline
def near_at(views: Views, row: int, side: int) -> float:
    """How close to its tile's border a side is cut, however thin its box."""
    return minimum(
        NEAR_TILE * length_at(views.borders[views.tiles[row]], side), NEAR_BOX * _longer(views.sides[row])
    )
