"""Shapes in blocks of 16, column by column, and the test of one shape against a whole block.

IoU > t is I > t / (1 + t) * (A + B): no division, and each shape brings its own part of the right side.
A block holds float32 bounds, rounded outwards, and that part twice: a little low (LOOSE) and a little
high (TIGHT). An intersection of bounds under the loose sum cannot exceed the threshold, one over the
tight sum must, and the rare lane in between is left to the float64 rule.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.jit import inline, loop, routine
from nonmax._cpu.machine import lowest_bit, prefetch
from nonmax._cpu.memory import allocate, on_stack
from nonmax._cpu.overlap import IOS, IOU, OTHER, Box, Point, box_area, intersection
from nonmax._cpu.shapes import Shapes, area
from nonmax._cpu.simd import LANES, Value, bits, cast, load, maximum, minimum, repeat, store, where

X1, Y1, X2, Y2, LOOSE, TIGHT, BLOCK = range(0, 7 * LANES, LANES)  # the columns' offsets, and a block's size
ALL_LANES = (1 << LANES) - 1
PREFETCH = 32  # rows ahead, when gathering boxes in an order that the processor cannot foresee

MARGIN = 2.0**-19  # of an area: 32 float32 roundings, where the test makes about ten
STEP = 2.0**-22  # of a float64 coordinate: moves it past the float32 that it would round to
PAD = 2.0**-60  # around every box, so that no true intersection underflows
FAR = 1e37  # float64 coordinates are enclosed from here on by infinity
HUGE = 1e36  # areas above this may overflow, so only the float64 rule judges them


class Rule(NamedTuple):
    threshold: float
    metric: int
    decisive: bool  # may the tight test remove a shape? Else the float64 rule sees each lane that passes


class Probe(NamedTuple):
    """One shape as the block test wants it."""

    box: Box
    loose: Value
    tight: Value


@inline
def block_count(shapes: int) -> int:
    return (shapes + LANES - 1) >> 4


@inline
def cell(block: int, lane: int, column: int) -> int:
    """Where one number is. Unsigned, which spares Numba's test for a negative index."""
    return np.uint64(block * BLOCK + lane + column)


@inline
def probe_at(blocks: np.ndarray, block: int, lane: int) -> Probe:
    x1, y1 = blocks[cell(block, lane, X1)], blocks[cell(block, lane, Y1)]
    x2, y2 = blocks[cell(block, lane, X2)], blocks[cell(block, lane, Y2)]
    return Probe(Box(x1, y1, x2, y2), blocks[cell(block, lane, LOOSE)], blocks[cell(block, lane, TIGHT)])


@inline
def boxes_in(blocks: np.ndarray, at: int) -> Box:
    return Box(load(blocks, at + X1), load(blocks, at + Y1), load(blocks, at + X2), load(blocks, at + Y2))


@inline
def may_exceed(blocks: np.ndarray, block: int, probe: Probe, metric: int) -> int:
    """The lanes of a block whose overlap with the probe may exceed the threshold."""
    shared, loose = (
        intersection(boxes_in(blocks, block * BLOCK), probe.box),
        load(blocks, block * BLOCK + LOOSE),
    )
    return bits(shared > (minimum(loose, probe.loose) if metric == IOS else loose + probe.loose))


@inline
def verdicts(blocks: np.ndarray, source: int, lanes: int, target: int) -> tuple[int, int]:
    """The lanes of `target` whose IoU with any of the `lanes` of `source` may exceed it, and surely does."""
    boxes = boxes_in(blocks, target * BLOCK)
    over_loose = over_tight = repeat(np.float32(0))
    while True:
        probe = probe_at(blocks, source, lowest_bit(lanes))
        shared = intersection(boxes, probe.box)
        over_loose, over_tight = (
            maximum(shared - probe.loose, over_loose),
            maximum(shared - probe.tight, over_tight),
        )
        lanes &= lanes - 1
        if not lanes:
            loose, tight = load(blocks, target * BLOCK + LOOSE), load(blocks, target * BLOCK + TIGHT)
            return bits(over_loose > loose), bits(over_tight > tight)


