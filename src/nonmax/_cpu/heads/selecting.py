"""Selection, for every layout: the (anchor, class) pairs whose scores pass, by anchor and then class."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.heads.activations import NONE, activate, highest, sigmoid
from nonmax._cpu.heads.sheets import Sheet, locate, read, widen
from nonmax._cpu.heads.sifting import ALL_BELOW, sift
from nonmax._cpu.jit import inline, loop, routine, signed, unsigned
from nonmax._cpu.machine import lowest_bit
from nonmax._cpu.memory import scratch
from nonmax._cpu.simd import LANES, bits, cast, load, repeat, store


class Scoring(NamedTuple):
    objectness: int  # a channel, or -1
    first_class: int  # a channel
    classes: int  # if 0, the score is the objectness
    activation: int
    background: int  # or -1
    ceiling: float  # anything higher is not a probability
    multi_label: bool
    floors: np.ndarray  # the threshold of each class; NaN for one that is not wanted, and sixteen more


@routine
def select(
    data: np.ndarray, sheet: Sheet, sieve: NamedTuple, scoring: Scoring, image: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """The candidates' anchors, classes and scores, and the first anchor with an unsound score or -1."""
    passed = np.empty(sheet.groups * sheet.cells + sheet.cells // LANES + 1, np.uint32)
    passed = passed[: sift(sieve, data, sheet, image, passed)]
    width, dtype = len(scoring.floors), scoring.floors.dtype
    room = len(passed) * (width - LANES if scoring.multi_label else 1)
    found = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, dtype)
    buffers = scratch(width, dtype), scratch(width, np.float64)
    count, fault = _collect(data, sheet, scoring, image, passed, buffers, found)
    return found[0][:count], found[1][:count], found[2][:count], fault


@loop
def _collect(
    data: np.ndarray,
    sheet: Sheet,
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
        start, step = locate(sheet, image, anchor)
        if not _score(data, sheet, scoring, start, step, values, powers):
            return count, anchor
        top = highest(values, width)
        for first in range(0, width, LANES):
            lanes = load(values, first)
            winners = bits(lanes >= load(scoring.floors, first))
            best = 0 if scoring.multi_label else bits(lanes >= top)
            winners &= -1 if scoring.multi_label else best & -best
            while winners:
                row, label = unsigned(count), first + lowest_bit(winners)
                anchors[row], classes[row], scores[row] = anchor, label, values[unsigned(label)]
                winners &= winners - 1
                count += 1
            if best:
                break
    return count, -1


@inline
def _score(
    data: np.ndarray,
    sheet: Sheet,
    scoring: Scoring,
    start: int,
    step: int,
    values: np.ndarray,
    powers: np.ndarray,
) -> bool:
    """Put an anchor's score for each class in `values`, followed by -inf. False if any is unsound."""
    width, dtype = len(values) - LANES, values.dtype
    read(data, sheet, start + scoring.first_class * step, step, values[: scoring.classes])
    store(values, width, repeat(-np.inf))
    if scoring.classes == 0:
        values[0] = 1
    elif scoring.activation != NONE:
        activate(values, width, scoring.activation, powers)
    weight = cast(1, dtype)
    if scoring.objectness >= 0:
        weight = widen(data[unsigned(start + scoring.objectness * step)], sheet, dtype)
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
