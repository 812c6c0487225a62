"""Shapes from the tiles of a scene: which are views of one object, and which of them show it best?

Here a box is its four sides: x1, y1, -x2 and -y2. Whichever the side, lower is then further out.
"""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, signed
from nonmax._cpu.compiler.intrinsics import allocate, maximum, minimum
from nonmax._cpu.compiler.types import ArrayOf, Bools, Doubles, DoubleTable, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import build_index, neighbours, toggle
from nonmax._cpu.engine.rank import segments
from nonmax._cpu.engine.sweep import bit_at
from nonmax._cpu.shapes.upright import Box, box_overlap

OWN, MAYBE_CUT, CUT = range(3)  # what a side is
NEAR_TILE, NEAR_BOX = 0.01, 0.1  # of the tile's side and the box's longer one: the less is near the border
CUT_SLACK, MAYBE_SLACK = 0.02, 0.1  # of the box's side, added to that: large boxes are placed less exactly
SAME_PLACE = 0.05  # of an object's side: a cut this close to a side that another tile saw hides nothing
CONFIDENT, FAINT = 0.3, 0.1  # of the best score: enough to stand for an object; too little to add to it
ENOUGH = 16  # close matches, after which a view is compared no further: a pile would need N squared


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
    across, down = overlap_along(views, a, b, 0), overlap_along(views, a, b, 1)
    meet = (across or _face(views, a, b, 0)) and (down or _face(views, a, b, 1))
    return views.tiles[a] != views.tiles[b] and meet and (across or down)


@inline
def overlap_along(views: Views, a: int, b: int, axis: int) -> bool:
    sides = views.sides
    return maximum(sides[a, axis], sides[b, axis]) < -maximum(sides[a, axis + 2], sides[b, axis + 2])


@inline
def _face(views: Views, a: int, b: int, axis: int) -> bool:
    first, second = (a, b) if views.sides[a, axis] < views.sides[b, axis] else (b, a)
    return views.cuts[first, axis + 2] == CUT and views.cuts[second, axis] == CUT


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
        borders, longer = views.borders[tile], maximum(_length(sides, 0), _length(sides, 1))
        for side in range(4):
            near, length = (
                minimum(NEAR_TILE * _length(borders, side), NEAR_BOX * longer),
                _length(sides, side),
            )
            gap = sides[side] - borders[side] if inner[tile, side] else np.inf
            kind = CUT if gap <= near + CUT_SLACK * length else OWN
            kind = MAYBE_CUT if kind == OWN and gap <= near + MAYBE_SLACK * length else kind
            reach = sides[side] if kind == OWN else minimum(sides[side], borders[side]) - near
            views.cuts[row, side], views.bounds[row, side] = kind, reach if side < 2 else -reach


@inline
def _length(sides: np.ndarray, side: int) -> float:
    """From this side to the opposite one."""
    return -sides[side] - sides[side ^ 2]


@kernel
def matches(views: Views, labels: Integers, rows: Rows, rule: Rule) -> np.ndarray:
    """(M, 3): the better row, the worse and their overlap, for the matches among the ranked `rows`."""
    members, _, edges = segments(labels, rows)
    found = [0.0][:0]
    for segment in range(len(edges) - 1):
        if edges[segment + 1] - edges[segment] == 1:  # common, and not worth a tree
            continue
        index = build_index(views, members[edges[segment] : edges[segment + 1]], rule, True)
        close = np.zeros(len(index.slots), np.uint8)
        for slot in index.tree.slots:
            if not bit_at(index.present, slot):
                continue
            toggle(index, slot)
            for near in range(neighbours(index, slot)):
                other, overlap = index.slots[near], index.overlaps[near]
                found.append(index.tree.rows[slot])
                found.append(index.tree.rows[other])
                found.append(overlap)
                close[other] += overlap > (1 + rule.threshold) / 2
                if close[other] == ENOUGH:
                    toggle(index, other)
    return np.array(found).reshape(-1, 3)


