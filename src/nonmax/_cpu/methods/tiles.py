"""Boxes from overlapping tiles: which are sightings of one object?"""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop
from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.compiler.types import ArrayOf, Bools, Doubles, DoubleTable, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import build_index, neighbours, toggle
from nonmax._cpu.engine.rank import segments
from nonmax._cpu.shapes.upright import Box, box_area, box_at, box_overlap, intersection

NEAR = 0.01  # of a tile's side: a box that ends this close to the border may have been cut by it
LOOSE = 0.1  # of the box's side, added to that: detectors place a large box's sides less exactly
BEYOND = 0.02  # of a tile's side: what two boxes are taken to share past a cut, so that slivers match too
Pairs = Annotated[np.ndarray, ArrayOf(2, "i8")]


class Sightings(NamedTuple):
    bounds: DoubleTable
    tiles: DoubleTable
    metric: int

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        """As if each tile had cut the other's box too. Boxes from one tile are of different objects."""
        a, b = box_at(self.bounds, better), box_at(self.bounds, worse)
        tile_a, tile_b = box_at(self.tiles, better), box_at(self.tiles, worse)
        if _same(tile_a, tile_b) or not intersection(a, b) > 0:
            return 0.0
        a, b = _align(a, b, tile_a)
        b, a = _align(b, a, tile_b)
        return box_overlap(a, b, self.metric)


@inline
def _same(a: Box, b: Box) -> bool:
    return (a.x1 == b.x1) & (a.y1 == b.y1) & (a.x2 == b.x2) & (a.y2 == b.y2)


@inline
def _inside(box: Box, tile: Box) -> Box:
    """The part of the tile in which a side of this box is the object's own, and not a cut."""
    x = NEAR * (tile.x2 - tile.x1) + LOOSE * (box.x2 - box.x1)
    y = NEAR * (tile.y2 - tile.y1) + LOOSE * (box.y2 - box.y1)
    return Box(tile.x1 + x, tile.y1 + y, tile.x2 - x, tile.y2 - y)


@inline
def _aligned_sides(
    side: float, other: float, border: float, inside: float, size: float
) -> tuple[float, float]:
    """Where the other box goes on past a cut, both end just beyond it. High sides are passed negated."""
    if other < side <= inside:
        side = other = maximum(other, minimum(side, border) - BEYOND * size)
    return side, other


@inline
def _align(box: Box, other: Box, tile: Box) -> tuple[Box, Box]:
    width, height, inside = tile.x2 - tile.x1, tile.y2 - tile.y1, _inside(box, tile)
    x1 = _aligned_sides(box.x1, other.x1, tile.x1, inside.x1, width)
    y1 = _aligned_sides(box.y1, other.y1, tile.y1, inside.y1, height)
    x2 = _aligned_sides(-box.x2, -other.x2, -tile.x2, -inside.x2, width)
    y2 = _aligned_sides(-box.y2, -other.y2, -tile.y2, -inside.y2, height)
    return Box(x1[0], y1[0], -x2[0], -y2[0]), Box(x1[1], y1[1], -x2[1], -y2[1])


@kernel
def matches(sightings: Sightings, labels: Integers, rows: Rows, rule: Rule) -> np.ndarray:
    """(M, 3): the overlap, negated, and the two rows of each pair that exceeds the threshold."""
    members, _, edges = segments(labels, rows)
    found = [0.0][:0]
    for segment in range(len(edges) - 1):
        index = build_index(sightings, members[edges[segment] : edges[segment + 1]], rule, False)
        for slot in index.tree.slots:
            for near in range(neighbours(index, slot)):
                found.append(-index.overlaps[near])
                found.append(index.tree.rows[index.slots[near]])
                found.append(index.tree.rows[slot])
            toggle(index, slot)
    return np.array(found).reshape(-1, 3)


@kernel
def choose(sightings: Sightings, scores: Doubles, pairs: Pairs, chosen: Bools, ring: Integers) -> None:
    """Join the `pairs` in turn into objects, each with one box a tile at most and one of them `chosen`.

    `ring` leads from each box to the next of its object, and starts as 0, 1, 2...
    """
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if not _share_a_tile(sightings.tiles, ring, a, b):
            while not chosen[a]:
                a = ring[a]
            while not chosen[b]:
                b = ring[b]
            chosen[b if _merit(sightings, scores, a) > _merit(sightings, scores, b) else a] = False
            ring[a], ring[b] = ring[b], ring[a]


@loop
def _share_a_tile(tiles: np.ndarray, ring: np.ndarray, first_a: int, first_b: int) -> bool:
    a, b = first_a, first_b
    while not _same(box_at(tiles, a), box_at(tiles, b)):
        b = ring[b]
        if b == first_b:
            a = ring[a]
            if a == first_a:
                return False
    return True


@loop
def _merit(sightings: Sightings, scores: np.ndarray, row: int) -> tuple[float, float, int]:
    """A whole box beats any piece, and a larger piece a smaller; then the ranking decides."""
    box = box_at(sightings.bounds, row)
    inside = _inside(box, box_at(sightings.tiles, row))
    whole = (box.x1 > inside.x1) & (box.y1 > inside.y1) & (box.x2 < inside.x2) & (box.y2 < inside.y2)
    return np.inf if whole else box_area(box), scores[row], -row
