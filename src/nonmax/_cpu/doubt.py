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
    members, _, edges = contests(labels, rows)
    for contest in range(len(edges) - 1):
        _settle_contest(shapes, scores, members[edges[contest] : edges[contest + 1]], rule, fates)


@routine
def _settle_contest(shapes: Shapes, scores: np.ndarray, rows: np.ndarray, rule: Rule, fates: Fates) -> None:
    """The tree is planted before ranking, as input order is the order in memory and often nearly spatial."""
    count, tree = len(rows), plant(shapes, rows, rule)
    ranking, slots = scratch(count, np.uint32), scratch(count, np.uint32)
    own_scores = scratch(count, scores.dtype)
    for at in range(count):
        ranking[at], own_scores[at] = at, scores[rows[at]]
    rank(own_scores, ranking)
    for at in range(count):
        slots[at], ranking[at] = tree.slots[ranking[at]], rows[ranking[at]]
    alive, sure = scratch(block_count(count), np.uint32), scratch(block_count(count), np.uint32)
    _doubt_crossers(rows, tree, fates.crossing, sure)
    field = Field(shapes, rule, tree.blocks, tree.rows, fates.removers)
    sweep_tree(field, tree, slots, alive, sure, count, ranking, fates.kept)
    _mark_settled(rows, tree, alive, fates.settled)


@loop
def _doubt_crossers(rows: np.ndarray, tree: Tree, crossing: np.ndarray, sure: np.ndarray) -> None:
    for leaf in range(len(sure)):
        sure[leaf] = ALL_LANES
    for at in range(len(rows)):
        if crossing[rows[at]]:
            sure[tree.slots[at] >> 4] ^= 1 << (tree.slots[at] & LANES - 1)


@loop
def _mark_settled(rows: np.ndarray, tree: Tree, alive: np.ndarray, settled: np.ndarray) -> None:
    for at in range(len(rows)):
        if not bit_at(alive, tree.slots[at]):
            settled[rows[at]] = True
