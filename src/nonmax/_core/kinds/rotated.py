"""Rotated boxes, lidar boxes and quadrilaterals."""

from typing import Any

import numpy as np

from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.kinds.kind import Fault
from nonmax._core.kinds.polygons import to_polygons
from nonmax._core.kinds.rows import RowKind
from nonmax._core.outlines import Outlines
from nonmax._core.validation import FLOAT64
from nonmax._cpu.methods.fusion import Means, enclose, vote
from nonmax._cpu.shapes import quads
from nonmax._cpu.shapes.polygons import Polygons
from nonmax._cpu.shapes.quads import ANCHOR, RECORD, XS, YS, Quads

FLAT = 1e-6  # a quadrilateral that is crossed this slightly is a rounded straight line


class Rotated(RowKind):
    """A row is a centre, as many sizes, and an angle."""

    may_slant = True
    sizes: tuple[str, ...] = ("width", "height")

    def shapes(self, given: np.ndarray, metric: str = "iou") -> Quads:
        bounds, records = quads.from_rotated(given, self.quarter_turn)
        return Quads(bounds, records, self.columns == 7 and metric != "iou_bev")

    def finite_fault(self, given: np.ndarray, row: int) -> Fault:
        if not (negative := given[row, len(self.sizes) : -1] < 0).any():
            return super().finite_fault(given, row)
        return f"a negative {self.sizes[negative.argmax()]}", [f": {given[row].tolist()}"]

    def outlines(self, given: np.ndarray) -> Outlines:
        records = self.shapes(given).records
        corners = np.stack([records[:, XS : XS + 4], records[:, YS : YS + 4]], axis=2)
        with np.errstate(all="ignore"):
            return Outlines.of_array(corners + records[:, None, ANCHOR : ANCHOR + 2])

    def union(self, given: np.ndarray, seeds: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The box at the members' mean angle."""
        axes, radians = len(self.sizes), np.pi / 2 / self.quarter_turn
        boxes, means = self.to_table(given), self.to_table(given)
        vote(Means(means, np.ones(len(given)), self.quarter_turn), seeds)
        frames = means[seeds]
        with np.errstate(all="ignore"):  # in rows that have no seed
            # Each box's extent along the axes of its seed's mean, from the centre of that.
            centres = _turned(boxes[:, :axes] - frames[:, :axes], -frames[:, -1] * radians)
            halves, turn = boxes[:, axes:-1] / 2, (boxes[:, -1] - frames[:, -1]) * radians
            halves[:, :2] = (
                halves[:, :2] * abs(np.cos(turn))[:, None] + halves[:, 1::-1] * abs(np.sin(turn))[:, None]
            )
            enclose(extents := np.hstack([centres - halves, centres + halves]), seeds)
            low, high = extents[:, :axes], extents[:, axes:]
            means[:, :axes] += _turned((low + high) / 2, means[:, -1] * radians)
            means[:, axes:-1] = high - low
        return self.from_table(means, given, kept)


def _turned(points: np.ndarray, radians: np.ndarray) -> np.ndarray:
    """About the z axis."""
    x, y, cos, sin = points[:, 0], points[:, 1], np.cos(radians), np.sin(radians)
    return np.column_stack([x * cos - y * sin, x * sin + y * cos, points[:, 2:]])


class Lidar(Rotated):
    metrics = ("iou", "ios", "iou_bev")
    sizes = ("length", "width", "height")


class Quad(RowKind):
    may_slant = True

    def shapes(self, given: np.ndarray, metric: str = "iou") -> Quads | Polygons:
        bounds, records = np.empty((len(given), 4)), np.empty((len(given), RECORD))
        crossed = quads.from_corners(given, bounds, records)
        return to_polygons(self.outlines(given)) if crossed else Quads(bounds, records, False)

    def check_together(
        self, given: np.ndarray, shapes: Any, rows: np.ndarray, groups: np.ndarray, name: str
    ) -> None:
        if type(shapes) is Polygons:
            crossed = rows[quads.self_crossings(given[rows].astype(FLOAT64)) > FLAT]
            if len(crossed) > max(len(rows) / 2, 1):
                raise InputError(
                    Argument(name),
                    "has a self-crossing quadrilateral",
                    Row(crossed[0]),
                    f", as {len(crossed):,} of the {len(rows):,} are: the corners are in the wrong order. "
                    "List them in turn around the outline",
                )

    def outlines(self, given: np.ndarray) -> Outlines:
        return Outlines.of_array(given.reshape(-1, 4, 2))
