"""A packed 16-way tree over one segment.

An inner lane holds the bounds and the smallest loose part of the block below it. It is thus just another
box, and the block test that decides the leaves also prunes the tree.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    allocate,
    bit_length,
    greatest,
    least,
    load,
    minimum,
    store,
)
from nonmax._cpu.engine.blocks import (
    BLOCK,
    COLUMNS,
    LOOSE,
    X1,
    X2,
    Y1,
    Y2,
    Frame,
    Rule,
    append_lanes,
    block_count,
    cell,
    fill,
    frame_of,
    may_exceed,
    probe_at,
)
from nonmax._cpu.engine.morton import arrange
from nonmax._cpu.interrupts import interrupted
from nonmax._cpu.shapes import Shapes

AT_ONCE = 1 << 16  # shapes, between looks for Ctrl-C


class Tree(NamedTuple):
    blocks: np.ndarray  # the leaves, a spare one, then each level above them
    levels: np.ndarray  # the first block of each level; the last is the root
    frame: Frame
    rows: np.ndarray  # the row in each slot of the leaves
    slots: np.ndarray  # the slot of each shape, in the order they were given
    found: np.ndarray  # where `search` leaves its answer
    hits: np.ndarray  # its working space


@routine
def build_tree(shapes: Shapes, rows: np.ndarray, rule: Rule, watch: np.ndarray) -> Tree:
    """Once interrupted it leaves the blocks unwritten, but every slot still has its row."""
    count, leaves = len(rows), block_count(len(rows))
    inner = leaves // (LANES - 1) + bit_length(leaves) // 4 + 4  # with the spare leaf, and room to overshoot
    slot_rows = allocate((leaves + 1) * LANES, np.uint32)
    order, slots = arrange(shapes.bounds, rows, slot_rows, watch), allocate(count, np.uint32)
    for slot in range(count):
        slots[order[slot]] = slot
    blocks, frame = allocate((leaves + inner) * BLOCK, np.float32), frame_of(shapes.bounds, rows)
    for start in range(0, count, AT_ONCE):
        part = slot_rows[start : minimum(start + AT_ONCE, count)]
        if not interrupted(watch, block_count(len(part))):
            fill(shapes, part, rule, frame, blocks[start * COLUMNS :])
    work = allocate((leaves + 2 * inner + 1) * LANES, np.uint32)
    levels, hits, found = work[:LANES], work[LANES : (inner + 1) * LANES], work[(inner + 1) * LANES :]
    height = _raise_levels(blocks, leaves, levels)
    return Tree(blocks, levels[:height], frame, slot_rows, slots, found, hits)


@routine
def slot_set(tree: Tree, lanes: int) -> np.ndarray:
    """A set of the tree's slots, a word for each leaf, that starts with these lanes of every leaf."""
    words = allocate(block_count(len(tree.slots)), np.uint32)
    for leaf in range(len(words)):
        words[leaf] = lanes
    return words


@loop
def _raise_levels(blocks: np.ndarray, leaves: int, levels: np.ndarray) -> int:
    levels[0], height, width, free = 0, 1, leaves, leaves + 1
    while width > 1:
        levels[height], last = free, (free + block_count(width) - 1) * BLOCK
        store(blocks, last + X1, np.inf)
        store(blocks, last + Y1, np.inf)
        store(blocks, last + X2, -np.inf)
        store(blocks, last + Y2, -np.inf)
        store(blocks, last + LOOSE, np.inf)
        for node in range(width):
            summarise(blocks, levels, height - 1, node)
        height, width = height + 1, block_count(width)
        free += width
    return height


@loop
def summarise(blocks: np.ndarray, levels: np.ndarray, level: int, node: int) -> None:
    """Write the lane that stands for a node in its parent."""
    child, parent, lane = (levels[level] + node) * BLOCK, levels[level + 1] + (node >> 4), node & LANES - 1
    blocks[cell(parent, lane, X1)] = least(load(blocks, child + X1))
    blocks[cell(parent, lane, Y1)] = least(load(blocks, child + Y1))
    blocks[cell(parent, lane, X2)] = greatest(load(blocks, child + X2))
    blocks[cell(parent, lane, Y2)] = greatest(load(blocks, child + Y2))
    blocks[cell(parent, lane, LOOSE)] = least(load(blocks, child + LOOSE))


@inline
def search(tree: Tree, source: int, lanes: int, metric: int, occupied: np.ndarray | None) -> range:
    """Find the leaves where the `lanes` of the block `source` may exceed the threshold.

    `occupied` may limit the search: for each block, the lanes that are worth entering.
    Returns a range of places in `tree.found`, which hold `leaf * 16 + lane`, lane by lane. All the lanes
    descend together, a level at a time and with no branch on the data, so their cache misses overlap.
    """
    found, first, last = tree.found, 0, append_lanes(tree.found, 0, lanes, 0, 1)
    for level in range(len(tree.levels) - 1, 0, -1):
        base, end = signed(tree.levels[level]), last
        for place in range(first, end):
            meeting = signed(found[unsigned(place)])
            probe = probe_at(tree.blocks, source, meeting & LANES - 1)
            node = base + (meeting >> 4)
            hits = may_exceed(tree.blocks, node, probe, metric)
            tree.hits[unsigned(place)] = hits if occupied is None else hits & occupied[unsigned(node)]
        for place in range(first, end):
            meeting, hits = signed(found[unsigned(place)]), signed(tree.hits[unsigned(place)])
            last = append_lanes(found, last, hits, (meeting >> 4 << 8) + (meeting & LANES - 1), LANES)
        first = end
    return range(first, last)
