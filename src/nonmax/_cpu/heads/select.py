"""Selection, for every layout: the (anchor, class) pairs whose scores pass, by anchor and then class."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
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
from nonmax._cpu.heads.activations import NONE, SIGMOID, sigmoid, sigmoids, softmax
from nonmax._cpu.heads.prefilters import ALL_BELOW, Prefilter, prefilter_anchors
from nonmax._cpu.heads.views import Raw, Results, TensorView, locate, read, widen

ANCHOR, CLASS, SCORE, BOX, COLUMNS = 0, 1, 2, 3, 8  # the float64 table of candidates
PLACES = np.arange(LANES, dtype=np.int32)
AHEAD = 4  # anchors
WHOLE = 0.3  # how far quantisation may leave a class number from a whole one


class Scoring(NamedTuple):
    objectness: int  # a channel, or -1
    first_class: int  # a channel
    classes: int  # if 0, the score is the objectness
    label: int  # the channel that holds a class number, or -1
    activation: int
    background: int  # or -1
    geometric: bool  # the score of the one class is the square root of the product
    multi_label: bool
    ceiling: float  # anything higher is not a probability
    least_logit: float  # a lower one passes no threshold
    thresholds: Results  # the threshold of each class; NaN for one that is not wanted, and sixteen more


class Selection(NamedTuple):
    """One level of a head."""

    data_view: TensorView
    watched_view: TensorView  # that of the objectness if there is one, and else the same
    prefilter: Prefilter
    scoring: Scoring
    first_anchor: int


@kernel
def select(data: Raw, watched: Raw, selection: Selection, image: int) -> np.ndarray:
    """The table of candidates, without their boxes. An unsound anchor ends it, in a row whose class is -1."""
    view = selection.watched_view
    passed = np.empty(view.groups * view.cells + view.cells // LANES + 1, np.uint32)
    passed = passed[: prefilter_anchors(selection.prefilter, watched, view, image, passed)]
    source = _Source(data, selection.data_view, watched, view, image, selection.first_anchor)
    return _tabulate(source, selection.scoring, passed)


class _Source(NamedTuple):
    data: np.ndarray
    data_view: TensorView
    watched: np.ndarray
    watched_view: TensorView
    image: int
    first_anchor: int


@routine
def _tabulate(source: _Source, scoring: Scoring, passed: np.ndarray) -> np.ndarray:
    width, real = maximum(scoring.classes, 1), scoring.thresholds.dtype
    values, powers = scratch(width + LANES, real), scratch(width + LANES, np.float64)
    room = 2 * len(passed) + width if scoring.multi_label else len(passed) + 1
    table = np.empty((room, COLUMNS))
    done, count = _collect(source, scoring, passed, values, powers, table, 0)
    while done < len(passed):
        full, table, passed = table, np.empty((4 * len(table), COLUMNS)), passed[done:]
        for row in range(count):
            _write(table, row, full[row, ANCHOR], full[row, CLASS], full[row, SCORE])
        done, count = _collect(source, scoring, passed, values, powers, table, count)
    return table[:count]


@inline
def _write(table: np.ndarray, row: int, anchor: float, label: float, score: float) -> int:
    at = unsigned(row)
    table[at, ANCHOR], table[at, CLASS], table[at, SCORE] = anchor, label, score
    return row + 1


@loop
def _collect(
    source: _Source,
    scoring: Scoring,
    passed: np.ndarray,
    values: np.ndarray,
    powers: np.ndarray,
    table: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Add to the `count` rows of the table until it may be full. How many anchors are done, and rows."""
    width = len(values) - LANES
    for at in range(len(passed)):
        if scoring.multi_label and count + width > len(table):
            return at, count
        _fetch(source, signed(passed[minimum(at + AHEAD, len(passed) - 1)]))
        own = signed(passed[at])
        anchor, top = source.first_anchor + own, _score(source, scoring, own, values, powers)
        label = _label(source, scoring, own) if scoring.label >= 0 else 0
        if top != top or label < 0:
            return len(passed), _write(table, count, anchor, -1, 0)
        if scoring.multi_label and scoring.label < 0:
            for first in range(0, width, LANES):
                passing = bits(load(values, first) >= load(scoring.thresholds, first))
                while passing:
                    label = first + lowest_bit(passing)
                    count = _write(table, count, anchor, label, values[unsigned(label)])
                    passing &= passing - 1
        else:
            label += _first_to_reach(values, top)
            if top >= scoring.thresholds[unsigned(label)]:
                count = _write(table, count, anchor, label, top)
    return len(passed), count


@inline
def _first_to_reach(values: np.ndarray, top: float) -> int:
    for first in range(0, len(values) - LANES, LANES):
        reached = bits(load(values, first) >= top)
        if reached:
            return first + lowest_bit(reached)
    return 0


@inline
def _fetch(source: _Source, anchor: int) -> None:
    """Start loading an anchor's row, of which the prefilter may have touched only one item."""
    if not source.data_view.planar:
        start = locate(source.data_view, source.image, anchor)[0]
        for channel in range(0, source.data_view.channels + LANES, LANES):
            prefetch(source.data, start + channel)


@inline
def _label(source: _Source, scoring: Scoring, anchor: int) -> int:
    """An anchor's class number, or -1 if it is none."""
    start, step = locate(source.data_view, source.image, anchor)
    number = widen(source.data[unsigned(start + scoring.label * step)], source.data_view, np.float64)
    whole = np.rint(number)
    return int(whole) if 0 <= whole < len(scoring.thresholds) - LANES and abs(number - whole) <= WHOLE else -1


@inline
def _score(source: _Source, scoring: Scoring, anchor: int, values: np.ndarray, powers: np.ndarray) -> float:
    """Put an anchor's score for each class in `values`, followed by -inf. The or NaN if unsound."""
    (start, step), width, dtype = (
        locate(source.data_view, source.image, anchor),
        len(values) - LANES,
        values.dtype,
    )
    read(source.data, source.data_view, start + scoring.first_class * step, step, values[: scoring.classes])
    store(values, width, repeat(-np.inf))
    if scoring.classes == 0:
        values[0] = 1
    elif scoring.activation == SIGMOID:
        sigmoids(values, width, scoring.least_logit)
    elif scoring.activation != NONE:
        softmax(values, width, powers)
    weight = cast(1, dtype)
    if scoring.objectness >= 0:
        start, step = locate(source.watched_view, source.image, anchor)
        weight = widen(
            source.watched[unsigned(start + scoring.objectness * step)], source.watched_view, dtype
        )
        weight = weight if scoring.activation == NONE else cast(sigmoid(weight), dtype)
    top, sound = repeat(cast(-np.inf, dtype)), repeat(weight) <= scoring.ceiling
    for first in range(0, width, LANES):
        lanes, labels = load(values, first), load(PLACES, 0) + first
        sound = sound & (lanes <= scoring.ceiling)
        lanes = where(
            (labels < width) & ((labels < scoring.background) | (labels > scoring.background)),
            lanes * weight,
            -np.inf,
        )
        store(values, first, lanes)
        top = maximum(top, lanes)
    if bits(sound) != ALL_BELOW:
        return np.nan
    if scoring.geometric:  # of the one class
        values[0] = math.sqrt(maximum(values[0], 0))
        return values[0]
    return greatest(top)
