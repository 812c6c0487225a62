"""Shapes in blocks of 16, column by column, and the test of shapes against a whole block.

IoU > t is I > t / (1 + t) * (A + B): no division, and each shape brings its own part of the right side.
A block holds float32 bounds, rounded outwards, and that part twice: a little low (LOOSE), and high enough
to cover every rounding in a test against it (TIGHT). Take the probe's loose part from the intersection of
the bounds. What is left cannot exceed the threshold if it is under the lane's LOOSE, must if it is over
its TIGHT, and in the rare case between is put to the float64 rule.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    NUMBERS,
    Value,
    Vector,
    bit_count,
    bits,
    cast,
    load,
    load_rows,
    maximum,
    minimum,
    mul_add,
    on_stack,
    paired_bits,
    prefetch,
    store,
    store_eight,
    where,
)
from nonmax._cpu.shapes import Shapes, coverage
from nonmax._cpu.shapes.upright import IOS, OTHER, Box, box_area, box_at, intersection, shared_sides, widened

X1, Y1, X2, Y2, LOOSE, TIGHT, BLOCK = range(0, 7 * LANES, LANES)  # the columns' offsets, and a block's size
COLUMNS = BLOCK // LANES
ALL_LANES = (1 << LANES) - 1
# Row b lists the set bits of the byte b, then its others. A last row pads the table for 16-wide loads.
SET_BITS = np.argsort(~np.arange(257)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)
UNCACHED = 1 << 16  # shapes: more are worth prefetching

MARGIN = 2.0**-20  # of an area: 16 float32 roundings, where the test makes about half as many
STEP = 2.0**-22  # of a float64 coordinate: moves it past the float32 that it would round to
PAD = 2.0**-60  # around every box, so that no true intersection underflows
TINY = 2.0**-48  # a smaller intersection, over a vast union, may underflow even in float64
TAME = 1e17  # coordinates beyond this may overflow an area, so only the float64 rule removes their shapes
FAR = 1e37  # stands for any larger float32, and can still be added to itself
EXTREME, ZOOM = 2.0**32, 2.0**64  # shapes whose sides are this far from 1 are scaled by that


class Rule(NamedTuple):
    threshold: float
    metric: int
    decisive: bool  # may the tight test remove a shape? Else the float64 rule sees each lane that passes


class Frame(NamedTuple):
    """The blocks hold coordinates less this point, times this power of two."""

    x: float
    y: float
    scale: float


class Probe(NamedTuple):
    """One shape as the block test wants it."""

    box: Box
    loose: Value


@inline
def block_count(shapes: int) -> int:
    return (shapes + LANES - 1) >> 4


@inline
def cell(block: int, lane: int, column: int) -> int:
    """Where one number is. Unsigned, which spares Numba's test for a negative index."""
    return unsigned(block * BLOCK + lane + column)


@inline
def in_lanes(lanes: int) -> Vector:
    """The inverse of `bits`."""
    return 1 << load(NUMBERS, 0) & lanes > 0


@inline
def append_lanes(found: np.ndarray, last: int, lanes: int, start: int, step: int) -> int:
    """Write `start + step * lane` for each of `lanes`, and some rubbish after them."""
    for half in range(2):
        byte = lanes >> 8 * half & 255
        store_eight(found, last, (cast(load(SET_BITS, 8 * byte), np.uint32) + 8 * half) * step + start)
        last += bit_count(byte)
    return last


@inline
def probe_at(blocks: np.ndarray, block: int, lane: int) -> Probe:
    x1, y1 = blocks[cell(block, lane, X1)], blocks[cell(block, lane, Y1)]
    x2, y2 = blocks[cell(block, lane, X2)], blocks[cell(block, lane, Y2)]
    return Probe(Box(x1, y1, x2, y2), blocks[cell(block, lane, LOOSE)])


@inline
def boxes_in(blocks: np.ndarray, at: int) -> Box:
    return Box(load(blocks, at + X1), load(blocks, at + Y1), load(blocks, at + X2), load(blocks, at + Y2))


@inline
def prefetch_block(blocks: np.ndarray, block: int) -> None:
    for column in range(0, BLOCK, LANES):
        prefetch(blocks, block * BLOCK + column)


@inline
def prefetch_rows(bounds: np.ndarray, rows: np.ndarray, first: int) -> None:
    """Those that `load_rows` will want two blocks after this."""
    if len(bounds) > UNCACHED:
        for ahead in range(first + 2 * LANES, minimum(first + 3 * LANES, len(rows))):
            prefetch(bounds, 4 * signed(rows[unsigned(ahead)]))


@inline
def may_exceed(blocks: np.ndarray, block: int, probe: Probe, metric: int) -> int:
    """The lanes of a block whose overlap with the probe may exceed the threshold."""
    shared = intersection(boxes_in(blocks, block * BLOCK), probe.box)
    loose = load(blocks, block * BLOCK + LOOSE)
    return bits(shared > (minimum(loose, probe.loose) if metric == IOS else loose + probe.loose))


