"""The tree as the other methods use it: which shapes overlap this one, and by exactly how much?"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import ALL_LANES, BLOCK, Rule, block_count, fill, may_exceed, probe_at
from nonmax._cpu.jit import inline, loop, routine, signed, unsigned
from nonmax._cpu.machine import lowest_bit
from nonmax._cpu.memory import allocate
from nonmax._cpu.shapes import Shapes, overlap
from nonmax._cpu.simd import LANES, minimum
from nonmax._cpu.tree import Tree, plant, search, summarise


class Survey(NamedTuple):
    """A tree over one contest, in which only the shapes marked as present can be found."""

    shapes: Shapes
    rule: Rule
    tree: Tree
    present: np.ndarray  # a word for each leaf
    slots: np.ndarray  # with `overlaps`, where `neighbours` leaves its answer
    overlaps: np.ndarray


@routine
def survey(shapes: Shapes, rows: np.ndarray, rule: Rule, all_present: bool) -> Survey:
    count, tree = len(rows), plant(shapes, rows, rule)
    present = allocate(block_count(count), np.uint32)
    for leaf in range(len(present)):
        present[leaf] = ALL_LANES if all_present else 0
    return Survey(shapes, rule, tree, present, allocate(count, np.uint32), allocate(count, np.float64))


@inline
def toggle(scene: Survey, slot: int) -> None:
    scene.present[slot >> 4] ^= 1 << (slot & LANES - 1)


@inline
def neighbours(scene: Survey, slot: int) -> int:
    """List the present shapes whose overlap with the one in `slot` exceeds the threshold; count them."""
    tree, (threshold, metric, _), count = scene.tree, scene.rule, 0
    home, lane, row = signed(slot >> 4), signed(slot & LANES - 1), tree.rows[slot]
    probe = probe_at(tree.blocks, home, lane)
    for place in search(tree, home, 1 << lane, metric):
        leaf = signed(tree.found[unsigned(place)] >> 4)
        lanes = may_exceed(tree.blocks, leaf, probe, metric) & scene.present[unsigned(leaf)]
        while lanes:
            other = unsigned(leaf * LANES + lowest_bit(lanes))
            lanes &= lanes - 1
            value = overlap(scene.shapes, row, tree.rows[other], metric)
            scene.slots[unsigned(count)], scene.overlaps[unsigned(count)] = other, value
            count += value > threshold
    return count


@inline
def closest(scene: Survey, slot: int) -> int:
    """The slot of the neighbour with the greatest overlap, the lowest row among equals; or -1."""
    best, most, rows = -1, 0.0, scene.tree.rows
    for near in range(neighbours(scene, slot)):
        other, value = signed(scene.slots[near]), scene.overlaps[near]
        if value > most or (value == most and rows[other] < rows[best]):
            best, most = other, value
    return best


@loop
def refit(scene: Survey, slot: int) -> None:
    """Bring the tree up to date with a shape that has moved."""
    tree, node = scene.tree, signed(slot >> 4)
    rows = tree.rows[node * LANES : minimum((node + 1) * LANES, len(tree.slots))]
    fill(scene.shapes, rows, scene.rule, tree.origin, tree.blocks[node * BLOCK :])
    for level in range(len(tree.levels) - 1):
        summarise(tree.blocks, tree.levels, level, node)
        node >>= 4
