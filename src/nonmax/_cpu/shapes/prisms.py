"""Lidar boxes: rotated boxes with a height. Two overlap no more than their footprints do."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.compiler.types import DoubleTable
from nonmax._cpu.shapes.quads import AREA, shared_area, write_rotated
from nonmax._cpu.shapes.upright import box_area, box_at, ratio

Z, HEIGHT = 2, 5


class Prisms(NamedTuple):
    bounds: DoubleTable  # with `records`, the footprints as in `Quads`
    records: DoubleTable
    boxes: DoubleTable

    def coverage(self, row: int) -> float:
        return self.records[row, AREA] / box_area(box_at(self.bounds, row))

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b = self.boxes[better, HEIGHT], self.boxes[worse, HEIGHT]
        height = minimum((a + b) / 2 - abs(self.boxes[better, Z] - self.boxes[worse, Z]), minimum(a, b))
        shared = shared_area(self.bounds, self.records, better, worse) * maximum(height, 0.0)
        return ratio(shared, self.records[better, AREA] * a, self.records[worse, AREA] * b, metric)

    def follow(self, row: int, boxes: np.ndarray, quarter_turn: float) -> None:
        write_rotated(boxes, row, quarter_turn, self.bounds, self.records)
