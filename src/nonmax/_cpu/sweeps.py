"""The greedy walk: settle the 16 best undecided shapes among themselves, then let the winners strike the rest."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import ALL_LANES, BLOCK, Rule, block_count, boxes_in, cell, excess, may_exceed, probe_at, verdicts
from nonmax._cpu.jit import inline, loop
from nonmax._cpu.machine import bit_count, lowest_bit, prefetch
from nonmax._cpu.memory import on_stack
from nonmax._cpu.overlap import IOS
from nonmax._cpu.shapes import Shapes, overlap
from nonmax._cpu.simd import LANES, maximum, repeat
from nonmax._cpu.tree import Tree, search

UNCACHED = 1 << 16  # shapes: the leaves of more are worth prefetching


class Field(NamedTuple):
    """Shapes in blocks, and a word for each block that says which of them are still undecided."""

    shapes: Shapes
    rule: Rule
    blocks: np.ndarray
    rows: np.ndarray
    alive: np.ndarray
    removers: np.ndarray


@loop
def sweep_flat(field: Field, edges: np.ndarray, limit: int, ranks: np.ndarray, kept: np.ndarray) -> None:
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
def sweep_tree(
    field: Field, tree: Tree, slots: np.ndarray, sure: np.ndarray, limit: int, ranks: np.ndarray, kept: np.ndarray
) -> None:
    """For one contest in spatial order, whose `slots` are given by rank. Its best meet in the spare leaf.

    Unless `sure` is empty, a shape without a bit in it is in doubt. If alive at its turn it stays so, and
    casts doubt on those that it may overlap.
    """
    alive, ring, picks, at = field.alive, block_count(len(slots)), on_stack(np.uint32), 0
    for block in range(ring):
        alive[block] = ALL_LANES
    while at < len(slots) and limit > 0:
        count = 0
        while at < len(slots) and count < LANES:
            picks[np.uint64(count)] = at
            count += _bit(alive, slots[np.uint64(at)])
            at += 1
        doubted = 0
        for lane in range(count):
            slot = slots[picks[lane]]
            _copy(field, np.int64(slot), ring, lane)
            doubted |= (len(sure) > 0 and not _bit(sure, slot)) << lane
        if doubted:
            doubted = _spread_doubt(field, tree, ring, count, doubted, sure)
        for lane in range(count):
            slot, picks[lane] = slots[picks[lane]], ranks[picks[lane]]
            alive[slot >> 4] ^= (~doubted >> lane & 1) << (slot & LANES - 1)
        alive[ring] = (1 << count) - 1 & ~doubted
        winners = _settle(field, ring, picks, kept)
        limit -= bit_count(winners)
        _strike_leaves(field, tree, ring, winners)


@inline
def _bit(words: np.ndarray, slot: int) -> int:
    return words[np.uint64(slot >> 4)] >> (slot & LANES - 1) & 1


@inline
def _copy(field: Field, slot: int, block: int, lane: int) -> None:
    field.rows[block * LANES + lane] = field.rows[slot]
    for column in range(0, BLOCK, LANES):
        field.blocks[cell(block, lane, column)] = field.blocks[cell(slot >> 4, slot & LANES - 1, column)]


@loop
def _spread_doubt(field: Field, tree: Tree, ring: int, count: int, doubted: int, sure: np.ndarray) -> int:
    """From the lanes `doubted` of the ring to its later lanes, which it returns too, and on to the leaves."""
    blocks, metric = field.blocks, field.rule.metric
    for lane in range(count):
        if doubted >> lane & 1:
            doubted |= may_exceed(blocks, ring, probe_at(blocks, ring, lane), metric) & (1 << count) - (1 << lane)
    for place in search(tree, ring, doubted, metric):
        leaf, lane = np.int64(tree.found[place] >> 4), np.int64(tree.found[place] & LANES - 1)
        sure[leaf] &= ~may_exceed(blocks, leaf, probe_at(blocks, ring, lane), metric)
    return doubted


@inline
def _strike_leaves(field: Field, tree: Tree, ring: int, winners: int) -> None:
    found, count = tree.found, 0
    for place in search(tree, ring, winners, field.rule.metric):  # drop dead leaves without a branch
        meeting = found[np.uint64(count)] = found[np.uint64(place)]
        count += field.alive[np.uint64(meeting >> 4)] != 0
    for place in range(count if len(tree.slots) > UNCACHED else 0):
        for column in range(0, BLOCK, LANES):
            prefetch(field.blocks, (found[place] >> 4) * BLOCK + column)
    for place in range(count):
        _strike(field, ring, 1 << (found[place] & LANES - 1), np.int64(found[place] >> 4))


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
