"""Hard NMS from ranked rows to those kept: each segment gets the sweep that suits its size."""

import numpy as np

from nonmax._cpu.compiler import kernel, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, allocate, minimum, scratch
from nonmax._cpu.compiler.types import Integers, Reals, Rows
from nonmax._cpu.engine.blocks import ALL_LANES, BLOCK, Rule, append_lanes, block_count, fill, frame_of
from nonmax._cpu.engine.rank import Segments, ranked_copy, write_segments
from nonmax._cpu.engine.sweep import Packed, sweep_flat, sweep_tree
from nonmax._cpu.engine.tree import build_tree, slot_set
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
    top, watch = in_all, start_watch()
    while True:
        top = 4 * top if 8 * top < len(rows) else len(rows)
        kept = scratch(top + LANES, np.uint32)
        found = _suppress_segments(shapes, labels, rows[:top], rule, each, suppressors, watch, kept)
        if found >= in_all or top == len(rows) or interrupted(watch, 0):
            indices = allocate(minimum(found, in_all), np.int64)
            for at in range(len(indices)):
                indices[at] = rows[kept[at]]
            return indices


@routine
def _suppress_segments(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    limit: int,
    suppressors: np.ndarray,
    watch: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Write the ranks that are `kept`, rising, and count them."""
    count, tree_from = len(rows), TREE_FROM if rule.decisive else TREE_FROM_UNDECIDED
    members, ranks = scratch(count, np.uint32), scratch(count, np.uint32)
    edges = scratch(count + 2, np.uint32)
    first, found, segments = 0, 0, write_segments(labels, rows, Segments(members, ranks, edges))
    while first < segments:
        # Neighbouring small segments share their blocks, so that a tiny one costs next to nothing.
        start, end = signed(edges[first]), first + 1
        while end < segments and edges[end + 1] - start < tree_from:
            end += 1
        part = members[start : edges[end]]
        if len(part) < tree_from:
            blocks = scratch(block_count(len(part)) * BLOCK, np.float32)
            fill(shapes, part, rule, frame_of(shapes.bounds, part), blocks)
            packed = Packed(shapes, rule, blocks, part, suppressors, watch)
            added = sweep_flat(packed, edges[first : end + 1], limit, kept[found:])
        else:
            tree = build_tree(shapes, part, rule, watch)
            packed = Packed(shapes, rule, tree.blocks, tree.rows, suppressors, watch)
            added = sweep_tree(packed, tree, limit, slot_set(tree, ALL_LANES), kept[found:])
        for at in range(found, found + added):
            kept[unsigned(at)] += start
        first, found = end, found + added
    if segments > 1:
        _back_to_ranks(kept, found, ranks)
    return found


@routine
def _back_to_ranks(kept: np.ndarray, count: int, ranks: np.ndarray) -> None:
    """From places among the segments to rising ranks."""
    chosen, found = scratch(block_count(len(ranks)), np.uint32), 0
    for block in range(len(chosen)):
        chosen[block] = 0
    for at in range(count):
        rank = ranks[kept[at]]
        chosen[rank >> 4] |= 1 << (rank & LANES - 1)
    for block in range(len(chosen)):
        found = append_lanes(kept, found, signed(chosen[block]), block * LANES, 1)
