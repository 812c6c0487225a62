"""The tree as the other methods use it: which shapes overlap this one, and by exactly how much?"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, allocate, minimum, on_stack
from nonmax._cpu.engine.blocks import ALL_LANES, BLOCK, Rule, append_lanes, fill, may_exceed, probe_at
from nonmax._cpu.engine.tree import Tree, build_tree, search, summarise
from nonmax._cpu.interrupts import interrupted
from nonmax._cpu.shapes import Shapes, overlaps


class Index(NamedTuple):
    """A tree over one segment, in which only the shapes marked as present can be found."""

    shapes: Shapes
    rule: Rule
    tree: Tree
    present: np.ndarray  # for each block, the lanes that are present or have such a shape below them
    places: np.ndarray  # of each slot's shape, in the order they were given
    slots: np.ndarray  # with `overlaps`, where `neighbours` leaves its answer; padded for a vector
    overlaps: np.ndarray
    watch: np.ndarray


@routine
def build_index(shapes: Shapes, rows: np.ndarray, rule: Rule, all_present: bool, watch: np.ndarray) -> Index:
    count, tree = len(rows), build_tree(shapes, rows, rule)
    blocks = signed(tree.levels[-1]) + 1
    work, values = allocate(blocks + 2 * (count + LANES), np.uint32), allocate(count + LANES, np.float64)
    present, places, slots = work[:blocks], work[blocks : blocks + count], work[blocks + count :]
    for block in range(blocks):
        present[block] = ALL_LANES if all_present else 0
    for place in range(count):
        places[tree.slots[place]] = place
    return Index(shapes, rule, tree, present, places, slots, values, watch)


@inline
def toggle(index: Index, slot: int) -> None:
    """Make a shape present or absent. A pile is then searched only where any of it is."""
    lane = signed(slot)
    for level in range(len(index.tree.levels)):
        block, bit = unsigned(index.tree.levels[level] + (lane >> 4)), 1 << (lane & LANES - 1)
        index.present[block] ^= bit
        if index.present[block] & ~bit:
            break
        lane >>= 4


@inline
def neighbours(index: Index, slot: int) -> int:
    """List the present shapes whose overlap with the one in `slot` exceeds the threshold; count them."""
    tree, slots, (threshold, metric, _) = index.tree, index.slots, index.rule
    if interrupted(index.watch, 1):
        return 0
    home, lane, near, count = signed(slot >> 4), signed(slot & LANES - 1), 0, 0
    probe, rows, values = probe_at(tree.blocks, home, lane), on_stack(np.uint32), on_stack(np.float64)
    for place in search(tree, home, 1 << lane, metric, index.present):
        leaf = signed(tree.found[unsigned(place)] >> 4)
        lanes = may_exceed(tree.blocks, leaf, probe, metric) & index.present[unsigned(leaf)]
        near = append_lanes(slots, near, lanes, leaf * LANES, 1)
    for first in range(0, near, LANES):
        size = minimum(near - first, LANES)
        if interrupted(index.watch, size):
            return 0
        for at in range(size):
            rows[at] = tree.rows[slots[unsigned(first + at)]]
        overlaps(index.shapes, tree.rows[slot], rows[:size], metric, values)
        for at in range(size):
            slots[unsigned(count)], index.overlaps[unsigned(count)] = slots[unsigned(first + at)], values[at]
            count += values[at] > threshold
    return count


@inline
def closest(index: Index, slot: int) -> int:
    """The slot of the neighbour with the greatest overlap, the first given among equals; or -1."""
    best, most, places = -1, 0.0, index.places
    for near in range(neighbours(index, slot)):
        other, value = signed(index.slots[near]), index.overlaps[near]
        if value > most or (value == most and places[other] < places[best]):
            best, most = other, value
    return best


@loop
def refit(index: Index, slot: int) -> None:
    """Bring the tree up to date with a shape that has moved."""
    tree, node = index.tree, signed(slot >> 4)
    rows = tree.rows[node * LANES : minimum((node + 1) * LANES, len(tree.slots))]
    fill(index.shapes, rows, index.rule, tree.frame, tree.blocks[node * BLOCK :])
    for level in range(len(tree.levels) - 1):
        summarise(tree.blocks, tree.levels, level, node)
        node >>= 4
