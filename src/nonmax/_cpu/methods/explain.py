"""Looking up the ranking: each shape against those above it."""

import numpy as np

from nonmax._cpu.compiler import kernel, loop
from nonmax._cpu.compiler.types import Bools, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import Index, build_index, closest, toggle
from nonmax._cpu.engine.rank import segments
from nonmax._cpu.shapes import Geometry


@kernel
def closest_above(
    shapes: Geometry, labels: Integers, rows: Rows, rule: Rule, asks: Bools, others: Integers
) -> None:
    """For each ranked row that `asks`, the higher one that it overlaps most, if beyond the threshold."""
    members, _, edges = segments(labels, rows)
    for segment in range(len(edges) - 1):
        _look_up(build_index(shapes, members[edges[segment] : edges[segment + 1]], rule, False), asks, others)


@loop
def _look_up(index: Index, asks: np.ndarray, others: np.ndarray) -> None:
    rows = index.tree.rows
    for at in range(len(index.tree.slots)):
        slot = index.tree.slots[at]
        other = closest(index, slot) if asks[rows[slot]] else -1
        if other >= 0:
            others[rows[slot]] = rows[other]
        toggle(index, slot)
