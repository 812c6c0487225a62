"""Box formats and metrics by name: from the caller's array to shapes for the engine, or to what is wrong."""

import math

import numpy as np

from nonmax._arrays import Array
from nonmax._cpu import corners, overlap, polygons
from nonmax._cpu.cuboids import cuboids
from nonmax._cpu.shapes import Shapes, Upright
from nonmax._inputs import FLOAT64, read_choice, read_reals

UPRIGHT = {"xyxy": corners.XYXY, "yxyx": corners.YXYX, "xywh": corners.XYWH, "cxcywh": corners.CXCYWH}
QUARTER_TURNS = {"cxcywh_deg": 90.0, "cxcywh_rad": math.pi / 2, "cxcywh_deg_ccw": -90.0}
QUADS, CUBOIDS = "xyxyxyxy", "xyzxyz"
COLUMNS = {**dict.fromkeys(UPRIGHT, 4), **dict.fromkeys(QUARTER_TURNS, 5), QUADS: 8, CUBOIDS: 6}
METRICS = {
    "iou": overlap.IOU,
    "ios": overlap.IOS,
    "giou": overlap.GIOU,
    "diou": overlap.DIOU,
    "ciou": overlap.CIOU,
}


def read_metric(metric: str, upright: bool) -> int:
    code = METRICS[read_choice(metric, "metric", METRICS)]
    if code > overlap.IOS and not upright:
        raise ValueError(f"metric {metric!r} is defined for upright 2-D boxes only: use 'iou' or 'ios'")
    return code


def read_boxes(value: Array, box_format: str, name: str = "boxes") -> np.ndarray:
    """A row of floats for each box, still in its format."""
    columns, boxes = COLUMNS[read_choice(box_format, "box_format", COLUMNS)], read_reals(value, name)
    if boxes.shape[1:] == (columns,):
        return boxes
    if boxes.shape == (0,) or (box_format == QUADS and boxes.shape[1:] == (4, 2)):
        return boxes.reshape(-1, columns)
    hint = _shape_hint(boxes.shape, columns, name)
    raise ValueError(f"{name} must have shape (N, {columns}) for {box_format!r}, not {boxes.shape}{hint}")


def _shape_hint(shape: tuple[int, ...], columns: int, name: str) -> str:
    if shape == (columns,):
        return f": for a single box, pass [{name}]"
    if len(shape) == 3 and shape[2] == columns:
        return ": for a batch, join the images and say which is which with groups="
    if len(shape) == 2 and shape[0] == columns:
        return f": if the boxes are columns, pass {name}.T"
    if len(shape) == 2 and shape[1] > columns:
        fitting = " or ".join(repr(other) for other, width in COLUMNS.items() if width == shape[1])
        return f": pass {name}[:, :{columns}] if scores or classes follow" + (
            fitting and f", or use {fitting}"
        )
    return ""


def rewritten(boxes: np.ndarray, source: str, target: str, dtype: np.dtype = FLOAT64) -> np.ndarray:
    """Upright boxes in another upright format."""
    if source == target:
        return boxes.astype(dtype)
    out = np.empty(boxes.shape, dtype)
    corners.rewrite(boxes, UPRIGHT[source], UPRIGHT[target], out)
    return out


def to_shapes(boxes: np.ndarray, box_format: str) -> Shapes:
    """The bounds of a box that is at fault come out inverted or not finite."""
    if box_format in UPRIGHT:
        return Upright(boxes if box_format == "xyxy" else rewritten(boxes, box_format, "xyxy"))
    if box_format == CUBOIDS:
        return cuboids(boxes.astype(FLOAT64, copy=False))
    shapes = polygons.Polygons(np.empty((len(boxes), 4)), np.empty((len(boxes), polygons.COLUMNS)))
    if box_format == QUADS:
        polygons.from_corners(boxes, *shapes)
    else:
        polygons.from_rotated(boxes, QUARTER_TURNS[box_format], *shapes)
    return shapes


def box_fault(boxes: np.ndarray, box_format: str, row: int, name: str = "boxes") -> str:
    """What is wrong with a row, and the likely cause."""
    box = boxes[row]
    if not np.isfinite(box).all():
        return f"{name} has a NaN or infinite number in row {row}: {box.tolist()}"
    if box_format == QUADS:
        return f"{name} has a concave or self-crossing quadrilateral in row {row}: list the corners in turn"
    if "wh" not in box_format:
        axes = len(box) // 2
        axis = box_format[int((box[axes:] < box[:axes]).argmax())]
        cause = (
            "if these are x, y, width, height, pass box_format='xywh'"
            if axes == 2
            else "the low corner is first"
        )
        if box_format == "xyxy" and (boxes[:, 0] <= boxes[:, 2]).all() and (boxes[:, 3] <= boxes[:, 1]).all():
            cause += "; if y points up, as on a map, swap y1 and y2"
        return f"{name} has {axis}2 < {axis}1 in row {row}: {cause}"
    if min(box[2:4]) < 0:
        return f"{name} has a negative {'width' if box[2] < 0 else 'height'} in row {row}: {box.tolist()}"
    return f"{name} has a box too large for float64 in row {row}: {box.tolist()}"
