"""Writing boxes in another format."""

import math

import numpy as np

from nonmax._core.arrays import Array, First, like, outside_graphs
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.boxes import bounds_of, outlines_of, read_boxes, rewritten
from nonmax._core.errors import Argument, InputError
from nonmax._core.validation import read_choice, read_reals
from nonmax._cpu.methods.hull import fit_rotated

PLANE = ("upright", "rotated", "quad")
ROUNDING = 1e-3  # of its area: what float32 corners may add to the box along a rectangle's first edge


@outside_graphs
def convert(boxes: First[Array], source: str, target: str) -> Array:
    """The same boxes in another format.

    Where the target cannot hold a shape, it gets the smallest box around it: the upright box around a
    rotated one, a polygon or a mask, or the rotated box around a quadrilateral. A 2-D box becomes a polygon
    of four vertices. Values are not checked.

    Args:
        boxes: (..., 4), or as many columns as `source` has.
        source: A box format, as for `nms`.
        target: Another.

    Returns:
        A new array: float32 if `boxes` is, or is narrower; else float64.

    Examples:
        >>> convert([[10, 20, 30, 60]], "xyxy", "cxcywh")
        array([[20., 40., 20., 40.]])
    """
    old = BOX_FORMATS[read_choice(source, "source", BOX_FORMATS)]
    new = BOX_FORMATS[read_choice(target, "target", BOX_FORMATS)]
    if not old.columns and new.shape == "upright":
        return like(boxes, rewritten(bounds_of(read_boxes(boxes, source), source), "xyxy", target))
    if old.shape in PLANE and target == "polygon":
        corners = convert(boxes, source, "xyxyxyxy")
        return corners.reshape(*corners.shape[:-1], 4, 2)
    if not old.columns or not (source == target or (old.shape in PLANE and new.shape in PLANE)):
        reason = "they hold different kinds of shape" if old.columns else "it can only give its upright box"
        if {old.shape, new.shape} & {"cuboid", "lidar"} and {old.shape, new.shape} & {*PLANE}:
            reason = "one is 3-D and the other 2-D"
        raise InputError(Argument("source"), f"{source!r} cannot become {target!r}: {reason}")
    given = read_reals(boxes, "boxes")
    if given.shape[-1:] != (old.columns,):
        given = read_boxes(given, source)
    rows = given.reshape(-1, old.columns)
    if source == target or old.shape == new.shape == "upright":
        result = rewritten(rows, source, target, rows.dtype)
    else:
        with np.errstate(all="ignore"):
            result = _convert_rotated(rows, source, target).astype(rows.dtype, copy=False)
    return like(boxes, result.reshape(*given.shape[:-1], new.columns))


def _convert_rotated(boxes: np.ndarray, source: str, target: str) -> np.ndarray:
    old, new = BOX_FORMATS[source], BOX_FORMATS[target]
    if old.shape == "upright" and new.shape == "rotated":
        return np.column_stack([rewritten(boxes, source, "cxcywh"), np.zeros(len(boxes))])
    if old.shape == new.shape == "rotated":
        return boxes * np.array([1, 1, 1, 1, new.quarter_turn / old.quarter_turn])
    boxes = outlines_of(boxes, source).points.reshape(-1, 8)
    if new.shape == "quad":
        return boxes
    if new.shape == "upright":
        xs, ys = boxes.T[0::2].copy(), boxes.T[1::2].copy()
        return rewritten(np.column_stack([xs.min(0), ys.min(0), xs.max(0), ys.max(0)]), "xyxy", target)
    points, out = boxes.astype(np.float64), np.full((len(boxes), 5), np.nan)
    out[:, 4] = np.arctan2(points[:, 3] - points[:, 1], points[:, 2] - points[:, 0])
    spans = np.arange(0, 4 * len(boxes), 4, dtype=np.int64)[:, None] + [0, 4]
    fit_rotated(points.reshape(-1, 2), spans, out, ROUNDING)
    out[:, 4] -= np.rint(out[:, 4] / math.tau) * math.tau
    out[~np.isfinite(points).all(axis=1)] = np.nan
    return _convert_rotated(out, "cxcywh_rad", target)
