"""The views of a tiled scene: which are of one object, and which of those show it best?"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, signed
from nonmax._cpu.compiler.intrinsics import minimum, on_stack
from nonmax._cpu.compiler.types import Bools, Doubles, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import build_index, neighbours, toggle
from nonmax._cpu.engine.rank import segments
from nonmax._cpu.engine.sweep import bit_at
from nonmax._cpu.methods.outline_views import OutlineViews
from nonmax._cpu.methods.views import CUT, MAYBE_CUT, OWN, Views, length_at

SAME_PLACE = 0.05  # of an object's side: a cut this close to a side that another tile saw hides nothing
CONFIDENT, FAINT = 0.3, 0.1  # of the best score: enough to stand for an object; too little to add to it
ENOUGH = 32  # matches, after which a view is compared no further: a pile would need N squared


@kernel
def matches(views: Views | OutlineViews, labels: Integers, rows: Rows, rule: Rule) -> np.ndarray:
    """(M, 3): the two rows and the overlap of each match. Each of `rows` is compared with those after it."""
    members, _, edges = segments(labels, rows)
    found = [0.0][:0]
    for segment in range(len(edges) - 1):
        if edges[segment + 1] - edges[segment] == 1:  # common, and not worth a tree
            continue
        index = build_index(views, members[edges[segment] : edges[segment + 1]], rule, True)
        counts = np.zeros(len(index.slots), np.uint8)
        for slot in index.tree.slots:
            if not bit_at(index.present, slot):
                continue
            toggle(index, slot)
            for near in range(neighbours(index, slot)):
                other, overlap = index.slots[near], index.overlaps[near]
                found.append(index.tree.rows[slot])
                found.append(index.tree.rows[other])
                found.append(overlap)
                counts[other] += 1
                if counts[other] == ENOUGH:
                    toggle(index, other)
    return np.array(found).reshape(-1, 3)


@kernel
def link(ones: Integers, others: Integers, tiles: Integers, objects: Integers) -> np.ndarray:
    """Join the pairs in turn, unless an object would get two rows of one tile. Returns which were used.

    `objects` names each row's object by one of its rows, and starts as 0, 1, 2...
    """
    count, used = len(objects), np.zeros(len(ones), np.bool_)
    after, sizes = objects.copy(), np.ones(count, np.int64)  # `after` leads round the rows of each object
    taken = {-1}  # object * count + tile, for all its rows but the one that names it
    for pair in range(len(ones)):
        a, b = objects[ones[pair]], objects[others[pair]]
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
    in_pieces: Bools  # of a best row: has its object no whole view?
    still_cut: Bools  # of a best row: is even the union of the pieces cut?


@kernel
def choose(
    views: Views, scores: Doubles, areas: Doubles, objects: Integers, rows: Rows, out: Choices
) -> None:
    """Fill in `out` for the ranked `rows`."""
    members, _, edges = segments(objects, rows)
    for segment in range(len(edges) - 1):
        _choose(views, scores, areas, members[edges[segment] : edges[segment + 1]], out)


@inline
def _choose(views: Views, scores: np.ndarray, areas: np.ndarray, rows: np.ndarray, out: Choices) -> None:
    """For one object: its best whole view; or else its pieces, and of those the largest."""
    hull, own = on_stack(np.float64), on_stack(np.float64)
    confident = rows[: _count_from(CONFIDENT, scores, rows)]
    _enclose(views, confident, hull, own)
    pick = _first_whole(views, confident, hull)
    out.in_pieces[rows[0]] = pick < 0
    if pick < 0:
        pick, pieces = _largest(areas, confident), rows[: _count_from(FAINT, scores, rows)]
        _enclose(views, pieces, hull, own)
        for side in range(4):
            out.still_cut[rows[0]] |= own[side] - hull[side] > SAME_PLACE * length_at(hull, side)
        for row in pieces:
            out.parts[row] = True
    out.parts[pick] = True
    for row in rows:
        out.best[row], out.picks[row] = rows[0], pick


@inline
def _count_from(share: float, scores: np.ndarray, rows: np.ndarray) -> int:
    """How many of the ranked rows have this share of the best score, or of a negative one this much more."""
    least, count = minimum(scores[rows[0]] * share, scores[rows[0]] / share), 1
    while count < len(rows) and scores[rows[count]] >= least:
        count += 1
    return count


@inline
def _enclose(views: Views, rows: np.ndarray, hull: np.ndarray, own: np.ndarray) -> None:
    """The outermost sides: of all, and of those that are not cuts."""
    for side in range(4):
        hull[side] = own[side] = np.inf
        for row in rows:
            hull[side] = minimum(hull[side], views.sides[row, side])
            if views.cuts[row, side] != CUT:
                own[side] = minimum(own[side], views.sides[row, side])


@inline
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


@inline
def _largest(areas: np.ndarray, rows: np.ndarray) -> int:
    largest = rows[0]
    for row in rows:
        largest = row if areas[row] > areas[largest] else largest
    return signed(largest)
