"""Hard NMS. Settle the 16 best undecided shapes among themselves, then let the winners strike the rest."""

import os
from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import ALL_LANES, BLOCK, Rule, block_count, cell, may_exceed, pack, probe_at, verdicts
from nonmax._cpu.jit import inline, kernel, loop, routine
from nonmax._cpu.machine import bit_count, lowest_bit
from nonmax._cpu.memory import allocate, scratch
from nonmax._cpu.overlap import IOS, IOU
from nonmax._cpu.ranking import contests, rank
from nonmax._cpu.screening import MAX_BOXES, first_fault, select
from nonmax._cpu.shapes import Shapes, Upright, overlap
from nonmax._cpu.simd import LANES, cast
from nonmax._cpu.tree import Tree, plant, search

TREE_FROM = int(
    os.environ.get("TF", 4096)
)  # shapes in one contest; fewer are swept faster than a tree is built


class Field(NamedTuple):
    """Shapes in blocks, and a word for each block that says which of them are still undecided."""

    shapes: Shapes
    rule: Rule
    blocks: np.ndarray
    rows: np.ndarray
    alive: np.ndarray
    removers: np.ndarray


@kernel
def suppress_boxes(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, threshold: float, floor: float, limit: int
) -> np.ndarray | None:
    """All of NMS by IoU on one group of corner boxes, in a single call. None if the input is at fault."""
    count, floor = len(scores), cast(floor, scores.dtype)
    fits = (
        boxes.shape[0] == count <= MAX_BOXES
        and boxes.shape[1] == 4
        and (len(labels) == count or len(labels) == 0)
    )
    if not (fits and 0 <= threshold <= 1 and floor == floor and limit >= 0):
        return None
    if first_fault(boxes, scores, floor) >= 0:
        return None
    rows = scratch(count, np.uint32)
    rows, rule = rows[: select(scores, floor, rows)], Rule(threshold, np.int64(IOU), np.bool_(True))
    rank(scores, rows)
    return _best_survivors(Upright(boxes), labels, rows, rule, limit, limit, scratch(0, np.int64))[:limit]


@kernel
def suppress(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    each: int,
    in_all: int,
    removers: np.ndarray,
) -> np.ndarray:
    """The survivors among ranked `rows`. Work may stop once there are `each` of a label, or `in_all`.

    Unless `removers` is empty, each removed row's entry is set to the row that removed it; the rule must
    then not be decisive.
    """
    return _best_survivors(shapes, labels, rows, rule, each, in_all, removers)


@routine
def _best_survivors(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    each: int,
    in_all: int,
    removers: np.ndarray,
) -> np.ndarray:
    """A shape's fate depends only on those above it, so try the top of the ranking first."""
    top = in_all
    while True:
        top = 4 * top if 8 * top < len(rows) else len(rows)
        survivors = _survivors(shapes, labels, rows[:top], rule, each, removers)
        if len(survivors) >= in_all or top == len(rows):
            return survivors


@routine
def _survivors(
    shapes: Shapes, labels: np.ndarray, rows: np.ndarray, rule: Rule, limit: int, removers: np.ndarray
) -> np.ndarray:
    members, ranks, edges = contests(labels, rows)
    kept, alive = scratch(len(rows), np.uint8), scratch(block_count(len(rows)) + 1, np.uint32)
    for at in range(len(kept)):
        kept[at] = False
    first = 0
    while first < len(edges) - 1:
        # Neighbouring small contests share their blocks, so that a tiny one costs next to nothing.
        start, end = np.int64(edges[first]), first + 1
        while end < len(edges) - 1 and edges[end + 1] - start < TREE_FROM:
            end += 1
        packed = members[start : edges[end]]
        if len(packed) < TREE_FROM:
            field = Field(shapes, rule, pack(shapes, packed, rule, 0), packed, alive, removers)
            _sweep_flat(field, edges[first : end + 1], limit, ranks, kept)
        else:
            tree = plant(shapes, packed, rule)
            _sweep_tree(
                Field(shapes, rule, tree.blocks, tree.rows, alive, removers), tree, limit, ranks[start:], kept
            )
        first = end
    survivors, count = allocate(len(rows) + 1, np.int64), 0
    for at in range(len(rows)):
        survivors[np.uint64(count)] = rows[at]
        count += kept[at]
    return survivors[:count]


