"""The views of a tiled scene: which are of one object, and which of those show it best?"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, routine, signed
from nonmax._cpu.compiler.intrinsics import allocate, maximum, minimum, on_stack
from nonmax._cpu.compiler.types import Bools, Doubles, DoubleTable, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import build_index, neighbours, toggle
from nonmax._cpu.engine.rank import rank, segments
from nonmax._cpu.engine.sort import sort
from nonmax._cpu.engine.sweep import bit_at
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.methods.outline_views import OutlineViews
from nonmax._cpu.methods.scenes import length_at
from nonmax._cpu.methods.views import CUT, MAYBE_CUT, OWN, Views

SAME_PLACE = 0.05  # of an object's side: a cut this close to a side that another tile saw hides nothing
CONFIDENT, FAINT = 0.3, 0.1  # of the best score: enough to stand for an object; too little to add to it
STILL_CUT = 0.4  # of its score: what an object keeps if even the union of its pieces ends at a cut
UNCONFIRMED = 0.7  # and if it is in pieces, though one tile is the whole scene
ENOUGH = 32  # matches, after which a view is compared no further: a pile would need N squared


@kernel
def matches(views: Views | OutlineViews, labels: Integers, rows: Rows, rule: Rule) -> np.ndarray:
    """(M, 3): the two rows and the overlap of each match. Each of `rows` is compared with those after it."""
    (members, _, edges), watch = segments(labels, rows), start_watch()
    found = [0.0][:0]
    for segment in range(len(edges) - 1):
        if edges[segment + 1] - edges[segment] == 1:  # common, and not worth a tree
            continue
        index = build_index(views, members[edges[segment] : edges[segment + 1]], rule, True, watch)
        counts = np.zeros(len(index.tree.slots), np.uint8)
        for slot in index.tree.slots:
            if not bit_at(index.present, slot):
                continue
            toggle(index, slot)
            for near in range(neighbours(index, slot)):
                other, overlap = index.neighbours[near], index.overlaps[near]
                found.append(index.tree.rows[slot])
                found.append(index.tree.rows[other])
                found.append(overlap)
                counts[other] += 1
                if counts[other] == ENOUGH:
                    toggle(index, other)
    return np.array(found).reshape(-1, 3)


@kernel
def link(pairs: DoubleTable, scores: Doubles, rows: Rows, tiles: Integers) -> tuple[np.ndarray, np.ndarray]:
    """Join the matches among the ranked `rows`, unless an object would get two rows of one tile.

    Returns each row's object, named by one of its rows; and which pairs were joined.
    """
    count, used = len(scores), np.zeros(len(pairs), np.bool_)
    objects, after, sizes = np.arange(count), np.arange(count), np.ones(count, np.int64)
    taken = {-1}  # object * count + tile, for all its rows but the one that names it
    watch = start_watch()
    for pair in _closest_first(pairs, scores, rows):
        if interrupted(watch, 1):
            break
        a, b = objects[int(pairs[pair, 0])], objects[int(pairs[pair, 1])]
        large, small = (a, b) if sizes[a] >= sizes[b] else (b, a)
        row, used[pair] = small, True
        for _ in range(sizes[small]):
            if tiles[row] == tiles[large] or large * count + tiles[row] in taken:
                used[pair] = False
                break
            row = after[row]  # which leads round the rows of an object
        if used[pair]:
            for _ in range(sizes[small]):
                taken.add(large * count + tiles[row])
                objects[row], row = large, after[row]
            after[a], after[b], sizes[large] = after[b], after[a], sizes[a] + sizes[b]
    return objects, used


@routine
def _closest_first(pairs: np.ndarray, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By overlap, then rank. Faint matches come last, so as not to take a confident one's place."""
    ranks, keys = allocate(len(scores), np.int64), allocate(len(pairs), np.int64)
    order = allocate(len(pairs), np.uint32)
    for at in range(len(rows)):
        ranks[rows[at]] = at
    for pair in range(len(pairs)):
        a, b = ranks[int(pairs[pair, 0])], ranks[int(pairs[pair, 1])]
        keys[pair], order[pair] = minimum(a, b) * len(rows) + maximum(a, b), pair
    sort(keys, order)
    rank(pairs[:, 2].copy(), order)
    for at in range(len(order)):
        one, other = scores[int(pairs[order[at], 0])], scores[int(pairs[order[at], 1])]
        keys[at] = minimum(one, other) < _share_of(maximum(one, other), FAINT)
    sort(keys, order)
    return order


class Choices(NamedTuple):
    """By row. A row of no object has -1."""

    best: Integers  # the top-ranked row of its object
    picks: Integers  # the row that shows its object best
    parts: Integers  # the same, but only if it is a part of its object's shape
    scores: Doubles  # of a best row: its object's
    still_cut: Bools  # of a best row: is even the union of the pieces cut?


@kernel
def choose(
    views: Views,
    scores: Doubles,
    objects: Integers,
    rows: Rows,
    has_whole_image: Bools,
    suppressors: Integers,
) -> tuple[np.ndarray, ...]:
    """The fields of `Choices`, for the ranked `rows` and for those that have `suppressors` among them."""
    none = np.full(len(scores), -1, np.int64)
    out = Choices(none, none.copy(), none.copy(), scores.copy(), np.zeros(len(scores), np.bool_))
    (members, _, edges), watch = segments(objects, rows), start_watch()
    for segment in range(len(edges) - 1):
        if interrupted(watch, 1):
            break
        _choose(views, scores, members[edges[segment] : edges[segment + 1]], has_whole_image, out)
    for row in range(len(suppressors)):
        if suppressors[row] >= 0:
            out.best[row] = out.best[suppressors[row]]
    return out.best, out.picks, out.parts, out.scores, out.still_cut


@inline
def _choose(
    views: Views, scores: np.ndarray, rows: np.ndarray, has_whole_image: np.ndarray, out: Choices
) -> None:
    """For one object: its best whole view; or else its pieces, and of those the largest."""
    best, hull, own = rows[0], on_stack(np.float64), on_stack(np.float64)
    confident = rows[: _count_from(CONFIDENT, scores, rows)]
    _enclose(views, confident, hull, own)
    pick = _first_whole(views, confident, hull)
    if pick < 0:
        pick, pieces = _largest(views.areas, confident), rows[: _count_from(FAINT, scores, rows)]
        _enclose(views, pieces, hull, own)
        for side in range(4):
            out.still_cut[best] |= own[side] - hull[side] > SAME_PLACE * length_at(hull, side)
        # Pieces are less often right if a tile that should have seen more of their object did not.
        share = STILL_CUT if out.still_cut[best] else 1.0
        out.scores[best] *= share * UNCONFIRMED if has_whole_image[views.tiles[best]] else share
        for row in pieces:
            out.parts[row] = pick
    out.parts[pick] = pick
    for row in rows:
        out.best[row], out.picks[row] = best, pick


@inline
def _share_of(score: float, share: float) -> float:
    """Of a negative score, as much more."""
    return minimum(score * share, score / share)


@inline
def _count_from(share: float, scores: np.ndarray, rows: np.ndarray) -> int:
    """How many of the ranked rows have this share of the best score."""
    least, count = _share_of(scores[rows[0]], share), 1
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
