"""One vast contest on several cores, still exactly.

The scene is cut into strips. A shape that crosses a cut is in doubt, and so is whatever a shape in doubt
overlaps. Each strip settles all the others by itself, and leaves the few in doubt for one last sweep.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import ALL_LANES, Rule, block_count
from nonmax._cpu.jit import kernel, loop, unsigned
from nonmax._cpu.memory import allocate, scratch
from nonmax._cpu.ranking import rank
from nonmax._cpu.shapes import Shapes
from nonmax._cpu.simd import LANES
from nonmax._cpu.sweeps import Field, sweep_tree
from nonmax._cpu.threads import thread_count
from nonmax._cpu.tree import Tree, plant

SMALLEST = 1 << 13  # shapes in a strip
SAMPLE = 512
CROSSING = 0.1  # of the shapes: with more in doubt from the start, strips do not pay


class Strip(NamedTuple):
    axis: int
    low: float
    high: float


def cut(bounds: np.ndarray, rows: np.ndarray) -> list[Strip]:
    """Strips with about equally many of `rows`, at most one for each core; or none."""
    count = min(thread_count(), len(rows) // SMALLEST)
    sample = bounds[rows[:: len(rows) // SAMPLE + 1]].astype(np.float64)
    while count > 1:
        cuts = np.sort(sample[:, :2] / 2 + sample[:, 2:] / 2, axis=0)[
            len(sample) * np.arange(1, count) // count
        ]
        crossing = ((sample[:, None, :2] <= cuts) & (cuts <= sample[:, None, 2:])).sum(axis=(0, 1))
        axis = int(crossing.argmin())
        if crossing[axis] <= CROSSING * len(sample):
            return [Strip(axis, *edges) for edges in pairwise([-np.inf, *cuts[:, axis].tolist(), np.inf])]
        count //= 2
    return []


@kernel
def settle_strip(
    shapes: Shapes,
    scores: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    kept: np.ndarray,
    settled: np.ndarray,
    strip: Strip,
) -> None:
    """Mark the shapes whose fate this strip can tell as `settled`, and the survivors among them as `kept`."""
    inside = allocate(len(rows) + 1, np.uint32)
    inside = inside[: _select(shapes.bounds, rows, strip, inside)]
    count, tree = len(inside), plant(shapes, inside, rule)
    alive, sure = allocate(block_count(count) + 1, np.uint32), allocate(block_count(count) + 1, np.uint32)
    _doubt_crossers(shapes.bounds, inside, strip, tree, sure)
    ranking, slots, own_scores = (
        allocate(count, np.uint32),
        allocate(count, np.uint32),
        allocate(count, scores.dtype),
    )
    for at in range(count):
        ranking[at], own_scores[at] = at, scores[inside[at]]
    rank(own_scores, ranking)
    for at in range(count):
        slots[at], ranking[at] = tree.slots[ranking[at]], inside[ranking[at]]
    field = Field(shapes, rule, tree.blocks, tree.rows, alive, scratch(0, np.int64))
    sweep_tree(field, tree, slots, sure, count, ranking, kept)
    _mark_settled(inside, tree, alive, settled)


@loop
def _select(bounds: np.ndarray, rows: np.ndarray, strip: Strip, inside: np.ndarray) -> int:
    (axis, low, high), count = strip, 0
    for at in range(len(rows)):
        row = inside[unsigned(count)] = rows[at]
        count += (bounds[row, axis + 2] >= low) & (bounds[row, axis] <= high)
    return count


@loop
def _doubt_crossers(bounds: np.ndarray, rows: np.ndarray, strip: Strip, tree: Tree, sure: np.ndarray) -> None:
    axis, low, high = strip
    for leaf in range(len(sure)):
        sure[leaf] = ALL_LANES
    for at in range(len(rows)):
        if bounds[rows[at], axis] <= low or bounds[rows[at], axis + 2] >= high:
            sure[tree.slots[at] >> 4] ^= 1 << (tree.slots[at] & LANES - 1)


@loop
def _mark_settled(rows: np.ndarray, tree: Tree, alive: np.ndarray, settled: np.ndarray) -> None:
    for at in range(len(rows)):
        if not alive[tree.slots[at] >> 4] >> (tree.slots[at] & LANES - 1) & 1:
            settled[rows[at]] = True
