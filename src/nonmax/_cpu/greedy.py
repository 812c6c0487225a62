"""Hard NMS. Settle the 16 best undecided shapes among themselves, then let the winners strike the rest."""

import os
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64

from nonmax._cpu.blocks import (
    ALL_LANES,
    BLOCK,
    Rule,
    block_count,
    boxes_in,
    cell,
    excess,
    fill,
    may_exceed,
    origin_of,
    probe_at,
    verdicts,
)
from nonmax._cpu.jit import inline, kernel, loop, routine, shortcut
from nonmax._cpu.machine import bit_count, lowest_bit
from nonmax._cpu.memory import allocate, on_stack, scratch
from nonmax._cpu.overlap import IOS, IOU
from nonmax._cpu.ranking import Contests, gather, rank
from nonmax._cpu.screening import MAX_BOXES, first_fault, select
from nonmax._cpu.shapes import Shapes, Upright, overlap
from nonmax._cpu.simd import LANES, cast, maximum, repeat
from nonmax._cpu.tree import Tree, plant, search

TREE_FROM = int(
    os.environ.get("TF", 4096)
)  # shapes in one contest; fewer are swept faster than a tree is built
REALS = float32, float64


class Field(NamedTuple):
    """Shapes in blocks, and a word for each block that says which of them are still undecided."""

    shapes: Shapes
    rule: Rule
    blocks: np.ndarray
    rows: np.ndarray
    alive: np.ndarray
    removers: np.ndarray


@shortcut(*((a[:, ::1], b[::1], int64[::1], float64, float64, int64) for a in REALS for b in REALS))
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
    if not (fits and 0 <= threshold <= 1 and floor == floor):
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
    count = len(rows)
    members, ranks, edges = scratch(count, np.uint32), scratch(count, np.uint32), scratch(count + 2, np.uint32)
    kept, alive = scratch(count, np.uint8), scratch(block_count(count) + 1, np.uint32)
    for at in range(count):
        kept[at] = False
    first, contests = 0, gather(labels, rows, Contests(members, ranks, edges))
    while first < contests:
        # Neighbouring small contests share their blocks, so that a tiny one costs next to nothing.
        start, end = np.int64(edges[first]), first + 1
        while end < contests and edges[end + 1] - start < TREE_FROM:
            end += 1
        packed = members[start : edges[end]]
        if len(packed) < TREE_FROM:
            blocks = scratch(block_count(len(packed)) * BLOCK, np.float32)
            fill(shapes, packed, rule, origin_of(shapes.bounds, packed), blocks)
            _sweep_flat(Field(shapes, rule, blocks, packed, alive, removers), edges[first : end + 1], limit, ranks, kept)
        else:
            tree = plant(shapes, packed, rule)
            _sweep_tree(Field(shapes, rule, tree.blocks, tree.rows, alive, removers), tree, limit, ranks[start:], kept)
        first = end
    survivors, found = allocate(count + 1, np.int64), 0
    for at in range(count):
        survivors[np.uint64(found)] = rows[at]
        found += kept[at]
    return survivors[:found]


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
    picks = on_stack(np.uint32)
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
    """Decide the alive shapes of a block in rank order, and return the lanes of those kept.

    Even a lane that has just died is tested, and then ignored: so no test waits for the one before.
    """
    boxes, waiting = boxes_in(field.blocks, block * BLOCK), np.int64(field.alive[np.uint64(block)])
    alive = waiting
    while waiting:
        lane = lowest_bit(waiting)
        waiting &= waiting - 1
        wins = kept[ranks[np.uint64(lane)]] = alive >> lane & 1
        possible, certain = verdicts(field.blocks, block, excess(boxes, probe_at(field.blocks, block, lane)))
        victims = waiting & -wins
        alive &= ~(victims & certain)
        doubtful = victims & alive & (ALL_LANES if field.rule.metric == IOS else possible)
        if doubtful:
            alive ^= _judge(field, block, 1 << lane, block, doubtful)
    return alive


@inline
def _strike(field: Field, source: int, winners: int, target: int) -> None:
    """Remove from the block `target` whatever the lanes `winners` of the block `source` overlap."""
    boxes, over, lanes = boxes_in(field.blocks, target * BLOCK), repeat(np.float32(0)), winners
    while lanes:
        over = maximum(excess(boxes, probe_at(field.blocks, source, lowest_bit(lanes))), over)
        lanes &= lanes - 1
    possible, certain = verdicts(field.blocks, target, over)
    alive = field.alive[np.uint64(target)] & ~certain
    doubtful = alive & (ALL_LANES if field.rule.metric == IOS else possible)
    if doubtful:
        alive ^= _judge(field, source, winners, target, doubtful)
    field.alive[np.uint64(target)] = alive


@loop
def _judge(field: Field, source: int, winners: int, target: int, doubtful: int) -> int:
    """Put the `doubtful` lanes of `target` to the float64 rule, and return those that it removes."""
    (threshold, metric, _), spared = field.rule, doubtful
    while winners and spared:
        lane = lowest_bit(winners)
        winners &= winners - 1
        near = may_exceed(field.blocks, target, probe_at(field.blocks, source, lane), metric) & spared
        while near:
            victim = lowest_bit(near)
            near &= near - 1
            winner, rival = field.rows[source * LANES + lane], field.rows[target * LANES + victim]
            removed = overlap(field.shapes, winner, rival, metric) > threshold
            spared ^= removed << victim
            if len(field.removers) and removed:
                field.removers[rival] = winner
    return doubtful ^ spared