@loop
def _sweep_flat(field: Field, edges: np.ndarray, limit: int, ranks: np.ndarray, kept: np.ndarray) -> None:
    """For contests whose slots are in rank order."""
    alive, ranks = field.alive, ranks[edges[0] :]
    for contest in range(len(edges) - 1):
        start, stop = np.int64(edges[contest]) - edges[0], np.int64(edges[contest + 1]) - edges[0]
        first, end, room = start >> 4, block_count(stop), limit
        for block in range(first, end):
            alive[np.uint64(block)] = ALL_LANES
        alive[end - 1] = ALL_LANES >> (-stop & LANES - 1)
        alive[first] &= ALL_LANES << (start & LANES - 1)
        for block in range(first, end):
            winners = _settle(field, block, ranks[block * LANES :], kept)
            room -= bit_count(winners)
            if room <= 0:
                break
            for later in range(block + 1, end if winners else 0):
                if alive[np.uint64(later)]:
                    _strike(field, block, winners, later)


@loop
def _sweep_tree(field: Field, tree: Tree, limit: int, ranks: np.ndarray, kept: np.ndarray) -> None:
    """For one contest whose slots are in spatial order. Its best undecided shapes meet in the spare leaf."""
    alive, slots, ring = field.alive, tree.slots, block_count(len(tree.slots))
    picks = tree.found[-LANES:]
    for block in range(ring):
        alive[block] = ALL_LANES
    at = 0
    while at < len(slots) and limit > 0:
        count = 0
        while at < len(slots) and count < LANES:
            slot = slots[np.uint64(at)]
            picks[np.uint64(count)] = at
            count += alive[np.uint64(slot >> 4)] >> (slot & LANES - 1) & 1
            at += 1
        for lane in range(count):
            slot, picks[lane] = np.int64(slots[picks[lane]]), ranks[picks[lane]]
            alive[slot >> 4] ^= 1 << (slot & LANES - 1)
            field.rows[ring * LANES + lane] = field.rows[slot]
            for column in range(0, BLOCK, LANES):
                field.blocks[cell(ring, lane, column)] = field.blocks[
                    cell(slot >> 4, slot & LANES - 1, column)
                ]
        alive[ring] = (1 << count) - 1
        winners = _settle(field, ring, picks, kept)
        limit -= bit_count(winners)
        for place in search(tree, ring, winners, field.rule.metric):
            meeting = np.int64(tree.found[np.uint64(place)])
            _strike(field, ring, 1 << (meeting & LANES - 1), meeting >> 4)


@inline
def _settle(field: Field, block: int, ranks: np.ndarray, kept: np.ndarray) -> int:
    """Decide the alive shapes of a block in rank order, and return the lanes of those kept."""
    winners, at = 0, np.uint64(block)
    while field.alive[at]:
        alive = np.int64(field.alive[at])
        best = alive & -alive
        field.alive[at] = alive ^ best
        winners |= best
        kept[ranks[np.uint64(lowest_bit(alive))]] = True
        if alive != best:
            _strike(field, block, best, block)
    return winners


@inline
def _strike(field: Field, source: int, winners: int, target: int) -> None:
    """Remove from the block `target` whatever the lanes `winners` of the block `source` overlap."""
    possible, certain = verdicts(field.blocks, source, winners, target)
    alive = field.alive[np.uint64(target)] & ~certain
    field.alive[np.uint64(target)] = alive
    if possible & alive or field.rule.metric == IOS:
        _judge(field, source, winners, target)


@loop
def _judge(field: Field, source: int, winners: int, target: int) -> None:
    """Put each pair that the block test leaves open to the float64 rule."""
    threshold, metric, _ = field.rule
    while winners:
        slot = source * LANES + lowest_bit(winners)
        winners &= winners - 1
        doubtful = (
            may_exceed(field.blocks, target, probe_at(field.blocks, source, slot & LANES - 1), metric)
            & field.alive[target]
        )
        while doubtful:
            lane = lowest_bit(doubtful)
            doubtful &= doubtful - 1
            winner, rival = field.rows[slot], field.rows[target * LANES + lane]
            if overlap(field.shapes, winner, rival, metric) > threshold:
                field.alive[target] ^= 1 << lane
                if len(field.removers):
                    field.removers[rival] = winner
