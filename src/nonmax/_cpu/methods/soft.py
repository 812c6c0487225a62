"""Soft-NMS and Matrix NMS: overlap lowers a score instead of removing the shape."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Vector,
    allocate,
    bits,
    greatest,
    least,
    load,
    lowest_bit,
    maximum,
    prefetch,
    scratch,
    store,
    where,
)
from nonmax._cpu.compiler.types import Doubles, Integers, Rows
from nonmax._cpu.engine.blocks import Rule, block_count
from nonmax._cpu.engine.neighbours import (
    PREFETCH_FROM,
    Index,
    build_index,
    neighbours,
    toggle,
    toggle_lanes,
)
from nonmax._cpu.engine.rank import rank_chosen, segments
from nonmax._cpu.engine.tree import Tree
from nonmax._cpu.exponential import exp
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes import Geometry

LINEAR = 0.0  # in place of sigma
OUT = -1.0  # in place of a score


class Tournament(NamedTuple):
    """For each lane of the tree, the best score below it and its shape's place in the segment."""

    scores: np.ndarray
    places: np.ndarray  # each above its slot, in one int64


@kernel
def soft(
    shapes: Geometry,
    labels: Integers,
    rows: Rows,
    rule: Rule,
    sigma: float,
    score_threshold: float,
    limit: int,
    scores: Doubles,
) -> None:
    """Decay the `scores` of the rising `rows`. At most `limit` of a label are picked; the others get NaN."""
    (members, _, edges), watch = segments(labels, rows), start_watch()
    for segment in range(len(edges) - 1):
        start, stop = edges[segment], edges[segment + 1]
        if stop - start == 1:  # common, and not worth a tree
            continue
        index = build_index(shapes, members[start:stop], rule, True, watch)
        size = (index.tree.levels[-1] + 1) * LANES
        best = Tournament(scratch(size, np.float64), scratch(size, np.int64))
        _enter(index.tree, best, scores)
        _pick_in_turn(index, best, sigma, score_threshold, limit, scores)


@loop
def _enter(tree: Tree, best: Tournament, scores: np.ndarray) -> None:
    for lane in range(len(best.scores)):
        best.scores[lane], best.places[lane] = OUT, 0
    for place in range(len(tree.slots)):
        slot = tree.slots[place]
        best.scores[slot], best.places[slot] = scores[tree.rows[slot]], place << 32 | slot
        scores[tree.rows[slot]] = np.nan
    for leaf in range(block_count(len(tree.slots))):
        _update_to_root(tree, best, leaf)


@loop
def _pick_in_turn(
    index: Index, best: Tournament, sigma: float, score_threshold: float, limit: int, final: np.ndarray
) -> None:
    """Scores only fall, so an outdated result is at worst too high, and is updated once it is on top."""
    tree, now, slot = index.tree, best.scores, 0
    while limit > 0 and not interrupted(index.watch, 0):
        score, place = _update_to_root(tree, best, slot >> 4)
        if score == OUT:
            return
        slot = place & (1 << 32) - 1
        if now[slot] == score:
            final[tree.rows[slot]], now[slot], limit = score, OUT, limit - 1
            toggle(index, slot)
            _decay_neighbours(index, best, slot, sigma, score_threshold)


@inline
def _decay_neighbours(
    index: Index, best: Tournament, slot: int, sigma: float, score_threshold: float
) -> None:
    """Neighbours come leaf by leaf. Their list is overwritten by that of their leaves, which are updated."""
    tree, now, near, factors = index.tree, best.scores, index.neighbours, index.overlaps
    count, leaves, last = neighbours(index, slot), 0, -1
    for at in range(count if len(tree.slots) > PREFETCH_FROM else 0):
        prefetch(now, near[at])
        prefetch(best.places, near[at])
    for first in range(0, count, LANES):
        store(factors, first, decay(load(factors, first), sigma))
    for at in range(count):
        other = near[at]
        after, leaf = now[other] * factors[at], signed(other >> 4)
        now[other] = where(after >= score_threshold, after, OUT)
        near[unsigned(leaves)], leaves, last = leaf, leaves + (leaf != last), leaf
    for at in range(leaves):
        leaf = signed(near[at])
        toggle_lanes(index, leaf, index.present[leaf] & bits(load(now, leaf * LANES) < 0))
        _update(tree, best, 0, leaf)


@inline
def decay(overlaps: Vector, sigma: float) -> Vector:
    """What each overlap multiplies a score by."""
    return 1 - overlaps if sigma == LINEAR else exp(overlaps * overlaps / -sigma)


@inline
def _update_to_root(tree: Tree, best: Tournament, leaf: int) -> tuple[float, int]:
    for level in range(len(tree.levels) - 1):
        _update(tree, best, level, leaf >> 4 * level)
    return _update(tree, best, len(tree.levels) - 1, 0)


@inline
def _update(tree: Tree, best: Tournament, level: int, node: int) -> tuple[float, int]:
    """The best score in a node, and its place. They go on to the node's parent."""
    at = (tree.levels[unsigned(level)] + node) * LANES
    scores = load(best.scores, at)
    score = greatest(scores)
    tied = bits(scores >= score)
    if tied & tied - 1:
        place = least(where(scores >= score, load(best.places, at), 1 << 62))
    else:
        place = best.places[unsigned(at + lowest_bit(tied))]
    if level + 1 < len(tree.levels):
        lane = unsigned(tree.levels[unsigned(level + 1)] * LANES + node)
        best.scores[lane], best.places[lane] = score, place
    return score, place


@kernel
def remaining(scores: Doubles, score_threshold: float) -> np.ndarray:
    """The rows whose decayed scores pass, best first."""
    passes = scratch(len(scores), np.bool_)
    for row in range(len(scores)):
        passes[row] = scores[row] >= score_threshold
    return rank_chosen(passes, scores)


@kernel
def matrix(
    shapes: Geometry,
    labels: Integers,
    rows: Rows,
    rule: Rule,
    sigma: float,
    scores: Doubles,
) -> None:
    """Decay the `scores` of the ranked `rows`."""
    (members, _, edges), watch = segments(labels, rows), start_watch()
    for segment in range(len(edges) - 1):
        index = build_index(shapes, members[edges[segment] : edges[segment + 1]], rule, False, watch)
        _decay_once(index, scores, sigma, allocate(len(index.tree.slots), np.float64))


@loop
def _decay_once(index: Index, scores: np.ndarray, sigma: float, covered: np.ndarray) -> None:
    """A shape pays for its worst overlap with one above it, less what that one is itself `covered` by."""
    for at in range(len(index.tree.slots)):
        if interrupted(index.watch, 0):
            return
        slot, largest, penalty = index.tree.slots[at], 0.0, 0.0
        for near in range(neighbours(index, slot)):
            squared = index.overlaps[near] * index.overlaps[near]
            largest = maximum(largest, squared)
            penalty = maximum(penalty, squared - covered[index.neighbours[near]])
        covered[slot], row = largest, index.tree.rows[slot]
        scores[row] *= math.exp(-penalty / sigma)
        toggle(index, slot)
