"""The COCO protocol, for shapes of any kind: matching detections to labelled objects, and precision."""

from typing import Annotated

import numpy as np

from nonmax._cpu.compiler import kernel, loop
from nonmax._cpu.compiler.intrinsics import allocate, maximum
from nonmax._cpu.compiler.types import ArrayOf, Bools, Doubles, DoubleTable, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import build_index, neighbours, toggle
from nonmax._cpu.engine.rank import segments
from nonmax._cpu.interrupts import start_watch
from nonmax._cpu.shapes.upright import IOS, Upright

WRONG, CORRECT, IGNORED = range(3)
Statuses = Annotated[np.ndarray, ArrayOf(2, "u1")]  # a row for each IoU threshold, a column a detection


@kernel
def touching(bounds: DoubleTable, labels: Integers, rows: Rows, objects: int) -> np.ndarray:
    """(M, 2): each detection with each object of its label whose bounds it overlaps.

    The rows under `objects` are the objects, and come first.
    """
    (members, _, edges), watch = segments(labels, rows), start_watch()
    found = [0][:0]
    for segment in range(len(edges) - 1):
        part = members[edges[segment] : edges[segment + 1]]
        index = build_index(Upright(bounds), part, Rule(0.0, IOS, False), False, watch)
        for slot in index.tree.slots:
            if index.tree.rows[slot] < objects:
                toggle(index, slot)
                continue
            for near in range(neighbours(index, slot)):
                found.append(index.tree.rows[slot] - objects)
                found.append(index.tree.rows[index.neighbours[near]])
    return np.array(found).reshape(-1, 2)


@kernel
def match(
    detections: Integers,
    objects: Integers,
    overlaps: Doubles,
    crowd: Bools,
    thresholds: Doubles,
    status: Statuses,
    found: Integers,
) -> None:
    """Each detection takes the free object that it overlaps most; failing that, a crowd region excuses it.

    The pairs come by the detection's rank and then by object. `found` gets the object at the first threshold.
    """
    taken_at = np.full(len(crowd), -1, np.int64)
    for level in range(len(thresholds)):
        best, most = -1, thresholds[level]
        for pair in range(len(detections)):
            detection, labelled = detections[pair], objects[pair]
            if crowd[labelled]:
                if overlaps[pair] >= thresholds[level]:
                    status[level, detection] = IGNORED
            elif overlaps[pair] >= most and taken_at[labelled] != level:
                best, most = labelled, overlaps[pair]
            if best >= 0 and (pair + 1 == len(detections) or detections[pair + 1] != detection):
                status[level, detection], taken_at[best] = CORRECT, level
                if level == 0:
                    found[detection] = best
                best, most = -1, thresholds[level]


@kernel
def summed_precisions(
    status: Statuses, counted: Bools, edges: Integers, objects: Integers, recalls: Doubles, out: Doubles
) -> None:
    """For each IoU threshold, the sum over the categories of their average precision.

    Category k has the ranked detections `edges[k]:edges[k + 1]`, and `objects[k]` objects.
    """
    precisions = allocate(len(counted), np.float64)
    for level in range(len(out)):
        for category in range(len(objects)):
            correct = seen = 0
            for at in range(edges[category], edges[category + 1]):
                if counted[at] and status[level, at] != IGNORED:
                    seen += 1
                    if status[level, at] == CORRECT:
                        precisions[correct] = (correct + 1) / seen
                        correct += 1
            if objects[category]:
                out[level] += _interpolated(precisions[:correct], objects[category], recalls)


@loop
def _interpolated(precisions: np.ndarray, objects: int, recalls: np.ndarray) -> float:
    """The mean over `recalls` of the best precision at that recall or beyond."""
    total, best, correct = 0.0, 0.0, len(precisions)
    for step in range(len(recalls) - 1, -1, -1):
        while correct > 0 and correct / objects >= recalls[step]:
            correct -= 1
            best = maximum(best, precisions[correct])
        total += best
    return total / len(recalls)
