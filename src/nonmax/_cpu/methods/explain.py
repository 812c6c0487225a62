"""Looking up the ranking: each shape against those above it."""

import numpy as np

from nonmax._cpu.compiler import kernel, loop
from nonmax._cpu.compiler.intrinsics import LANES, load, store
from nonmax._cpu.compiler.types import Bools, Doubles, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import Index, build_index, closest, neighbours, toggle
from nonmax._cpu.engine.rank import segments
from nonmax._cpu.engine.sweep import bit_at
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.methods.soft import decay
from nonmax._cpu.shapes import Geometry
from nonmax._cpu.shapes.points import Points


@kernel
def closest_above(
    shapes: Geometry | Points, labels: Integers, rows: Rows, rule: Rule, asks: Bools, others: Integers
) -> None:
    """For each ranked row that `asks`, the higher one that it overlaps most, if beyond the threshold."""
    (members, _, edges), watch = segments(labels, rows), start_watch()
    for segment in range(len(edges) - 1):
        start, stop = edges[segment], edges[segment + 1]
        if stop - start > 1:  # one alone is common, and not worth a tree
            _look_up(build_index(shapes, members[start:stop], rule, False, watch), asks, others)


@loop
def _look_up(index: Index, asks: np.ndarray, others: np.ndarray) -> None:
    rows = index.tree.rows
    for at in range(len(index.tree.slots)):
        if interrupted(index.watch, 0):
            return
        slot = index.tree.slots[at]
        other = closest(index, slot) if asks[rows[slot]] else -1
        if other >= 0:
            others[rows[slot]] = rows[other]
        toggle(index, slot)


@kernel
def most_decayed_by(
    shapes: Geometry,
    labels: Integers,
    rows: Rows,
    rule: Rule,
    sigma: float,
    score_threshold: float,
    is_matrix: bool,
    scores: Doubles,
    others: Integers,
) -> None:
    """For each row whose score Soft-NMS lowered, the one that cost it most. Lowers `scores` on the way.

    `rows` are as it picked them, and then the rest; for Matrix NMS, they are ranked.
    """
    (members, _, edges), watch = segments(labels, rows), start_watch()
    for segment in range(len(edges) - 1):
        index = build_index(shapes, members[edges[segment] : edges[segment + 1]], rule, True, watch)
        row_at, costs, covered = index.tree.rows, np.zeros(len(index.places)), np.zeros(len(index.places))
        for slot in index.tree.slots:
            if not bit_at(index.present, slot):
                continue
            toggle(index, slot)
            count = neighbours(index, slot)
            for near in range(count):
                other, squared = index.neighbours[near], index.overlaps[near] * index.overlaps[near]
                if squared - covered[slot] > costs[other]:
                    costs[other], others[row_at[other]] = squared - covered[slot], row_at[slot]
                if is_matrix:
                    covered[other] = max(covered[other], squared)
            for first in range(0, count, LANES):
                store(index.overlaps, first, decay(load(index.overlaps, first), sigma))
            for near in range(0 if is_matrix else count):
                row = row_at[index.neighbours[near]]
                scores[row] *= index.overlaps[near]
                if scores[row] < score_threshold:
                    toggle(index, index.neighbours[near])
