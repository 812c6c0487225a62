"""From the caller's boxes to shapes for the engine, or to what is wrong with them."""

import numpy as np

from nonmax._core.arrays import ArrayLike
from nonmax._core.box_formats import BOX_FORMATS, METRICS, UPRIGHT
from nonmax._core.errors import Argument, InputError, Option, Part, Row
from nonmax._core.validation import FLOAT64, read_choice, read_reals
from nonmax._cpu.shapes import Geometry, corners, quads
from nonmax._cpu.shapes.cuboids import cuboids
from nonmax._cpu.shapes.upright import IOS, Upright


def read_metric(metric: str, upright: bool) -> int:
    code = METRICS[read_choice(metric, "metric", METRICS)]
    if code > IOS and not upright:
        raise InputError(
            Argument("metric"), f"{metric!r} is defined for upright 2-D boxes only: use 'iou' or 'ios'"
        )
    return code


def read_boxes(value: ArrayLike, box_format: str, name: str = "boxes") -> np.ndarray:
    """A row of floats for each box, still in its format."""
    shape, columns, _ = BOX_FORMATS[read_choice(box_format, "box_format", BOX_FORMATS)]
    boxes = read_reals(value, name)
    if boxes.shape[1:] == (columns,):
        return boxes
    if boxes.shape == (0,) or (shape == "quad" and boxes.shape[1:] == (4, 2)):
        return boxes.reshape(-1, columns)
    hint = _shape_hint(boxes.shape, columns, name)
    raise InputError(
        Argument(name), f"must have shape (N, {columns}) for {box_format!r}, not {boxes.shape}{hint}"
    )


def _shape_hint(shape: tuple[int, ...], columns: int, name: str) -> str:
    if shape == (columns,):
        return f": for a single box, pass [{name}]"
    if len(shape) == 3 and shape[2] == columns:
        return ": for a batch, join the images and say which is which with groups="
    if len(shape) == 2 and shape[0] == columns:
        return f": if the boxes are columns, pass {name}.T"
    if len(shape) == 2 and shape[1] > columns:
        fitting = " or ".join(repr(other) for other, kind in BOX_FORMATS.items() if kind.columns == shape[1])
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


def to_shapes(boxes: np.ndarray, box_format: str) -> Geometry:
    """The bounds of a box that is at fault come out inverted or not finite."""
    shape, _, quarter_turn = BOX_FORMATS[box_format]
    if shape == "upright":
        return Upright(boxes if box_format == "xyxy" else rewritten(boxes, box_format, "xyxy"))
    if shape == "cuboid":
        return cuboids(boxes.astype(FLOAT64, copy=False))
    shapes = quads.Quads(np.empty((len(boxes), 4)), np.empty((len(boxes), quads.RECORD)))
    if shape == "quad":
        quads.from_corners(boxes, *shapes)
    else:
        quads.from_rotated(boxes, quarter_turn, *shapes)
    return shapes


def are_sound(boxes: np.ndarray, box_format: str) -> np.ndarray:
    """Which boxes `nms` would not refuse."""
    x1, y1, x2, y2 = to_shapes(boxes, box_format).bounds.T
    return (-np.inf < x1) & (x1 <= x2) & (x2 < np.inf) & (-np.inf < y1) & (y1 <= y2) & (y2 < np.inf)


def box_error(boxes: np.ndarray, box_format: str, row: int, name: str = "boxes") -> InputError:
    """What is wrong with a row, and the likely cause."""
    box, shape = boxes[row], BOX_FORMATS[box_format].shape
    cause: list[Part] = [f": {box.tolist()}"]
    if not np.isfinite(box).all():
        fault = "a NaN or infinite number"
    elif shape == "quad":
        fault, cause = "a concave or self-crossing quadrilateral", [": list the corners in turn"]
    elif "wh" in box_format:
        negative = "width" if box[2] < 0 else "height" if box[3] < 0 else None
        fault = f"a negative {negative}" if negative else "a box too large for float64"
    else:
        low, high = np.split(box, 2)
        axis = box_format[int((high < low).argmax())]
        fault, cause = f"{axis}2 < {axis}1", [": the low corner is first"]
        if shape == "upright":
            cause = [": if these are x, y, width, height, pass", Option("box_format", "xywh")]
        if box_format == "xyxy" and (boxes[:, 0] <= boxes[:, 2]).all() and (boxes[:, 3] <= boxes[:, 1]).all():
            cause.append("; if y points up, as on a map, swap y1 and y2")
    return InputError(Argument(name), f"has {fault}", Row(row), *cause)
