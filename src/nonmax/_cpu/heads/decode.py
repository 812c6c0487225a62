"""From an anchor's four raw numbers to its corners. A coding is all that differs between the families."""

import math
from typing import Any, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, method
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    NUMBERS,
    SMALL_ARRAY,
    cast,
    load,
    maximum,
    minimum,
    on_stack,
    store,
    total,
)
from nonmax._cpu.compiler.types import DoubleTable
from nonmax._cpu.heads.activations import exponentiate, sigmoid
from nonmax._cpu.heads.select import ANCHOR, BOX, CLASS
from nonmax._cpu.heads.views import Raw, Results, ResultTable, TensorView, load_raw, locate, read_one, widen
from nonmax._cpu.shapes.corners import CXCYWH, XYWH, YXYX
from nonmax._cpu.shapes.upright import box_at

Four = tuple[float, float, float, float]
TEXTBOOK, YOLOX, DARKNET, YOLOV5, SIDES = range(5)
SOUND, UNSOUND, DOUBTFUL = range(3)
AT_ONCE = SMALL_ARRAY // (4 * LANES)  # boxes, whose bins fit the stack
MAX_GROWTH = math.log(1000 / 16)  # of a prior's size, as in Detectron and torchvision


@method
def corners(coding: NamedTuple, anchor: int, raw: Four) -> Four:
    raise NotImplementedError


@inline
def _around(x: float, y: float, width: float, height: float) -> Four:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


@inline
def _as_corners(box: Four, box_format: int) -> Four:
    a, b, c, d = box
    if box_format == CXCYWH:
        return _around(a, b, c, d)
    if box_format == XYWH:
        return a, b, a + c, b + d
    return (b, a, d, c) if box_format == YXYX else (a, b, c, d)


class Decoded(NamedTuple):
    """The model has done the work."""

    box_format: int

    def corners(self, anchor: int, raw: Four) -> Four:
        return _as_corners(raw, self.box_format)


class Cells(NamedTuple):
    """Boxes relative to the cells of a grid."""

    family: int
    table: DoubleTable  # for each anchor, as x and y: the origin and the unit of its centre, the unit of size
    logits: bool = False  # whether the sigmoids of the family are still to be applied

    def corners(self, anchor: int, raw: Four) -> Four:
        x, y, width, height = raw
        cell = self.table[anchor]
        if self.family == SIDES:  # the distances to the left, top, right and bottom
            across, down = cell[2], cell[3]
            return cell[0] - x * across, cell[1] - y * down, cell[0] + width * across, cell[1] + height * down
        if self.logits:
            x, y = sigmoid(x), sigmoid(y)
        if self.family == TEXTBOOK:
            width, height = height, width
        elif self.family == YOLOV5:
            if self.logits:
                width, height = sigmoid(width), sigmoid(height)
            width, height = (2 * width) ** 2, (2 * height) ** 2
        else:
            width, height = math.exp(width), math.exp(height)
        return _around(cell[0] + x * cell[2], cell[1] + y * cell[3], width * cell[4], height * cell[5])


class Offsets(NamedTuple):
    """Boxes relative to priors. An inverted prior gives NaN."""

    box_format: int
    centre_variance: float
    size_variance: float
    priors: ResultTable

    def corners(self, anchor: int, raw: Four) -> Four:
        x1, y1, x2, y2 = _as_corners(box_at(self.priors, anchor), self.box_format)
        dx, dy, dw, dh = raw
        if self.box_format == YXYX:
            dx, dy, dw, dh = dy, dx, dh, dw
        width, height = (x2 - x1, y2 - y1) if x1 <= x2 and y1 <= y2 else (np.nan, np.nan)
        return _around(
            (x1 + x2) / 2 + dx * self.centre_variance * width,
            (y1 + y2) / 2 + dy * self.centre_variance * height,
            width * math.exp(minimum(MAX_GROWTH, dw * self.size_variance)),
            height * math.exp(minimum(MAX_GROWTH, dh * self.size_variance)),
        )


Coding = Decoded | Cells | Offsets


class Scaling(NamedTuple):
    """Corners are multiplied by the units, and then clipped to `low` and to the highs."""

    unit_x: float = 1.0
    unit_y: float = 1.0
    low: float = -math.inf
    high_x: float = math.inf
    high_y: float = math.inf
    least_magnitude: float = 0.0  # the largest number in a level's boxes is expected to be between these
    most_magnitude: float = math.inf
    strict: bool = False  # whether an inverted box is unexpected
    oriented: bool = False  # boxes stay centres and sizes instead, and the last channel is their angle


