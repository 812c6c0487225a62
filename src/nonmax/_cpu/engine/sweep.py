"""Greedy NMS, a block at a time: take the best 16 left, keep those that none of them suppresses, remove
every shape that a kept one overlaps, and repeat.

A set of a block's lanes, such as those that are left, is the bits of a word.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    at_least,
    bit_count,
    lowest_bit,
    maximum,
    on_stack,
    repeat,
)
from nonmax._cpu.engine.blocks import (
    ALL_LANES,
    BLOCK,
    UNCACHED,
    Rule,
    append_lanes,
    block_count,
    boxes_in,
    cell,
    excess,
    may_exceed,
    prefetch_block,
    probe_at,
    verdicts,
)
from nonmax._cpu.engine.tree import Tree, search
from nonmax._cpu.interrupts import interrupted
from nonmax._cpu.shapes import Shapes, effort, overlap
from nonmax._cpu.shapes.upright import IOS


class Packed(NamedTuple):
    """Shapes in blocks, and the rule that they are tested by."""

    shapes: Shapes
    rule: Rule
    blocks: np.ndarray
    rows: np.ndarray  # the row in each slot
    suppressors: np.ndarray  # unless empty, a removed row's entry is set to the row that removed it
    watch: np.ndarray


@loop
def sweep_tree(packed: Packed, tree: Tree, limit: int, left: np.ndarray, kept: np.ndarray) -> int:
    """For one segment, whose `tree.slots` are in rank order. Lists the ranks `kept`, and counts them."""
    best, at, count = on_stack(np.uint32), 0, 0
    while at < len(tree.slots) and count < limit:
        lanes, at = take_best(packed, tree, left, at, best)
        count += keep_and_suppress(packed, tree, best, lanes, left, kept[count:])
    return count


@loop
def sweep_flat(packed: Packed, edges: np.ndarray, limit: int, cells: np.ndarray) -> int:
    """For small segments, whose slots are in rank order. Each block meets all that is kept so far at once.

    Lists the slots that are kept in `cells`, and counts them. Until the end, it holds their cells.
    """
    count = 0
    for segment in range(len(edges) - 1):
        start, stop, first = signed(edges[segment]) - edges[0], signed(edges[segment + 1]) - edges[0], count
        lanes = ALL_LANES << (start & LANES - 1)
        for block in range(start >> 4, block_count(stop)):
            lanes &= ALL_LANES >> maximum((block + 1) * LANES - stop, 0)
            if count > first:
                lanes = _not_suppressed(packed, block, lanes, cells[first:count])
            count = append_lanes(cells, count, _keep_within(packed, block, lanes), block * BLOCK, 1)
            if count - first >= limit:
                break
            lanes = ALL_LANES
    for at in range(count):
        block, lane = divmod(cells[at], np.uint32(BLOCK))
        cells[at] = block * LANES + lane
    return count


@inline
def take_best(packed: Packed, tree: Tree, left: np.ndarray, at: int, best: np.ndarray) -> tuple[int, int]:
    """Copy the best shapes left, from rank `at` on, into the tree's spare leaf, and their ranks into `best`.

    Returns the lanes that they fill, and the rank to go on from.
    """
    blocks, spare, count = packed.blocks, block_count(len(tree.slots)), 0
    if interrupted(packed.watch, 4 * LANES):
        return 0, len(tree.slots)
    while at < len(tree.slots) and count < LANES:
        best[unsigned(count)] = at
        count += bit_at(left, tree.slots[unsigned(at)])
        at += 1
    for lane in range(count):
        slot = signed(tree.slots[best[lane]])
        packed.rows[spare * LANES + lane] = packed.rows[slot]
        for column in range(0, BLOCK, LANES):
            blocks[cell(spare, lane, column)] = blocks[cell(slot >> 4, slot & LANES - 1, column)]
    return (1 << count) - 1, at


@inline
def keep_and_suppress(
    packed: Packed, tree: Tree, best: np.ndarray, lanes: int, left: np.ndarray, kept: np.ndarray
) -> int:
    """Decide these `lanes` of the spare leaf, list the ranks `kept`, and remove what they overlap."""
    spare, count = block_count(len(tree.slots)), 0
    chosen = _keep_within(packed, spare, lanes)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        rank = kept[unsigned(count)] = best[unsigned(lane)]
        left[tree.slots[rank] >> 4] ^= 1 << (tree.slots[rank] & LANES - 1)
        count += chosen >> lane & 1
    _suppress_neighbours(packed, tree, spare, chosen, left)
    return count


@inline
def bit_at(words: np.ndarray, slot: int) -> int:
    return words[unsigned(slot >> 4)] >> (slot & LANES - 1) & 1


@inline
def _keep_within(packed: Packed, block: int, lanes: int) -> int:
    """NMS among some lanes of one block, which are in rank order. Returns those kept."""
    boxes, waiting = boxes_in(packed.blocks, block * BLOCK), lanes
    while waiting & waiting - 1:  # a removed lane too is tested, in vain: so no test waits for the one before
        lane = lowest_bit(waiting)
        waiting &= waiting - 1
        outcome = verdicts(packed.blocks, block, excess(boxes, probe_at(packed.blocks, block, lane)))
        below = waiting & lanes & -(lanes >> lane & 1)
        spared, ambiguous = _apply(packed, outcome, below)
        lanes ^= below ^ spared
        if ambiguous:
            lanes ^= _suppressed_exactly(packed, block, lane, block, ambiguous)
    return lanes


@inline
def _suppress_neighbours(packed: Packed, tree: Tree, source: int, kept: int, left: np.ndarray) -> None:
    blocks, found, count = packed.blocks, tree.found, 0
    for place in search(tree, source, kept, packed.rule.metric, None):  # drop empty leaves without a branch
        meeting = found[unsigned(count)] = found[unsigned(place)]
        count += left[unsigned(meeting >> 4)] != 0
    for place in range(count if len(tree.slots) > UNCACHED else 0):
        prefetch_block(blocks, found[place] >> 4)
    for place in range(count):
        leaf, lane = signed(found[place] >> 4), signed(found[place] & LANES - 1)
        over = excess(boxes_in(blocks, leaf * BLOCK), probe_at(blocks, source, lane))
        lanes, ambiguous = _apply(packed, verdicts(blocks, leaf, over), signed(left[unsigned(leaf)]))
        if ambiguous:
            lanes ^= _suppressed_exactly(packed, source, lane, leaf, ambiguous)
        left[unsigned(leaf)] = lanes


@inline
def _not_suppressed(packed: Packed, block: int, lanes: int, kept: np.ndarray) -> int:
    """Those of a block's `lanes` that no shape in the cells `kept` suppresses."""
    lanes, ambiguous = _apply(packed, _test_all(packed.blocks, block, kept), lanes)
    for at in range(len(kept) if ambiguous else 0):
        source, lane = divmod(signed(kept[at]), BLOCK)
        lanes ^= _suppressed_exactly(packed, source, lane, block, ambiguous & lanes)
    return lanes


