"""From an anchor's four raw numbers to its corners. A coding is all that differs between the families."""

import math
from typing import Any, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, method
from nonmax._cpu.compiler.intrinsics import cast, maximum, minimum
from nonmax._cpu.compiler.types import DoubleTable, Integers
from nonmax._cpu.heads.activations import sigmoid
from nonmax._cpu.heads.views import Raw, Results, ResultTable, TensorView, locate, widen
from nonmax._cpu.shapes.corners import CXCYWH, XYWH, YXYX
from nonmax._cpu.shapes.upright import box_at

Four = tuple[float, float, float, float]
TEXTBOOK, YOLOX, DARKNET, YOLOV5 = range(4)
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

    def corners(self, anchor: int, raw: Four) -> Four:
        x, y, width, height = raw
        cell = self.table[anchor]
        if self.family >= DARKNET:
            x, y = sigmoid(x), sigmoid(y)
        if self.family == TEXTBOOK:
            width, height = height, width
        elif self.family == YOLOV5:
            width, height = (2 * sigmoid(width)) ** 2, (2 * sigmoid(height)) ** 2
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
    oriented: bool = False  # boxes stay centres and sizes instead, and the last channel is their angle


@kernel
def decode(
    data: Raw,
    view: TensorView,
    first_channel: int,
    coding: Coding,
    scaling: Scaling,
    image: int,
    anchors: Integers,
    scores: Results,
) -> tuple[np.ndarray, int]:
    """The anchors' boxes, in the dtype of their `scores`; and the first whose box is not finite, or -1."""
    boxes = np.empty((len(anchors), 5 if scaling.oriented else 4), scores.dtype)
    return boxes, _decode(data, view, first_channel, coding, scaling, image, anchors, boxes)


@loop
def _decode(
    data: np.ndarray,
    view: TensorView,
    first_channel: int,
    coding: Coding,
    scaling: Scaling,
    image: int,
    anchors: np.ndarray,
    boxes: np.ndarray,
) -> int:
    for row in range(len(anchors)):
        box, (start, step) = boxes[row], locate(view, image, anchors[row])
        for channel in range(4):
            box[channel] = widen(data[np.uint64(start + (first_channel + channel) * step)], view, box.dtype)
        if scaling.oriented:
            box[4] = widen(data[start + (view.channels - 1) * step], view, box.dtype)
            finite = _place_rotated(scaling, box)
        else:
            x1, y1, x2, y2 = corners(coding, anchors[row], box_at(boxes, row))
            box[0], box[2], across = _place(x1, x2, scaling.unit_x, scaling.low, scaling.high_x, box.dtype)
            box[1], box[3], down = _place(y1, y2, scaling.unit_y, scaling.low, scaling.high_y, box.dtype)
            finite = across & down
        if not finite:
            return anchors[row]
    return -1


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
def _place_rotated(scaling: Scaling, box: np.ndarray) -> bool:
    finite = abs(box[4]) < np.inf
    for channel in range(4):
        box[channel] *= scaling.unit_y if channel & 1 else scaling.unit_x
        finite &= abs(box[channel]) < np.inf
    box[2], box[3] = maximum(box[2], 0), maximum(box[3], 0)
    return finite
