"""Selection, for every layout: the (anchor, class) pairs whose scores pass, by anchor and then class."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, routine, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    NUMBERS,
    bits,
    cast,
    greatest,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    repeat,
    scratch,
    store,
    where,
)
from nonmax._cpu.compiler.types import DoubleTable
from nonmax._cpu.engine.blocks import ALL_LANES
from nonmax._cpu.heads.activations import NONE, SIGMOID, SOFTMAX, sigmoid, sigmoids, softmax
from nonmax._cpu.heads.prefilters import ANY_CLASS, Prefilter, lone_class, prefilter_anchors
from nonmax._cpu.heads.views import Raw, Results, TensorView, below, load_raw, locate, read, read_one, widen

ANCHOR, CLASS, SCORE, BOX, COLUMNS = 0, 1, 2, 3, 8  # the float64 table of candidates
AHEAD = 4  # anchors
PROBABILITY = 1.1  # the most that passes for one: quantised outputs overshoot a little
WHOLE = 0.3  # how far quantisation may leave a class number from a whole one


class Scoring(NamedTuple):
    """How an anchor's channels give its scores."""

    first_class: int  # a channel
    classes: int  # if 0, the score is the objectness
    objectness: int = -1  # a channel
    activation: int = NONE
    label: int = -1  # the channel of a class number, in a head that has chosen each row's class
    background: int = -1
    geometric: bool = False  # the score of the one class is the square root of the product
    ceiling: float = PROBABILITY  # anything higher is not a score
    multi_label: bool = False
    thresholds: Results = np.empty(0)  # of each class; NaN for one that is not wanted, and sixteen more


class Selection(NamedTuple):
    """One level of a head."""

    data_view: TensorView
    watched_view: TensorView  # that of the objectness if there is one, and else the same
    prefilter: Prefilter
    cut: Raw  # one raw item: a class that is below it passes no threshold
    scoring: Scoring
    first_anchor: int


@kernel
def select(data: Raw, watched: Raw, selection: Selection, image: int, earlier: DoubleTable) -> np.ndarray:
    """The table of the `earlier` levels, and then this one's candidates, without their boxes.

    An unsound anchor ends it, in a row whose class is -1.
    """
    data_view, view, prefilter, cut, scoring, first_anchor = selection
    passed = np.empty(view.groups * view.cells, np.int64)
    passed = passed[: prefilter_anchors(prefilter, watched, view, image, passed)]
    lanes = maximum(scoring.classes, 1) + LANES
    values, powers = scratch(lanes, scoring.thresholds.dtype), scratch(lanes, np.float64)
    source = _Source(data, data_view, cut, watched, view, image, first_anchor, scoring, values, powers)
    return _tabulate(source, passed, earlier)


class _Source(NamedTuple):
    """One level of one image. Without the prefilter, what reads it is compiled once for them all."""

    data: np.ndarray
    data_view: TensorView
    cut: np.ndarray
    watched: np.ndarray
    watched_view: TensorView
    image: int
    first_anchor: int
    scoring: Scoring
    values: np.ndarray  # room for an anchor's classes, and sixteen more
    powers: np.ndarray  # as much, in float64


@routine
def _tabulate(source: _Source, passed: np.ndarray, table: np.ndarray) -> np.ndarray:
    count = len(table)
    room = count + (2 * len(passed) + len(source.values) if source.scoring.multi_label else len(passed))
    while True:
        full, table = table, np.empty((room, COLUMNS))
        for at in range(count * COLUMNS):
            table.flat[at] = full.flat[at]
        done, count = _collect(source, passed, table, count)
        if done == len(passed):
            return table[:count]
        passed, room = passed[done:], 4 * room


@inline
def _write(table: np.ndarray, row: int, anchor: float, label: float, score: float) -> int:
    at = unsigned(row)
    table[at, ANCHOR], table[at, CLASS], table[at, SCORE] = anchor, label, score
    return row + 1


@loop
def _collect(source: _Source, passed: np.ndarray, table: np.ndarray, count: int) -> tuple[int, int]:
    """Add to the `count` rows of the table until it may be full. How many anchors are done, and rows."""
    for at in range(len(passed)):
        if source.scoring.multi_label and count + len(source.values) > len(table):
            return at, count
        _fetch(source, passed[minimum(at + AHEAD, len(passed) - 1)] & 0xFFFFFFFF)
        anchor, mark = passed[at] & 0xFFFFFFFF, passed[at] >> 32 ^ ANY_CLASS
        only = lone_class(mark) if source.scoring.classes > 1 else 0
        if only >= 0 and source.scoring.activation != SOFTMAX:
            after = _add_one(source, anchor, only, table, count)
        else:
            after = _add(source, anchor, mark, table, count)
        if after < 0:
            return len(passed), _write(table, count, source.first_anchor + anchor, -1, 0)
        count = after
    return len(passed), count