@loop
def _test_all(blocks: np.ndarray, block: int, kept: np.ndarray) -> int:
    """The verdicts in a block of all the shapes in the cells `kept`."""
    boxes, over = boxes_in(blocks, block * BLOCK), repeat(np.float32(0))
    for at in range(len(kept)):
        over = at_least(excess(boxes, probe_at(blocks, 0, signed(kept[at]))), over)
    return verdicts(blocks, block, over)


@inline
def _apply(packed: Packed, outcome: int, lanes: int) -> tuple[int, int]:
    """The `lanes` that some verdicts do not surely remove, and those of them that they leave ambiguous."""
    lanes &= ~(outcome >> LANES)
    return lanes, lanes if packed.rule.metric == IOS else lanes & outcome


@inline
def _suppressed_exactly(packed: Packed, source: int, lane: int, target: int, ambiguous: int) -> int:
    """The `ambiguous` lanes of the block `target` that one kept shape removes."""
    probe = probe_at(packed.blocks, source, lane)
    near = may_exceed(packed.blocks, target, probe, packed.rule.metric) & ambiguous
    if not near:
        return 0
    if interrupted(packed.watch, bit_count(near) * effort(packed.shapes)):
        return near
    kept, neighbours = packed.rows[source * LANES + lane], packed.rows[target * LANES :]
    return _exceeding(packed.shapes, packed.rule, kept, neighbours, near, packed.suppressors)


@loop
def _exceeding(
    shapes: Shapes, rule: Rule, kept: int, neighbours: np.ndarray, lanes: int, suppressors: np.ndarray
) -> int:
    """The `lanes` whose overlap with the row `kept` is over the threshold, by the float64 rule."""
    removed = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        exceeds = overlap(shapes, kept, neighbours[unsigned(lane)], rule.metric) > rule.threshold
        removed |= exceeds << lane
        if len(suppressors) and exceeds:
            suppressors[neighbours[lane]] = kept
    return removed
