"""Hard NMS in one part of a scene, where a shape that crosses the border has rivals out of sight.

Such a shape is in doubt, and so is whatever a shape in doubt overlaps below it. Any other has all its rivals
here, so the verdict on it, and on whatever it removes, is the true one.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import ALL_LANES, Rule, block_count
from nonmax._cpu.jit import kernel, loop, routine
from nonmax._cpu.memory import scratch
from nonmax._cpu.ranking import contests, rank
from nonmax._cpu.shapes import Shapes
from nonmax._cpu.simd import LANES
from nonmax._cpu.sweeps import Field, bit_at, sweep_tree
from nonmax._cpu.tree import Tree, plant


class Fates(NamedTuple):
    """By row. The parts of one scene may share them."""

    crossing: np.ndarray  # given
    settled: np.ndarray
    kept: np.ndarray  # of those settled
    removers: np.ndarray  # as for `suppress`


@kernel
def settle_part(
    shapes: Shapes, scores: np.ndarray, labels: np.ndarray, rows: np.ndarray, rule: Rule, fates: Fates
) -> None:
    """Settle those of the rising `rows` whose fate this part can tell."""
    if len(labels) == 0:  # spares a vast contest two copies
        _settle_contest(shapes, scores, rows, rule, fates)
        return
    members, _, edges = contests(labels, rows)
    for contest in range(len(edges) - 1):
        _settle_contest(shapes, scores, members[edges[contest] : edges[contest + 1]], rule, fates)


@routine
def _settle_contest(shapes: Shapes, scores: np.ndarray, rows: np.ndarray, rule: Rule, fates: Fates) -> None:
    """The tree is planted before ranking, as input order is the order in memory and often nearly spatial."""
    tree, count, leaves = plant(shapes, rows, rule), len(rows), block_count(len(rows))
    by_slot = scratch(count, scores.dtype)
    alive, sure, won = scratch(leaves, np.uint32), scratch(leaves, np.uint32), scratch(leaves, np.uint32)
    _read_in(tree, scores, fates.crossing, by_slot, sure)
    rank(by_slot, tree.slots)
    field = Field(shapes, rule, tree.blocks, tree.rows, fates.removers)
    sweep_tree(field, tree, tree.slots, alive, sure, won, count)
    _write_out(tree.rows[:count], alive, won, fates)


@loop
def _read_in(
    tree: Tree, scores: np.ndarray, crossing: np.ndarray, by_slot: np.ndarray, sure: np.ndarray
) -> None:
    for leaf in range(len(sure)):
        sure[leaf] = ALL_LANES
    for slot in range(len(by_slot)):
        by_slot[slot] = scores[tree.rows[slot]]
        if crossing[tree.rows[slot]]:
            sure[slot >> 4] ^= 1 << (slot & LANES - 1)


@loop
def _write_out(rows: np.ndarray, alive: np.ndarray, won: np.ndarray, fates: Fates) -> None:
    """Other parts may write of a crossing shape too, but only ever that it was removed."""
    for slot in range(len(rows)):
        if not bit_at(alive, slot):
            fates.settled[rows[slot]], fates.kept[rows[slot]] = True, bit_at(won, slot)
