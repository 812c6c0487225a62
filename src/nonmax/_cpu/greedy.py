"""Hard NMS from ranked rows to survivors: each contest gets the sweep that suits its size."""

import numpy as np
from numba import float32, float64, int16, int32, int64

from nonmax._cpu.blocks import BLOCK, Rule, block_count, fill, origin_of
from nonmax._cpu.jit import kernel, routine, shortcut, signed, unsigned
from nonmax._cpu.memory import allocate, borrowed, scratch
from nonmax._cpu.overlap import IOU
from nonmax._cpu.ranking import Contests, gather, rank
from nonmax._cpu.screening import first_fault, select
from nonmax._cpu.shapes import Shapes, Upright
from nonmax._cpu.simd import cast, minimum
from nonmax._cpu.sweeps import Field, bit_at, sweep_flat, sweep_tree
from nonmax._cpu.tree import plant

# Shapes in one contest. Fewer are swept faster than a tree is built, the more so if the blocks decide alone.
TREE_FROM, TREE_FROM_UNDECIDED = 3072, 768
REALS, INTEGERS = (float32, float64), (int16, int32, int64)


@shortcut(
    [real[:, ::1] for real in REALS],
    [real[::1] for real in REALS],
    [integer[::1] for integer in INTEGERS],
    [float64],
    [float64],
    [int64],
    [int64[::1]],
)
def suppress_boxes(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    floor: float,
    limit: int,
    survivors: np.ndarray,
) -> int | None:
    """All of NMS by IoU on one group of corner boxes, in a single call. None if the input is at fault.

    Returns the number of `survivors`, which has room for every box: Numba is slow to return an array.
    """
    boxes, scores = borrowed(boxes), borrowed(scores)
    labels, survivors = borrowed(labels), borrowed(survivors)
    count, floor = len(scores), cast(floor, scores.dtype)
    fits = len(boxes) == count and boxes.shape[1] == 4 and (len(labels) == count or len(labels) == 0)
    if not (fits and 0 <= threshold <= 1 and floor == floor) or first_fault(boxes, scores, floor) >= 0:
        return None
    rows, rule = scratch(count, np.uint32), Rule(threshold, IOU, True)
    rows = rows[: select(scores, floor, rows)]
    rank(scores, rows)
    found = _best_survivors(Upright(boxes), labels, rows, rule, limit, limit, scratch(0, np.int64), survivors)
    return minimum(found, limit)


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
    survivors = allocate(len(rows), np.int64)
    return survivors[: _best_survivors(shapes, labels, rows, rule, each, in_all, removers, survivors)]


@routine
def _best_survivors(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    each: int,
    in_all: int,
    removers: np.ndarray,
    survivors: np.ndarray,
) -> int:
    """A shape's fate depends only on those above it, so try the top of the ranking first."""
    top = in_all
    while True:
        top = 4 * top if 8 * top < len(rows) else len(rows)
        found = _survivors(shapes, labels, rows[:top], rule, each, removers, survivors)
        if found >= in_all or top == len(rows):
            return found


@routine
def _survivors(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    limit: int,
    removers: np.ndarray,
    survivors: np.ndarray,
) -> int:
    count, tree_from = len(rows), TREE_FROM if rule.decisive else TREE_FROM_UNDECIDED
    members, ranks = scratch(count, np.uint32), scratch(count, np.uint32)
    edges, kept = scratch(count + 2, np.uint32), scratch(count, np.bool_)
    for at in range(count):
        kept[at] = False
    first, contests = 0, gather(labels, rows, Contests(members, ranks, edges))
    while first < contests:
        # Neighbouring small contests share their blocks, so that a tiny one costs next to nothing.
        start, end = signed(edges[first]), first + 1
        while end < contests and edges[end + 1] - start < tree_from:
            end += 1
        packed = members[start : edges[end]]
        if len(packed) < tree_from:
            blocks = scratch(block_count(len(packed)) * BLOCK, np.float32)
            fill(shapes, packed, rule, origin_of(shapes.bounds, packed), blocks)
            field, winners = Field(shapes, rule, blocks, packed, removers), scratch(len(packed), np.uint32)
            sweep_flat(field, edges[first : end + 1], limit, ranks, kept, winners)
        else:
            _sweep_large(shapes, packed, rule, limit, removers, ranks[start:], kept)
        first = end
    found = 0
    for at in range(count):
        survivors[unsigned(found)] = rows[at]
        found += kept[at]
    return found


@routine
def _sweep_large(
    shapes: Shapes,
    rows: np.ndarray,
    rule: Rule,
    limit: int,
    removers: np.ndarray,
    ranks: np.ndarray,
    kept: np.ndarray,
) -> None:
    tree, leaves = plant(shapes, rows, rule), block_count(len(rows))
    alive, won = allocate(leaves, np.uint32), allocate(leaves, np.uint32)
    sweep_tree(
        Field(shapes, rule, tree.blocks, tree.rows, removers), tree, tree.slots, alive, alive[:0], won, limit
    )
    for at in range(len(rows)):
        kept[ranks[at]] = bit_at(won, tree.slots[at])
