"""From the caller's shapes, in any format, to the engine's, or to what is wrong with them."""

from typing import Any

import numpy as np

from nonmax._core.box_formats import AVERAGED, METRICS
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax._core.kinds import KINDS
from nonmax._core.kinds.kind import Given, Kind
from nonmax._core.kinds.rows import RowKind
from nonmax._core.kinds.upright import rewritten as rewritten
from nonmax._core.outlines import Outlines
from nonmax._core.validation import read_choice
from nonmax._cpu.shapes import Geometry


def read_kind(box_format: str) -> Kind:
    if isinstance(box_format, str) and box_format in KINDS:
        return KINDS[box_format]
    if str(box_format) == "point":
        advice = "to suppress by distance, use point_nms; or give each point a size, as 'cxcywh'"
        raise InputError(Option("box_format", "point"), f"has no area to overlap: {advice}")
    return KINDS[read_choice(box_format, "box_format", KINDS)]


def read_averaged_kind(box_format: str) -> RowKind:
    """For a method that takes the mean of several shapes."""
    kind = read_kind(box_format)
    if box_format in AVERAGED and isinstance(kind, RowKind):
        return kind
    if kind.columns:
        raise quads_error()
    raise InputError(
        Option("box_format", box_format),
        "has no mean shape: for the union, use merge with",
        Option("method", "union"),
    )


def quads_error() -> InputError:
    return InputError(
        Option("box_format", "xyxyxyxy"),
        "cannot hold several shapes as one: convert to 'cxcywh_deg', or to 'polygon' for the union",
    )


def read_metric(metric: str, kind: Kind) -> int:
    if not (isinstance(metric, str) and metric in kind.metrics):
        scope = "lidar boxes" if read_choice(metric, "metric", METRICS) == "iou_bev" else "upright 2-D boxes"
        others = " or ".join(map(repr, kind.metrics))
        raise InputError(Argument("metric"), f"{metric!r} is defined for {scope} only: use {others}")
    return METRICS[metric]


def read_boxes(value: Any, box_format: str, name: str = "boxes") -> Given:
    """The shapes, still in their format: a row of floats for each, if the format has columns."""
    return read_kind(box_format).read(value, name)


def to_shapes(given: Given, box_format: str, metric: str = "iou") -> Geometry:
    """The bounds of a shape that is at fault come out inverted or not finite."""
    return KINDS[box_format].shapes(given, metric)


def bounds_of(given: Given, box_format: str) -> np.ndarray:
    """Float64 x1, y1, x2, y2 around each shape. The engine's own bounds may lie along other axes."""
    return KINDS[box_format].bounds(given).astype(np.float64, copy=False)


def outlines_of(given: Given, box_format: str) -> Outlines:
    """Of any format but "mask". 3-D boxes are seen from above, and intervals are boxes of height 1."""
    return KINDS[box_format].outlines(given)


def union_of(given: Given, box_format: str, seeds: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """For each of the rows `kept`, one shape around the rows whose seed it is. A row with no seed has -1."""
    if box_format == "xyxyxyxy":
        raise quads_error()
    return KINDS[box_format].union(given, seeds, kept)


def are_sound(given: Given, box_format: str) -> np.ndarray:
    """Which shapes `nms` would not refuse."""
    x1, y1, x2, y2 = to_shapes(given, box_format).bounds.T
    return (-np.inf < x1) & (x1 <= x2) & (x2 < np.inf) & (-np.inf < y1) & (y1 <= y2) & (y2 < np.inf)


def box_error(given: Given, box_format: str, row: int, name: str = "boxes") -> InputError:
    """What is wrong with a row, and the likely cause."""
    fault, cause = KINDS[box_format].fault(given, row)
    return InputError(Argument(name), f"has {fault}", Row(row), *cause)