class Decoding(NamedTuple):
    """One level of a head."""

    data_view: TensorView
    first_channel: int
    binned: bool  # each of the four numbers is sixteen logits
    first_anchor: int
    scaling: Scaling
    real: Results  # has the dtype of the results


@kernel
def decode(data: Raw, decoding: Decoding, coding: Coding, image: int, table: DoubleTable, first: int) -> int:
    """Fill in the boxes from the row `first` on. They are UNSOUND at a class of -1, or if not finite.

    They are DOUBTFUL if not as `Scaling` expects: the caller then checks the whole tensor.
    """
    if decoding.binned:
        _read_bins(data, decoding, image, table[first:])
    else:
        _read_boxes(data, decoding, image, table[first:])
    return _place_boxes(decoding, coding, table[first:])


@loop
def _read_boxes(data: np.ndarray, decoding: Decoding, image: int, table: np.ndarray) -> None:
    view, real = decoding.data_view, decoding.real.dtype
    for row in range(len(table)):
        anchor = int(table[row, ANCHOR]) - decoding.first_anchor
        for side in range(4):
            table[row, BOX + side] = read_one(data, view, image, anchor, decoding.first_channel + side, real)
        if decoding.scaling.oriented:
            table[row, BOX + 4] = read_one(data, view, image, anchor, view.channels - 1, real)


@loop
def _read_bins(data: np.ndarray, decoding: Decoding, image: int, table: np.ndarray) -> None:
    """Each side is the mean of 0 to 15 under a softmax. In short loops, many sides are under way at once."""
    view, real = decoding.data_view, decoding.real.dtype
    bins = on_stack(real)
    for first in range(0, len(table), AT_ONCE):
        rows = table[first : first + AT_ONCE]
        for row in range(len(rows)):
            start, step = locate(view, image, int(rows[row, ANCHOR]) - decoding.first_anchor)
            for side in range(4):
                raw = load_raw(data, start + side * LANES * step, step)
                store(bins, (4 * row + side) * LANES, widen(raw, view, real))
        for at in range(4 * len(rows)):
            exponentiate(bins, at * LANES)
        for at in range(4 * len(rows)):
            powers = load(bins, at * LANES)
            rows[at // 4, BOX + at % 4] = np.float64(total(powers * load(NUMBERS, 0))) / total(powers)


@loop
def _place_boxes(decoding: Decoding, coding: Any, table: np.ndarray) -> int:
    scaling, real, magnitude, inverted = decoding.scaling, decoding.real.dtype, 0.0, False
    for row in range(len(table)):
        anchor, box = int(table[row, ANCHOR]) - decoding.first_anchor, table[row, BOX:]
        if scaling.oriented:
            magnitude = maximum(magnitude, maximum(abs(box[0]), abs(box[1])))
            finite = _place_rotated(scaling, box, real)
        else:
            x1, y1, x2, y2 = corners(coding, anchor, (box[0], box[1], box[2], box[3]))
            magnitude = maximum(magnitude, maximum(maximum(abs(x1), abs(y1)), maximum(abs(x2), abs(y2))))
            inverted |= (x2 < x1) | (y2 < y1)
            box[0], box[2], across = _place(x1, x2, scaling.unit_x, scaling.low, scaling.high_x, real)
            box[1], box[3], down = _place(y1, y2, scaling.unit_y, scaling.low, scaling.high_y, real)
            finite = across & down
        if not finite:
            box[0] = np.nan
        if not finite or table[row, CLASS] < 0:
            return UNSOUND
    usual = scaling.least_magnitude <= magnitude <= scaling.most_magnitude
    return SOUND if usual and not (inverted and scaling.strict) else DOUBTFUL


@inline
def _place(
    start: float, end: float, unit: float, low: float, high: float, dtype: Any
) -> tuple[float, float, bool]:
    """One axis of a box, and whether it is finite. A negative size becomes none at all."""
    if end < start:
        start = end = (start + end) / 2
    start, end = start * unit, end * unit
    finite = (abs(cast(start, dtype)) < np.inf) & (abs(cast(end, dtype)) < np.inf)
    return minimum(maximum(start, low), high), minimum(maximum(end, low), high), finite


@inline
def _place_rotated(scaling: Scaling, box: np.ndarray, dtype: Any) -> bool:
    finite = abs(box[4]) < np.inf
    for channel in range(4):
        box[channel] *= scaling.unit_y if channel & 1 else scaling.unit_x
        finite &= abs(cast(box[channel], dtype)) < np.inf
    box[2], box[3] = maximum(box[2], 0), maximum(box[3], 0)
    return finite
