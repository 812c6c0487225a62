"""Hard NMS from ranked rows to those kept: each segment gets the sweep that suits its size."""

import numpy as np

from nonmax._cpu.compiler import kernel, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, allocate, minimum, scratch
from nonmax._cpu.compiler.types import Integers, Reals, Rows
from nonmax._cpu.engine.blocks import ALL_LANES, BLOCK, Rule, block_count, fill, frame_of
from nonmax._cpu.engine.rank import Segments, ranked_copy, write_segments
from nonmax._cpu.engine.sweep import Packed, bit_at, sweep_flat, sweep_tree
from nonmax._cpu.engine.tree import Tree, build_tree, slot_set
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes import AnyShapes, Shapes

# Shapes in one segment. Fewer are swept faster than a tree is built, the more so if the blocks decide alone.
TREE_FROM, TREE_FROM_UNDECIDED = 3072, 768


@kernel
def suppress(
    shapes: AnyShapes,
    scores: Reals,
    labels: Integers,
    rows: Rows,
    rule: Rule,
    each: int,
    in_all: int,
    suppressors: Integers,
) -> np.ndarray:
    """At most `in_all` kept of the rising `rows`. Work on a label may stop once it has `each`.

    Unless `suppressors` is empty, each removed row's entry is set to the row that removed it; the rule must
    then not be decisive.
    """
    return suppress_top_first(shapes, labels, ranked_copy(scores, rows), rule, each, in_all, suppressors)


@routine
def suppress_top_first(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    each: int,
    in_all: int,
    suppressors: np.ndarray,
) -> np.ndarray:
    """A shape's status depends only on those above it, so the top of the ranking may be enough."""
    top, indices, watch = in_all, allocate(len(rows), np.int64), start_watch()
    while True:
        top = 4 * top if 8 * top < len(rows) else len(rows)
        found = _suppress_segments(shapes, labels, rows[:top], rule, each, suppressors, watch, indices)
        if found >= in_all or top == len(rows) or interrupted(watch, 0):
            return indices[: minimum(found, in_all)]


@routine
def _suppress_segments(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    limit: int,
    suppressors: np.ndarray,
    watch: np.ndarray,
    indices: np.ndarray,
) -> int:
    count, tree_from = len(rows), TREE_FROM if rule.decisive else TREE_FROM_UNDECIDED
    members, ranks = scratch(count, np.uint32), scratch(count, np.uint32)
    edges, kept = scratch(count + 2, np.uint32), scratch(count, np.bool_)
    for at in range(count):
        kept[at] = False
    first, segments = 0, write_segments(labels, rows, Segments(members, ranks, edges))
    while first < segments:
        # Neighbouring small segments share their blocks, so that a tiny one costs next to nothing.
        start, end = signed(edges[first]), first + 1
        while end < segments and edges[end + 1] - start < tree_from:
            end += 1
        part = members[start : edges[end]]
        if len(part) < tree_from:
            blocks = scratch(block_count(len(part)) * BLOCK, np.float32)
            cells = scratch(len(part) + LANES, np.uint32)
            fill(shapes, part, rule, frame_of(shapes.bounds, part), blocks)
            packed = Packed(shapes, rule, blocks, part, suppressors, watch)
            sweep_flat(packed, edges[first : end + 1], limit, ranks, kept, cells)
        else:
            tree = build_tree(shapes, part, rule, watch)
            packed = Packed(shapes, rule, tree.blocks, tree.rows, suppressors, watch)
            _suppress_in_tree(packed, tree, limit, ranks[start:], kept)
        first = end
    found = 0
    for at in range(count):
        indices[unsigned(found)] = rows[at]
        found += kept[at]
    return found


@routine
def _suppress_in_tree(packed: Packed, tree: Tree, limit: int, ranks: np.ndarray, kept: np.ndarray) -> None:
    kept_slots = slot_set(tree, 0)
    sweep_tree(packed, tree, limit, slot_set(tree, ALL_LANES), kept_slots)
    for at in range(len(tree.slots)):
        kept[ranks[at]] = bit_at(kept_slots, tree.slots[at])