@inline
def excess(boxes: Box, probe: Probe) -> Value:
    """For IoU: what `verdicts` are drawn from. That of several probes is the greatest of theirs."""
    return mul_add(*shared_sides(boxes, probe.box), -probe.loose)


@inline
def verdicts(blocks: np.ndarray, block: int, over: Value) -> int:
    """From the excess in a block: 16 bits for the lanes that may exceed, then 16 for those that surely do."""
    loose, tight = load(blocks, block * BLOCK + LOOSE), load(blocks, block * BLOCK + TIGHT)
    return paired_bits(over <= loose, over > tight) ^ ALL_LANES  # so that a NaN is ambiguous


@loop
def fill(shapes: Shapes, rows: np.ndarray, rule: Rule, frame: Frame, blocks: np.ndarray) -> None:
    """Write the shapes of `rows`, in that order. Lanes past the last one overlap nothing."""
    bounds, count, covered = shapes.bounds, len(rows), on_stack(np.float64)
    share, step = _share(rule) * frame.scale * frame.scale, STEP if bounds.itemsize == 8 else 0.0
    for first in range(0, count, LANES):
        prefetch_rows(bounds, rows, first)
        for lane in range(LANES):
            covered[lane] = coverage(shapes, rows[unsigned(minimum(first + lane, count - 1))])
        exact = Box(*load_rows(bounds, rows, first))
        present = (exact.x1 < exact.x2) & (exact.y1 < exact.y2) & (load(NUMBERS, 0) < count - first)
        part = cast(box_area(widened(exact)) * load(covered, 0) * share, np.float32)
        _seal(_outer(exact, frame, step), step, part, present, rule.decisive, blocks[first * COLUMNS :])


@inline
def frame_of(bounds: np.ndarray, rows: np.ndarray) -> Frame:
    """One in which float32 can resolve the shapes, in any units and place. No one outlier decides it."""
    if len(rows) == 0:
        return Frame(0.0, 0.0, 1.0)
    a, b, c = box_at(bounds, rows[0]), box_at(bounds, rows[len(rows) >> 1]), box_at(bounds, rows[-1])
    width = _median(a.x2 - a.x1, b.x2 - b.x1, c.x2 - c.x1)
    height = _median(a.y2 - a.y1, b.y2 - b.y1, c.y2 - c.y1)
    scale = 1 / ZOOM if minimum(width, height) > EXTREME else 1.0
    if 0 < maximum(width, height) < 1 / EXTREME:
        scale = ZOOM
    if bounds.itemsize == 4:
        return Frame(0.0, 0.0, scale)
    return Frame(_median(a.x1, b.x1, c.x1), _median(a.y1, b.y1, c.y1), scale)


@inline
def _median(a: float, b: float, c: float) -> float:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


@inline
def _outer(exact: Box, frame: Frame, step: float) -> Box:
    x, y, scale = frame
    x2, y2 = 0 - _below((x - exact.x2) * scale, step), 0 - _below((y - exact.y2) * scale, step)
    return Box(_below((exact.x1 - x) * scale, step), _below((exact.y1 - y) * scale, step), x2, y2)


@inline
def _seal(outer: Box, step: float, part: Value, present: Value, decisive: bool, block: np.ndarray) -> None:
    (x1, y1, x2, y2), part = outer, minimum(part, FAR)
    store(block, X1, where(present, x1, np.inf))
    store(block, Y1, where(present, y1, np.inf))
    store(block, X2, where(present, x2, -np.inf))
    store(block, Y2, where(present, y2, -np.inf))
    store(block, LOOSE, where(present, part * (1 - MARGIN), np.inf))
    # An intersection lies within this box, so this box's size and place bound all that rounding adds to it.
    width, height, reach_x, reach_y = x2 - x1, y2 - y1, maximum(x2, 0 - x1), maximum(y2, 0 - y1)
    rim = (reach_x * step + PAD) * height + (reach_y * step + PAD) * width
    tight = part + width * height * (2 * MARGIN) + rim * 4 + (TINY if decisive else np.inf)
    store(block, TIGHT, where(maximum(reach_x, reach_y) < TAME, tight, np.inf))


@inline
def _below(values: Value, step: float) -> Value:
    """Float32 values under these."""
    if step:
        values = values - abs(values) * step
    return cast(minimum(values, FAR), np.float32) - PAD


@inline
def _share(rule: Rule) -> float:
    """The part of its area that a shape brings to the test."""
    if rule.metric == OTHER:
        return 0.0
    if rule.threshold >= 1:  # nothing exceeds it, so spare the float64 rule a pile of equal boxes
        return np.inf
    return rule.threshold if rule.metric == IOS else rule.threshold / (1 + rule.threshold)