@routine
def pack(shapes: Shapes, rows: np.ndarray, rule: Rule, spare_blocks: int) -> np.ndarray:
    """The shapes of `rows`, in that order, as blocks. Lanes past the last shape overlap nothing."""
    blocks = allocate((block_count(len(rows)) + spare_blocks) * BLOCK, np.float32)
    fill(shapes, rows, rule, origin_of(shapes.bounds, rows), blocks)
    return blocks


@loop
def fill(shapes: Shapes, rows: np.ndarray, rule: Rule, origin: Point, blocks: np.ndarray) -> None:
    bounds, staged, ahead = shapes.bounds, on_stack(shapes.bounds.dtype), len(rows) - PREFETCH
    for block in range(block_count(len(rows))):
        store(staged, X1, np.inf)
        for lane in range(minimum(len(rows) - block * LANES, LANES)):
            at = block * LANES + lane
            if at < ahead:
                prefetch(bounds, 4 * np.int64(rows[np.uint64(at + PREFETCH)]))
            row = rows[np.uint64(at)]
            x1, y1, x2, y2 = bounds[row, 0], bounds[row, 1], bounds[row, 2], bounds[row, 3]
            staged[LOOSE + lane] = area(shapes, row)
            staged[X1 + lane], staged[Y1 + lane], staged[X2 + lane], staged[Y2 + lane] = x1, y1, x2, y2
        _seal(staged, origin, rule, blocks[block * BLOCK :])


@inline
def origin_of(bounds: np.ndarray, rows: np.ndarray) -> Point:
    """A point in the scene, from which float32 can resolve world coordinates. No one outlier can be it."""
    if bounds.itemsize == 4 or len(rows) == 0:
        return 0.0, 0.0
    a, b, c = rows[0], rows[len(rows) >> 1], rows[len(rows) - 1]
    return _median(bounds[a, 0], bounds[b, 0], bounds[c, 0]), _median(
        bounds[a, 1], bounds[b, 1], bounds[c, 1]
    )


@inline
def _median(a: float, b: float, c: float) -> float:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@inline
def _seal(staged: np.ndarray, origin: Point, rule: Rule, block: np.ndarray) -> None:
    """Make a block from 16 exact bounds, staged with their areas in the LOOSE column."""
    exact, (x, y) = boxes_in(staged, 0), origin
    step = STEP if staged.itemsize == 8 else 0.0
    outer = Box(
        _below(exact.x1 - x, step),
        _below(exact.y1 - y, step),
        0 - _below(x - exact.x2, step),
        0 - _below(y - exact.y2, step),
    )
    inside, around = cast(load(staged, LOOSE), np.float32), box_area(outer)
    part, modest = inside * _share(rule), around < HUGE
    # The bounds may share more than the shapes do, but only by what the shapes leave uncovered.
    tight = (
        part + (around - inside) + around * MARGIN + (PAD if rule.decisive & (rule.metric == IOU) else np.inf)
    )
    present = (exact.x1 < exact.x2) & (exact.y1 < exact.y2)
    store(block, X1, where(present, outer.x1, np.inf))
    store(block, Y1, where(present, outer.y1, np.inf))
    store(block, X2, where(present, outer.x2, -np.inf))
    store(block, Y2, where(present, outer.y2, -np.inf))
    store(block, LOOSE, where(present, where(modest, part * (1 - MARGIN), 0), np.inf))
    store(block, TIGHT, where(present & modest, tight, np.inf))


@inline
def _below(values: Value, step: float) -> Value:
    """Float32 values under these."""
    if step:
        values = minimum(values - maximum(values, 0 - values) * step, FAR)
    return cast(values, np.float32) - PAD


@inline
def _share(rule: Rule) -> float:
    """The part of its area that a shape brings to the test."""
    if rule.metric == OTHER:
        return 0.0
    if rule.threshold >= 1:
        return np.inf
    return rule.threshold if rule.metric == IOS else rule.threshold / (1 + rule.threshold)
