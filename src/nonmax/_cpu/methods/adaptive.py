"""Hard NMS with a threshold that falls as boxes are kept, as in OpenCV."""

from nonmax._cpu.compiler import kernel
from nonmax._cpu.compiler.types import Bools, Doubles, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import build_index, neighbours, toggle
from nonmax._cpu.interrupts import start_watch
from nonmax._cpu.shapes.quads import Quads
from nonmax._cpu.shapes.upright import Upright


@kernel
def keep_adaptively(
    shapes: Upright | Quads, classes: Integers, rows: Rows, rule: Rule, thresholds: Doubles, kept: Bools
) -> None:
    """Hard NMS in which `thresholds[k]` holds once k shapes of any class are kept, and the last from then on.

    The threshold in force is that of the candidate's turn, so a kept shape cannot suppress ahead.
    """
    index, stage = build_index(shapes, rows, rule, False, start_watch()), 0
    for at in range(len(rows)):
        slot, kept[at] = index.tree.slots[at], True
        for near in range(neighbours(index, slot)):
            alike = len(classes) == 0 or classes[index.tree.rows[index.neighbours[near]]] == classes[rows[at]]
            kept[at] &= not (alike and index.overlaps[near] > thresholds[stage])
        if kept[at]:
            toggle(index, slot)
            stage += stage < len(thresholds) - 1
