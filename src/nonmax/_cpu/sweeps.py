"""The greedy walk, a block at a time: 16 shapes settle among themselves, and the winners strike the rest."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import (
    ALL_LANES,
    BLOCK,
    UNCACHED,
    Rule,
    block_count,
    boxes_in,
    cell,
    excess,
    may_exceed,
    probe_at,
    verdicts,
)
from nonmax._cpu.jit import inline, loop, signed, unsigned
from nonmax._cpu.machine import bit_count, lowest_bit, prefetch
from nonmax._cpu.memory import on_stack
from nonmax._cpu.overlap import IOS
from nonmax._cpu.shapes import Shapes, overlap
from nonmax._cpu.simd import LANES, at_least, maximum, repeat
from nonmax._cpu.tree import Tree, search

PATIENCE = 8  # leaves visited for the shapes in doubt, for each shape: a pile of them would need N squared


class Field(NamedTuple):
    """Shapes in blocks. A set of a block's lanes, such as those still alive, is the bits of a word."""

    shapes: Shapes
    rule: Rule
    blocks: np.ndarray
    rows: np.ndarray
    removers: np.ndarray


@loop
def sweep_flat(
    field: Field, edges: np.ndarray, limit: int, ranks: np.ndarray, kept: np.ndarray, winners: np.ndarray
) -> None:
    """For contests whose slots are in rank order. Each block meets all the winners so far in one go."""
    blocks, ranks = field.blocks, ranks[edges[0] :]
    for contest in range(len(edges) - 1):
        start, stop, count = signed(edges[contest]) - edges[0], signed(edges[contest + 1]) - edges[0], 0
        alive = ALL_LANES << (start & LANES - 1)
        for block in range(start >> 4, block_count(stop)):
            alive &= ALL_LANES >> maximum((block + 1) * LANES - stop, 0)
            if count:
                alive, doubtful = _spare(field, _test_all(blocks, block, winners[:count]), alive)
                for winner in range(count if doubtful else 0):
                    source, lane = divmod(signed(winners[winner]), BLOCK)
                    alive ^= _judge(field, source, lane, block, doubtful & alive)
            alive = _settle(field, block, alive)
            while alive:
                lane = lowest_bit(alive)
                alive &= alive - 1
                winners[unsigned(count)] = cell(block, lane, 0)
                kept[ranks[unsigned(block * LANES + lane)]] = True
                count += 1
            if count >= limit:
                break
            alive = ALL_LANES


@loop
def sweep_tree(
    field: Field,
    tree: Tree,
    slots: np.ndarray,
    alive: np.ndarray,
    sure: np.ndarray,
    won: np.ndarray,
    limit: int,
) -> None:
    """For one contest in spatial order, whose `slots` are given by rank. Sets the bits of `won`.

    The best 16 alive meet in the spare leaf, the ring. Unless `sure` is empty, a shape without a bit in it
    is in doubt: if alive at its turn it stays so, and casts doubt on those that it may overlap. Whatever is
    alive in the end is undecided.
    """
    ring, picks, at, patience = block_count(len(slots)), on_stack(np.uint32), 0, PATIENCE * len(slots)
    for block in range(ring):
        alive[block], won[block] = ALL_LANES, 0
    while at < len(slots) and limit > 0 and patience > 0:
        count = doubted = 0
        while at < len(slots) and count < LANES:
            picks[unsigned(count)] = slots[unsigned(at)]
            count += bit_at(alive, slots[unsigned(at)])
            at += 1
        for lane in range(count):
            _copy(field, signed(picks[lane]), ring, lane)
            doubted |= (len(sure) > 0 and not bit_at(sure, picks[lane])) << lane
        if doubted:
            doubted, visits = _spread_doubt(field, tree, ring, count, doubted, sure)
            patience -= visits
        winners = _settle(field, ring, (1 << count) - 1 & ~doubted)
        for lane in range(count):
            slot = picks[lane]
            alive[slot >> 4] ^= (~doubted >> lane & 1) << (slot & LANES - 1)
            won[slot >> 4] |= (winners >> lane & 1) << (slot & LANES - 1)
        limit -= bit_count(winners)
        _strike_leaves(field, tree, ring, winners, alive)


@inline
def bit_at(words: np.ndarray, slot: int) -> int:
    return words[unsigned(slot >> 4)] >> (slot & LANES - 1) & 1


@inline
def _copy(field: Field, slot: int, block: int, lane: int) -> None:
    field.rows[block * LANES + lane] = field.rows[slot]
    for column in range(0, BLOCK, LANES):
        field.blocks[cell(block, lane, column)] = field.blocks[cell(slot >> 4, slot & LANES - 1, column)]


