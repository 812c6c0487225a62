"""Hard NMS in one part of a scene, where a shape that crosses the border has neighbours out of sight.

Such a shape is unresolved, and so is whatever an unresolved shape overlaps below it. Any other has all its
neighbours here, so its status, and that of whatever it removes, is final.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import kernel, loop, routine, signed
from nonmax._cpu.compiler.intrinsics import LANES, bit_count, on_stack, scratch
from nonmax._cpu.compiler.types import Bools, Integers, Reals, Rows
from nonmax._cpu.engine.blocks import ALL_LANES, Rule, may_exceed, probe_at
from nonmax._cpu.engine.rank import rank, segments
from nonmax._cpu.engine.sweep import Packed, bit_at, keep_and_suppress, take_best
from nonmax._cpu.engine.tree import Tree, build_tree, search, slot_set
from nonmax._cpu.interrupts import start_watch
from nonmax._cpu.shapes import AnyShapes, Shapes

MOST_VISITS = 8  # of leaves by unresolved shapes, for each shape: a pile of them would need N squared


class Status(NamedTuple):
    """By row. The parts of one scene may share it."""

    crossing: Bools  # given
    resolved: Bools
    kept: Bools  # of those resolved
    suppressors: Integers  # as in `Packed`


@kernel
def suppress_part(
    shapes: AnyShapes, scores: Reals, labels: Integers, rows: Rows, rule: Rule, status: Status
) -> None:
    """Resolve those of the rising `rows` whose status this part can tell."""
    watch = start_watch()
    if len(labels) == 0:  # spares a large segment two copies
        _suppress_segment(shapes, scores, rows, rule, status, watch)
        return
    members, _, edges = segments(labels, rows)
    for segment in range(len(edges) - 1):
        _suppress_segment(shapes, scores, members[edges[segment] : edges[segment + 1]], rule, status, watch)


@routine
def _suppress_segment(
    shapes: Shapes, scores: np.ndarray, rows: np.ndarray, rule: Rule, status: Status, watch: np.ndarray
) -> None:
    """The tree is built before ranking, as input order is the order in memory and often nearly spatial."""
    tree, by_slot = build_tree(shapes, rows, rule, watch), scratch(len(rows), scores.dtype)
    left, tainted, kept = slot_set(tree, ALL_LANES), slot_set(tree, 0), scratch(len(rows), np.uint32)
    _read_in(tree, scores, status.crossing, by_slot, tainted)
    rank(by_slot, tree.slots)
    packed = Packed(shapes, rule, tree.blocks, tree.rows, status.suppressors, watch)
    _write_out(tree, left, kept[: _sweep(packed, tree, tainted, left, kept)], status)


@loop
def _sweep(packed: Packed, tree: Tree, tainted: np.ndarray, left: np.ndarray, kept: np.ndarray) -> int:
    """As `sweep_tree`, but a `tainted` shape that is still left at its turn stays so: it is unresolved."""
    best, at, visits, count = on_stack(np.uint32), 0, 0, 0
    while at < len(tree.slots) and visits < MOST_VISITS * len(tree.slots):
        lanes, at = take_best(packed, tree, left, at, best)
        unresolved = 0
        for lane in range(bit_count(lanes)):
            unresolved |= bit_at(tainted, tree.slots[best[lane]]) << lane
        if unresolved:
            unresolved, visited = _taint_neighbours(tree, packed.rule.metric, lanes, unresolved, tainted)
            visits += visited
        count += keep_and_suppress(packed, tree, best, lanes & ~unresolved, left, kept[count:])
    return count


@loop
def _taint_neighbours(
    tree: Tree, metric: int, lanes: int, unresolved: int, tainted: np.ndarray
) -> tuple[int, int]:
    """In the spare leaf, then in the others. Returns the lanes now unresolved, and the leaves visited."""
    blocks, spare, visits = tree.blocks, len(tainted), 0
    for lane in range(bit_count(lanes)):
        if unresolved >> lane & 1:
            below = lanes >> lane << lane
            unresolved |= may_exceed(blocks, spare, probe_at(blocks, spare, lane), metric) & below
    for place in search(tree, spare, unresolved, metric, None):
        leaf, lane = signed(tree.found[place] >> 4), signed(tree.found[place] & LANES - 1)
        tainted[leaf] |= may_exceed(blocks, leaf, probe_at(blocks, spare, lane), metric)
        visits += 1
    return unresolved, visits


@loop
def _read_in(
    tree: Tree, scores: np.ndarray, crossing: np.ndarray, by_slot: np.ndarray, tainted: np.ndarray
) -> None:
    for slot in range(len(by_slot)):
        by_slot[slot] = scores[tree.rows[slot]]
        if crossing[tree.rows[slot]]:
            tainted[slot >> 4] |= 1 << (slot & LANES - 1)


@loop
def _write_out(tree: Tree, left: np.ndarray, kept: np.ndarray, status: Status) -> None:
    """Other parts may write of a crossing shape too, but only ever that it was removed."""
    for slot in range(len(tree.slots)):
        if not bit_at(left, slot):
            status.resolved[tree.rows[slot]] = True
    for at in range(len(kept)):
        status.kept[tree.rows[tree.slots[kept[at]]]] = True