@inline
def _add(source: _Source, anchor: int, mark: int, table: np.ndarray, count: int) -> int:
    """Add an anchor's candidates to the `count` rows of the table. The new count, or -1 if it is unsound."""
    scoring, values = source.scoring, source.values
    width, real = len(values) - LANES, values.dtype
    start, step = locate(source.data_view, source.image, anchor)
    start, weight = start + scoring.first_class * step, _objectness(source, anchor)
    top, best = cast(-np.inf, real), 0
    if not weight <= scoring.ceiling:
        return -1
    read_whole = width < LANES or scoring.activation == SOFTMAX
    if read_whole:
        read(source.data, source.data_view, start, step, values[:width])
        store(values, width, repeat(-np.inf))
    if scoring.activation == SOFTMAX:
        softmax(values, width, source.powers)
    for block in range(0, width, LANES):
        first = block if read_whole else minimum(block, width - LANES)
        if read_whole:
            lanes = load(values, first)
        elif not mark >> block // LANES % 8 & 1:
            continue
        else:
            raw = load_raw(source.data, start + first * step, step)
            if bits(below(raw, source.cut[0])) == ALL_LANES:  # as most are
                continue
            lanes = widen(raw, source.data_view, real)
        if scoring.activation == SIGMOID:
            lanes = cast(sigmoids(lanes), real)
        if bits(lanes <= scoring.ceiling) != ALL_LANES:
            return -1
        labels = load(NUMBERS, 0) + first
        objects = (labels < width) & ((labels < scoring.background) | (labels > scoring.background))
        lanes = where(objects, lanes * weight, -np.inf)
        if scoring.multi_label:
            store(values, first, lanes)
            passing = bits(lanes >= load(scoring.thresholds, first)) & -1 << block - first
            while passing:
                label = first + lowest_bit(passing)
                count = _write(table, count, source.first_anchor + anchor, label, values[unsigned(label)])
                passing &= passing - 1
        elif bits(lanes > top):
            top = greatest(lanes)
            best = first + lowest_bit(bits(lanes >= top))
    if not scoring.multi_label and top >= scoring.thresholds[unsigned(best)]:
        count = _write(table, count, source.first_anchor + anchor, best, top)
    return count


@inline
def _add_one(source: _Source, anchor: int, label: int, table: np.ndarray, count: int) -> int:
    """`_add`, where only this class can pass, as at most anchors; or where the head has none or one."""
    scoring, real = source.scoring, source.values.dtype
    weight, score = _objectness(source, anchor), cast(1, real)
    if scoring.classes:
        channel = scoring.first_class + label
        score = read_one(source.data, source.data_view, source.image, anchor, channel, real)
        score = score if scoring.activation == NONE else cast(sigmoid(score), real)
    if scoring.label >= 0:
        label = _label(source, anchor)
    if not (weight <= scoring.ceiling and score <= scoring.ceiling and label >= 0):
        return -1
    score = cast(math.sqrt(maximum(0, score * weight)), real) if scoring.geometric else score * weight
    if score >= scoring.thresholds[unsigned(label)]:
        return _write(table, count, source.first_anchor + anchor, label, score)
    return count


@inline
def _fetch(source: _Source, anchor: int) -> None:
    """Start loading an anchor's row, of which the prefilter may have touched only one item."""
    if not source.data_view.planar:
        start = locate(source.data_view, source.image, anchor)[0]
        for channel in range(0, source.data_view.channels + LANES, LANES):
            prefetch(source.data, start + channel)


@inline
def _label(source: _Source, anchor: int) -> int:
    """An anchor's class number, or -1 if it is none."""
    number = read_one(source.data, source.data_view, source.image, anchor, source.scoring.label, np.float64)
    whole, count = np.rint(number), len(source.scoring.thresholds) - LANES
    return int(whole) if 0 <= whole < count and abs(number - whole) <= WHOLE else -1


@inline
def _objectness(source: _Source, anchor: int) -> float:
    channel, real = source.scoring.objectness, source.values.dtype
    if channel < 0:
        return cast(1, real)
    number = read_one(source.watched, source.watched_view, source.image, anchor, channel, real)
    return number if source.scoring.activation == NONE else cast(sigmoid(number), real)