@kernel
def link(better: Integers, worse: Integers, tiles: Integers, objects: Integers) -> np.ndarray:
    """Join the pairs in turn, unless an object would get two rows of one tile. Returns which were used.

    `objects` names each row's object by one of its rows, and starts as 0, 1, 2...
    """
    count, used = len(objects), np.zeros(len(better), np.bool_)
    after, sizes = objects.copy(), np.ones(count, np.int64)  # `after` leads round the rows of each object
    taken = {-1}  # object * count + tile, for all its rows but the one that names it
    for pair in range(len(better)):
        a, b = objects[better[pair]], objects[worse[pair]]
        large, small = (a, b) if sizes[a] >= sizes[b] else (b, a)
        row, used[pair] = small, True
        for _ in range(sizes[small]):
            if tiles[row] == tiles[large] or large * count + tiles[row] in taken:
                used[pair] = False
                break
            row = after[row]
        if used[pair]:
            for _ in range(sizes[small]):
                taken.add(large * count + tiles[row])
                objects[row], row = large, after[row]
            after[a], after[b], sizes[large] = after[b], after[a], sizes[a] + sizes[b]
    return used


class Choices(NamedTuple):
    """By row."""

    best: Integers  # the top-ranked row of its object
    picks: Integers  # the row that shows its object best
    parts: Bools  # is it a part of its object's shape?
    still_cut: Bools  # of a best row: is that shape?


@kernel
def choose(
    views: Views, scores: Doubles, areas: Doubles, objects: Integers, rows: Rows, out: Choices
) -> None:
    """For each object of the ranked `rows`: its best whole view, or else its pieces, of which the largest."""
    members, _, edges = segments(objects, rows)
    hull, own = allocate(4, np.float64), allocate(4, np.float64)
    for segment in range(len(edges) - 1):
        every = members[edges[segment] : edges[segment + 1]]
        confident = every[: _count_from(CONFIDENT, scores, every)]
        _enclose(views, confident, hull, own)
        pick = _first_whole(views, confident, hull)
        if pick < 0:
            pick, pieces = _largest(areas, confident), every[: _count_from(FAINT, scores, every)]
            _enclose(views, pieces, hull, own)
            for side in range(4):
                out.still_cut[every[0]] |= own[side] - hull[side] > SAME_PLACE * _length(hull, side)
            for row in pieces:
                out.parts[row] = True
        out.parts[pick] = True
        for row in every:
            out.best[row], out.picks[row] = every[0], pick


@loop
def _count_from(share: float, scores: np.ndarray, rows: np.ndarray) -> int:
    """How many of the ranked rows have this share of the best score, or of a negative one this much more."""
    least, count = minimum(scores[rows[0]] * share, scores[rows[0]] / share), 1
    while count < len(rows) and scores[rows[count]] >= least:
        count += 1
    return count


@loop
def _enclose(views: Views, rows: np.ndarray, hull: np.ndarray, own: np.ndarray) -> None:
    """The outermost sides: of all, and of those that are not cuts."""
    for side in range(4):
        hull[side] = own[side] = np.inf
        for row in rows:
            hull[side] = minimum(hull[side], views.sides[row, side])
            if views.cuts[row, side] != CUT:
                own[side] = minimum(own[side], views.sides[row, side])


@loop
def _first_whole(views: Views, rows: np.ndarray, hull: np.ndarray) -> int:
    """Or -1. A side that may be cut is so if the `hull` of the object goes on past that border."""
    for row in rows:
        whole = True
        for side in range(4):
            kind, goes_on = views.cuts[row, side], hull[side] < views.borders[views.tiles[row], side]
            whole &= kind == OWN or (kind == MAYBE_CUT and not goes_on)
        if whole:
            return signed(row)
    return -1


@loop
def _largest(areas: np.ndarray, rows: np.ndarray) -> int:
    largest = rows[0]
    for row in rows:
        largest = row if areas[row] > areas[largest] else largest
    return signed(largest)
