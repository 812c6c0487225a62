"""Selection, for every layout: the (anchor, class) pairs whose scores pass, by anchor and then class."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, bits, cast, load, lowest_bit, repeat, scratch, store
from nonmax._cpu.compiler.types import Integers
from nonmax._cpu.heads.activations import NONE, activate, highest, sigmoid
from nonmax._cpu.heads.prefilters import ALL_BELOW, Prefilter, prefilter_anchors
from nonmax._cpu.heads.views import Raw, Results, ResultTable, TensorView, locate, read, widen


class Scoring(NamedTuple):
    objectness: int  # a channel, or -1
    first_class: int  # a channel
    classes: int  # if 0, the score is the objectness
    activation: int
    background: int  # or -1
    ceiling: float  # anything higher is not a probability
    multi_label: bool
    thresholds: Results  # the threshold of each class; NaN for one that is not wanted, and sixteen more


@kernel
def select(
    data: Raw, view: TensorView, prefilter: Prefilter, scoring: Scoring, image: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The candidates' anchors, classes and scores, and the first anchor with an unsound score or -1."""
    passed = np.empty(view.groups * view.cells + view.cells // LANES + 1, np.uint32)
    passed = passed[: prefilter_anchors(prefilter, data, view, image, passed)]
    width, dtype = len(scoring.thresholds), scoring.thresholds.dtype
    room = len(passed) * (width - LANES if scoring.multi_label else 1)
    found = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, dtype)
    buffers = scratch(width, dtype), scratch(width, np.float64)
    count, fault = _collect(data, view, scoring, image, passed, buffers, found)
    return found[0][:count], found[1][:count], found[2][:count], fault


@loop
def _collect(
    data: np.ndarray,
    view: TensorView,
    scoring: Scoring,
    image: int,
    passed: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray],
    found: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[int, int]:
    (values, powers), (anchors, classes, scores) = buffers, found
    count, width = 0, len(values) - LANES
    for at in range(len(passed)):
        anchor = signed(passed[at])
        start, step = locate(view, image, anchor)
        if not _score(data, view, scoring, start, step, values, powers):
            return count, anchor
        top = highest(values, width)
        for first in range(0, width, LANES):
            lanes = load(values, first)
            passing = bits(lanes >= load(scoring.thresholds, first))
            best = 0 if scoring.multi_label else bits(lanes >= top)
            passing &= -1 if scoring.multi_label else best & -best
            while passing:
                row, label = unsigned(count), first + lowest_bit(passing)
                anchors[row], classes[row], scores[row] = anchor, label, values[unsigned(label)]
                passing &= passing - 1
                count += 1
            if best:
                break
    return count, -1


@inline
def _score(
    data: np.ndarray,
    view: TensorView,
    scoring: Scoring,
    start: int,
    step: int,
    values: np.ndarray,
    powers: np.ndarray,
) -> bool:
    """Put an anchor's score for each class in `values`, followed by -inf. False if any is unsound."""
    width, dtype = len(values) - LANES, values.dtype
    read(data, view, start + scoring.first_class * step, step, values[: scoring.classes])
    store(values, width, repeat(-np.inf))
    if scoring.classes == 0:
        values[0] = 1
    elif scoring.activation != NONE:
        activate(values, width, scoring.activation, powers)
    weight = cast(1, dtype)
    if scoring.objectness >= 0:
        weight = widen(data[unsigned(start + scoring.objectness * step)], view, dtype)
        weight = weight if scoring.activation == NONE else cast(sigmoid(weight), dtype)
    sound = ALL_BELOW if weight <= scoring.ceiling else 0
    for first in range(0, width, LANES):
        lanes = load(values, first)
        sound &= bits(lanes <= scoring.ceiling)
        store(values, first, lanes * weight)
    store(values, width, repeat(-np.inf))
    if scoring.background >= 0:
        values[scoring.background] = -np.inf
    return sound == ALL_BELOW


@kernel
def take(
    kept: Integers, anchors: Integers, classes: Integers, scores: Results, boxes: ResultTable
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The rows `kept` of each. Streaming a tensor empties the caches, so NumPy's four calls are slow."""
    count, real = len(kept), scores.dtype
    out = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, real),
        np.empty((count, boxes.shape[1]), real),
    )
    for at in range(count):
        row = unsigned(kept[at])
        out[0][at], out[1][at], out[2][at] = anchors[row], classes[row], scores[row]
        for column in range(boxes.shape[1]):
            out[3][at, column] = boxes[row, column]
    return out
