"""Boxes along the axes, in one, two or three dimensions."""

import numpy as np

from nonmax._core.box_formats import UPRIGHT
from nonmax._core.errors import Option, Part
from nonmax._core.kinds.kind import Fault
from nonmax._core.kinds.rows import RowKind
from nonmax._core.validation import FLOAT64
from nonmax._cpu.shapes import corners
from nonmax._cpu.shapes.cuboids import Cuboids, cuboids
from nonmax._cpu.shapes.upright import Upright


def rewritten(boxes: np.ndarray, source: str, target: str, dtype: np.dtype = FLOAT64) -> np.ndarray:
    """Upright boxes in another upright format."""
    if source == target:
        return boxes.astype(dtype)
    out = np.empty(boxes.shape, dtype)
    corners.rewrite(boxes, UPRIGHT[source], UPRIGHT[target], out)
    return out


class UprightBox(RowKind):
    metrics = ("iou", "ios", "giou", "diou", "ciou")

    def shapes(self, given: np.ndarray, metric: str = "iou") -> Upright:
        return Upright(given if self.box_format == "xyxy" else self.to_table(given))

    def finite_fault(self, given: np.ndarray, row: int) -> Fault:
        box = given[row]
        if "wh" in self.box_format:
            if box[2] < 0 or box[3] < 0:
                return f"a negative {'width' if box[2] < 0 else 'height'}", [f": {box.tolist()}"]
            return super().finite_fault(given, row)
        axis = self.box_format[int(box[2] >= box[0])]
        cause: list[Part] = [": if these are x, y, width, height, pass", Option("box_format", "xywh")]
        if self.box_format == "xyxy" and ((given[:, 0] <= given[:, 2]) & (given[:, 3] <= given[:, 1])).all():
            cause.append("; if y points up, as on a map, swap y1 and y2")
        return f"{axis}2 < {axis}1", cause

    def to_table(self, given: np.ndarray) -> np.ndarray:
        return rewritten(given, self.box_format, "xyxy")

    def table_shapes(self, table: np.ndarray, metric: str) -> Upright:
        return Upright(table)

    def from_table(self, table: np.ndarray, given: np.ndarray, kept: np.ndarray) -> np.ndarray:
        table = table.take(kept, axis=0)
        boxes = rewritten(table, "xyxy", self.box_format, given.dtype)
        if "wh" in self.box_format:  # the way through corners must not round a box that took in no other
            seeds = given.take(kept, axis=0)
            np.copyto(boxes, seeds, where=(table == self.to_table(seeds)).all(axis=1, keepdims=True))
        return boxes


class Interval(RowKind):
    metrics = ("iou", "ios", "giou")

    def shapes(self, given: np.ndarray, metric: str = "iou") -> Upright:
        return Upright(corners.from_intervals(given))

    def finite_fault(self, given: np.ndarray, row: int) -> Fault:
        return "an end before its start", [": if these are starts and lengths, add each start to its length"]

    def to_table(self, given: np.ndarray) -> np.ndarray:
        return self.bounds(given.astype(FLOAT64, copy=False))

    def table_shapes(self, table: np.ndarray, metric: str) -> Upright:
        return Upright(table)

    def from_table(self, table: np.ndarray, given: np.ndarray, kept: np.ndarray) -> np.ndarray:
        return super().from_table(table[:, ::2], given, kept)


class Cuboid(RowKind):
    def shapes(self, given: np.ndarray, metric: str = "iou") -> Cuboids:
        return cuboids(given.astype(FLOAT64, copy=False))

    def finite_fault(self, given: np.ndarray, row: int) -> Fault:
        if not (inverted := given[row, 3:] < given[row, :3]).any():
            return super().finite_fault(given, row)
        axis = "xyz"[inverted.argmax()]
        return f"{axis}2 < {axis}1", [": the low corner is first"]

    def bounds(self, given: np.ndarray) -> np.ndarray:
        sound = (-np.inf < given[:, 2]) & (given[:, 2] <= given[:, 5]) & (given[:, 5] < np.inf)
        return np.where(sound[:, None], given.take([0, 1, 3, 4], axis=1), np.nan)
