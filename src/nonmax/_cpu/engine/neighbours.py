"""The tree as the other methods use it: which shapes overlap this one, and by exactly how much?"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, allocate, minimum, on_stack, prefetch, store
from nonmax._cpu.engine.blocks import (
    ALL_LANES,
    BLOCK,
    Rule,
    append_lanes,
    fill,
    may_exceed,
    prefetch_block,
    probe_at,
)
from nonmax._cpu.engine.tree import Tree, build_tree, search, summarise
from nonmax._cpu.interrupts import interrupted
from nonmax._cpu.shapes import Shapes, effort, overlaps

PREFETCH_FROM = 1 << 18  # shapes: fewer stay in the last-level cache


class Index(NamedTuple):
    """A tree over one segment, in which only the shapes marked as present can be found."""

    shapes: Shapes
    rule: Rule
    tree: Tree
    present: np.ndarray  # for each block, the lanes that are present or have such a shape below them
    places: np.ndarray  # of each slot's shape, in the order they were given
    neighbours: np.ndarray  # their slots: with `overlaps`, where that function leaves its answer
    overlaps: np.ndarray
    watch: np.ndarray


@routine
def build_index(shapes: Shapes, rows: np.ndarray, rule: Rule, all_present: bool, watch: np.ndarray) -> Index:
    count, tree = len(rows), build_tree(shapes, rows, rule, watch)
    blocks = signed(tree.levels[-1]) + 1
    work, values = allocate(blocks + 2 * count + LANES, np.uint32), allocate(count + LANES, np.float64)
    present, places, near = work[:blocks], work[blocks : blocks + count], work[blocks + count :]
    for block in range(blocks):
        present[block] = ALL_LANES if all_present else 0
    for place in range(count):
        places[tree.slots[place]] = place
    return Index(shapes, rule, tree, present, places, near, values, watch)


@inline
def toggle(index: Index, slot: int) -> None:
    """Make a shape present or absent."""
    toggle_lanes(index, signed(slot >> 4), 1 << (slot & LANES - 1))


@inline
def toggle_lanes(index: Index, node: int, lanes: int) -> None:
    """Likewise for some lanes of a leaf. A pile is then searched only where any of it is."""
    for level in range(len(index.tree.levels)):
        block = unsigned(index.tree.levels[level] + node)
        index.present[block] ^= lanes
        if index.present[block] & ~lanes or not lanes:
            break
        node, lanes = node >> 4, 1 << (node & LANES - 1)


@inline
def _list_near(index: Index, slot: int) -> int:
    """Write the present slots that may exceed the threshold in `index.neighbours`, and count them."""
    tree, metric, source, lane = index.tree, index.rule.metric, signed(slot >> 4), signed(slot & LANES - 1)
    places, count = search(tree, source, 1 << lane, metric, index.present), 0
    interrupted(index.watch, 1 + len(places))
    if len(tree.slots) > PREFETCH_FROM:
        for place in places:
            prefetch_block(tree.blocks, tree.found[place] >> 4)
            prefetch(tree.rows, tree.found[place] & -LANES)
    probe = probe_at(tree.blocks, source, lane)
    for place in places:
        leaf = signed(tree.found[unsigned(place)] >> 4)
        lanes = may_exceed(tree.blocks, leaf, probe, metric) & index.present[unsigned(leaf)]
        count = append_lanes(index.neighbours, count, lanes, leaf * LANES, 1)
        if len(tree.slots) > PREFETCH_FROM and lanes:  # the whole leaf, since a `refit` may follow
            for other in range(leaf * LANES, _end_of(tree, leaf)):
                prefetch(index.shapes.bounds, 4 * signed(tree.rows[unsigned(other)]))
    return count


@inline
def _end_of(tree: Tree, leaf: int) -> int:
    return minimum((leaf + 1) * LANES, len(tree.slots))


@inline
def neighbours(index: Index, slot: int) -> int:
    """List the present shapes whose overlap with the one in `slot` exceeds the threshold; count them."""
    if interrupted(index.watch, 0):
        return 0
    tree, near, rows = index.tree, index.neighbours, on_stack(np.uint32)
    listed, count = _list_near(index, slot), 0
    for first in range(0, listed, LANES):  # few lanes of a leaf are near, so whole vectors are gathered
        size = minimum(listed - first, LANES)
        if interrupted(index.watch, size * effort(index.shapes)):
            return 0
        for lane in range(size):
            rows[lane] = tree.rows[near[unsigned(first + lane)]]
        values = overlaps(index.shapes, tree.rows[slot], rows[:size], (1 << size) - 1, index.rule.metric)
        store(index.overlaps, first, values)
    for at in range(listed):
        value = index.overlaps[at]
        near[unsigned(count)], index.overlaps[unsigned(count)] = near[at], value
        count += value > index.rule.threshold
    return count


@inline
def closest(index: Index, slot: int) -> int:
    """The slot of the neighbour with the greatest overlap, the first given among equals; or -1."""
    best, most, places = -1, 0.0, index.places
    for near in range(neighbours(index, slot)):
        other, value = signed(index.neighbours[near]), index.overlaps[near]
        if value > most or (value == most and places[other] < places[best]):
            best, most = other, value
    return best


@loop
def refit(index: Index, slot: int) -> None:
    """Bring the tree up to date with a shape that has moved."""
    tree, node = index.tree, signed(slot >> 4)
    rows = tree.rows[node * LANES : _end_of(tree, node)]
    fill(index.shapes, rows, index.rule, tree.frame, tree.blocks[node * BLOCK :])
    for level in range(len(tree.levels) - 1):
        summarise(tree.blocks, tree.levels, level, node)
        node >>= 4
