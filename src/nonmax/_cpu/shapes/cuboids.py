"""Upright boxes in 3-D. Two overlap no more than their projections do, so those serve as bounds."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.compiler.types import DoubleTable
from nonmax._cpu.shapes.upright import ratio


class Cuboids(NamedTuple):
    bounds: DoubleTable  # the projections, along whichever axis keeps them furthest apart
    boxes: DoubleTable
    axes: tuple[int, int]  # of the projections

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b = self.boxes[better], self.boxes[worse]
        shared = volume_a = volume_b = 1.0
        for low in range(3):
            shared *= maximum(minimum(a[low + 3], b[low + 3]) - maximum(a[low], b[low]), 0.0)
            volume_a, volume_b = volume_a * (a[low + 3] - a[low]), volume_b * (b[low + 3] - b[low])
        return ratio(shared, volume_a, volume_b, metric)

    def follow(self, row: int, boxes: np.ndarray, quarter_turn: float) -> None:
        for side in range(4):
            self.bounds[row, side] = boxes[row, self.axes[side & 1] + 3 * (side >> 1)]


def cuboids(boxes: np.ndarray) -> Cuboids:
    """From float64 rows of x1, y1, z1, x2, y2, z2."""
    with np.errstate(all="ignore"):
        sizes, sample = boxes[:, 3:] - boxes[:, :3], boxes[:: len(boxes) // 64 + 1]
        middle = np.sort(sample[:, :3], axis=0)[len(sample) // 4 : len(sample) - len(sample) // 4]
        apart = (middle[-1:] - middle[:1]).sum(0) / (sample[:, 3:] - sample[:, :3]).sum(0)
        u, v, depth = np.argsort(-apart).tolist()
        bounds = boxes.take([u, v, u + 3, v + 3], axis=1)
        flat = sizes[:, depth] == 0
        bounds[flat, 2] = np.minimum(bounds[flat, 0], bounds[flat, 2])
        bounds[~(sizes[:, depth] >= 0) | np.isinf(sizes[:, depth]) | np.isinf(sizes[:, u])] = np.nan
    return Cuboids(bounds, boxes, (u, v))
