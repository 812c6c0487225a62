"""The box formats and the metrics by name. It imports nothing, so that the command's help can list them."""

import math
from typing import NamedTuple


class BoxFormat(NamedTuple):
    shape: str  # its class is in `kinds`
    columns: int  # 0 where a shape is not a row of numbers
    quarter_turn: float = 0.0  # the angle that turns a box by 90 degrees, clockwise on screen


BOX_FORMATS = {
    "xyxy": BoxFormat("upright", 4),
    "yxyx": BoxFormat("upright", 4),
    "xywh": BoxFormat("upright", 4),
    "cxcywh": BoxFormat("upright", 4),
    "cxcywh_deg": BoxFormat("rotated", 5, 90.0),
    "cxcywh_rad": BoxFormat("rotated", 5, math.pi / 2),
    "cxcywh_deg_ccw": BoxFormat("rotated", 5, -90.0),
    "xyxyxyxy": BoxFormat("quad", 8),
    "xyzxyz": BoxFormat("cuboid", 6),
    "cxcyczlwh_rad": BoxFormat("lidar", 7, math.pi / 2),
    "interval": BoxFormat("interval", 2),
    "polygon": BoxFormat("polygon", 0),
    "mask": BoxFormat("mask", 0),
}
# The formats that can hold the union of several shapes, and those that can hold their mean.
UNITED = tuple(name for name, kind in BOX_FORMATS.items() if kind.shape != "quad")
AVERAGED = tuple(name for name in UNITED if BOX_FORMATS[name].columns)
# With the codes that the kernels know them by. "iou_bev" is the IoU of other shapes: the footprints.
UPRIGHT = {name: code for code, (name, kind) in enumerate(BOX_FORMATS.items()) if kind.shape == "upright"}
METRICS = {"iou": 0, "ios": 1, "giou": 2, "diou": 3, "ciou": 4, "iou_bev": 0}
