"""Looking up the ranking: each shape against those above it."""

import numpy as np

from nonmax._cpu.blocks import Rule
from nonmax._cpu.jit import kernel, loop
from nonmax._cpu.neighbours import Survey, closest, neighbours, survey, toggle
from nonmax._cpu.ranking import contests
from nonmax._cpu.shapes import Shapes


@kernel
def closest_above(
    shapes: Shapes, labels: np.ndarray, rows: np.ndarray, rule: Rule, asks: np.ndarray, rivals: np.ndarray
) -> None:
    """For each ranked row that `asks`, the higher one that it overlaps most, if beyond the threshold."""
    members, _, edges = contests(labels, rows)
    for contest in range(len(edges) - 1):
        _look_up(survey(shapes, members[edges[contest] : edges[contest + 1]], rule, False), asks, rivals)


@loop
def _look_up(scene: Survey, asks: np.ndarray, rivals: np.ndarray) -> None:
    rows = scene.tree.rows
    for at in range(len(scene.tree.slots)):
        slot = scene.tree.slots[at]
        rival = closest(scene, slot) if asks[rows[slot]] else -1
        if rival >= 0:
            rivals[rows[slot]] = rows[rival]
        toggle(scene, slot)


@kernel
def keep_adaptively(
    shapes: Shapes,
    classes: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    thresholds: np.ndarray,
    kept: np.ndarray,
) -> None:
    """Hard NMS in which `thresholds[k]` holds once k shapes of any class are kept, and the last from then on.

    The threshold in force is that of the candidate's turn, so a kept shape cannot strike ahead.
    """
    scene, stage = survey(shapes, rows, rule, False), 0
    for at in range(len(rows)):
        slot, kept[at] = scene.tree.slots[at], True
        for near in range(neighbours(scene, slot)):
            rivals = len(classes) == 0 or classes[scene.tree.rows[scene.slots[near]]] == classes[rows[at]]
            kept[at] &= not (rivals and scene.overlaps[near] > thresholds[stage])
        if kept[at]:
            toggle(scene, slot)
            stage += stage < len(thresholds) - 1
