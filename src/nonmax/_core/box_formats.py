"""The box formats and the metrics by name. It imports nothing, so that the command's help can list them."""

import math
from typing import NamedTuple


class BoxFormat(NamedTuple):
    shape: str
    columns: int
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
}
# With the codes that the kernels know them by.
UPRIGHT = {name: code for code, (name, kind) in enumerate(BOX_FORMATS.items()) if kind.shape == "upright"}
METRICS = {name: code for code, name in enumerate(("iou", "ios", "giou", "diou", "ciou"))}
