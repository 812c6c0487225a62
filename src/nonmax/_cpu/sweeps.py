"""The greedy walk: settle the 16 best undecided shapes among themselves, then let the winners strike the rest."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import ALL_LANES, BLOCK, Rule, block_count, boxes_in, cell, excess, may_exceed, probe_at, verdicts
from nonmax._cpu.jit import inline, loop
from nonmax._cpu.machine import bit_count, lowest_bit, prefetch
from nonmax._cpu.memory import on_stack
from nonmax._cpu.overlap import IOS, Box
from nonmax._cpu.shapes import Shapes, overlap
from nonmax._cpu.simd import LANES, Value, maximum, repeat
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
def sweep_flat(
    field: Field, edges: np.ndarray, limit: int, ranks: np.ndarray, kept: np.ndarray, winners: np.ndarray
) -> None:
    """For contests whose slots are in rank order. Each block meets all the winners so far in one go."""
    blocks, ranks = field.blocks, ranks[edges[0] :]
    for contest in range(len(edges) - 1):
        start, stop, count = np.int64(edges[contest]) - edges[0], np.int64(edges[contest + 1]) - edges[0], 0
        alive = ALL_LANES << (start & LANES - 1)
        for block in range(start >> 4, block_count(stop)):
            alive &= ALL_LANES >> maximum((block + 1) * LANES - stop, 0)
            if count:
                boxes, over = boxes_in(blocks, block * BLOCK), repeat(np.float32(0))
                for winner in range(count):
                    over = maximum(excess(boxes, probe_at(blocks, 0, np.int64(winners[winner]))), over)
                alive, doubtful = _spare(field, block, over, alive)
                for winner in range(count if doubtful else 0):
                    source, lane = divmod(np.int64(winners[winner]), BLOCK)
                    alive ^= _judge(field, source, lane, block, doubtful & alive)
            alive = _settle(field, block, alive)
            while alive:
                lane = lowest_bit(alive)
                alive &= alive - 1
                winners[np.uint64(count)], kept[ranks[np.uint64(block * LANES + lane)]] = cell(block, lane, 0), True
                count += 1
            if count >= limit:
                break
            alive = ALL_LANES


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
        winners = _settle(field, ring, (1 << count) - 1 & ~doubted)
        for lane in range(count):
            slot = slots[picks[lane]]
            alive[slot >> 4] ^= (~doubted >> lane & 1) << (slot & LANES - 1)
            if winners >> lane & 1:
                kept[ranks[picks[lane]]] = True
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
        leaf, lane = np.int64(found[place] >> 4), np.int64(found[place] & LANES - 1)
        alive = np.int64(field.alive[np.uint64(leaf)])
        field.alive[np.uint64(leaf)] = _strike(field, ring, lane, leaf, boxes_in(field.blocks, leaf * BLOCK), alive)


@inline
def _settle(field: Field, block: int, alive: int) -> int:
    """Decide the `alive` lanes of a block among themselves, in rank order, and return those kept.

    Even a lane that has just died is tested, and then ignored: so no test waits for the one before.
    """
    boxes, waiting = boxes_in(field.blocks, block * BLOCK), alive
    while waiting & waiting - 1:
        lane = lowest_bit(waiting)
        waiting &= waiting - 1
        victims = waiting & alive & -(alive >> lane & 1)
        alive ^= victims ^ _strike(field, block, lane, block, boxes, victims)
    return alive


@inline
def _strike(field: Field, source: int, lane: int, target: int, boxes: Box, alive: int) -> int:
    """The `alive` lanes of `target`, whose `boxes` are given, that one winner leaves."""
    alive, doubtful = _spare(field, target, excess(boxes, probe_at(field.blocks, source, lane)), alive)
    return alive ^ _judge(field, source, lane, target, doubtful) if doubtful else alive


@inline
def _spare(field: Field, block: int, over: Value, alive: int) -> tuple[int, int]:
    """The `alive` lanes that an excess does not surely remove, and those of them that it may."""
    possible, certain = verdicts(field.blocks, block, over)
    alive &= ~certain
    return alive, alive if field.rule.metric == IOS else alive & possible


@inline
def _judge(field: Field, source: int, lane: int, target: int, doubtful: int) -> int:
    """The `doubtful` lanes of `target` that one winner removes."""
    near = may_exceed(field.blocks, target, probe_at(field.blocks, source, lane), field.rule.metric) & doubtful
    if not near:
        return 0
    winner, rivals = field.rows[source * LANES + lane], field.rows[target * LANES :]
    return _exceeding(field.shapes, field.rule, winner, rivals, near, field.removers)


@loop
def _exceeding(shapes: Shapes, rule: Rule, winner: int, rivals: np.ndarray, lanes: int, removers: np.ndarray) -> int:
    """The `lanes` whose rival's overlap with the winner is over the threshold, by the float64 rule."""
    removed = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        exceeds = overlap(shapes, winner, rivals[np.uint64(lane)], rule.metric) > rule.threshold
        removed |= exceeds << lane
        if len(removers) and exceeds:
            removers[rivals[lane]] = winner
    return removed