@loop
def _spread_doubt(
    field: Field, tree: Tree, ring: int, count: int, doubted: int, sure: np.ndarray
) -> tuple[int, int]:
    """Through the ring, then to the leaves. Returns the lanes now in doubt, and the leaves visited."""
    blocks, metric, visits = field.blocks, field.rule.metric, 0
    for lane in range(count):
        if doubted >> lane & 1:
            later = (1 << count) - (1 << lane)
            doubted |= may_exceed(blocks, ring, probe_at(blocks, ring, lane), metric) & later
    for place in search(tree, ring, doubted, metric):
        leaf, lane = signed(tree.found[place] >> 4), signed(tree.found[place] & LANES - 1)
        sure[leaf] &= ~may_exceed(blocks, leaf, probe_at(blocks, ring, lane), metric)
        visits += 1
    return doubted, visits


@inline
def _strike_leaves(field: Field, tree: Tree, ring: int, winners: int, alive: np.ndarray) -> None:
    blocks, found, count = field.blocks, tree.found, 0
    for place in search(tree, ring, winners, field.rule.metric):  # drop dead leaves without a branch
        meeting = found[unsigned(count)] = found[unsigned(place)]
        count += alive[unsigned(meeting >> 4)] != 0
    for place in range(count if len(tree.slots) > UNCACHED else 0):
        for column in range(0, BLOCK, LANES):
            prefetch(blocks, (found[place] >> 4) * BLOCK + column)
    for place in range(count):
        leaf, lane = signed(found[place] >> 4), signed(found[place] & LANES - 1)
        over = excess(boxes_in(blocks, leaf * BLOCK), probe_at(blocks, ring, lane))
        left, doubtful = _spare(field, verdicts(blocks, leaf, over), signed(alive[unsigned(leaf)]))
        alive[unsigned(leaf)] = left ^ _judge(field, ring, lane, leaf, doubtful) if doubtful else left


@inline
def _settle(field: Field, block: int, alive: int) -> int:
    """Decide the `alive` lanes of a block among themselves, in rank order, and return those kept."""
    if not alive & alive - 1:
        return alive
    outcomes, winners = on_stack(np.uint32), 0
    _test_each(field.blocks, block, alive, outcomes)
    while alive:
        lane = lowest_bit(alive)
        winners |= 1 << lane
        alive, doubtful = _spare(field, signed(outcomes[unsigned(lane)]), alive & alive - 1)
        if doubtful:
            alive ^= _judge(field, block, lane, block, doubtful)
    return winners


@inline
def _test_each(blocks: np.ndarray, block: int, lanes: int, outcomes: np.ndarray) -> None:
    """Even lanes that will not win are tested against their block: so no test waits for the one before."""
    boxes = boxes_in(blocks, block * BLOCK)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        outcomes[unsigned(lane)] = verdicts(blocks, block, excess(boxes, probe_at(blocks, block, lane)))


@loop
def _test_all(blocks: np.ndarray, block: int, winners: np.ndarray) -> int:
    """The verdicts in a block of all the `winners`, given as cells."""
    boxes, over = boxes_in(blocks, block * BLOCK), repeat(np.float32(0))
    for at in range(len(winners)):
        over = at_least(excess(boxes, probe_at(blocks, 0, signed(winners[at]))), over)
    return verdicts(blocks, block, over)


@inline
def _spare(field: Field, outcome: int, alive: int) -> tuple[int, int]:
    """The `alive` lanes that some verdicts do not surely remove, and those of them that they may."""
    alive &= ~(outcome >> LANES)
    return alive, alive if field.rule.metric == IOS else alive & outcome


@inline
def _judge(field: Field, source: int, lane: int, target: int, doubtful: int) -> int:
    """The `doubtful` lanes of `target` that one winner removes."""
    probe = probe_at(field.blocks, source, lane)
    near = may_exceed(field.blocks, target, probe, field.rule.metric) & doubtful
    if not near:
        return 0
    winner, rivals = field.rows[source * LANES + lane], field.rows[target * LANES :]
    return _exceeding(field.shapes, field.rule, winner, rivals, near, field.removers)


@loop
def _exceeding(
    shapes: Shapes, rule: Rule, winner: int, rivals: np.ndarray, lanes: int, removers: np.ndarray
) -> int:
    """The `lanes` whose rival's overlap with the winner is over the threshold, by the float64 rule."""
    removed = 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        exceeds = overlap(shapes, winner, rivals[unsigned(lane)], rule.metric) > rule.threshold
        removed |= exceeds << lane
        if len(removers) and exceeds:
            removers[rivals[lane]] = winner
    return removed
