"""Sets of keypoints, compared by COCO's object keypoint similarity."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import kernel
from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.compiler.types import ArrayOf, Doubles, DoubleTable


class Poses(NamedTuple):
    bounds: DoubleTable  # so wide that two poses whose bounds do not meet are not similar enough
    points: Annotated[np.ndarray, ArrayOf(3, "f8")]  # (N, K, 2)
    visible: Annotated[np.ndarray, ArrayOf(2, "?")]  # (N, K)
    areas: Doubles
    falloffs: Doubles  # (2 sigma) ** 2 of each keypoint

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b, scale = self.points[better], self.points[worse], self.areas[better] + self.areas[worse]
        similarity, count = 0.0, 0
        for k in range(len(self.falloffs)):
            if self.visible[better, k] and self.visible[worse, k]:
                dx, dy = a[k, 0] - b[k, 0], a[k, 1] - b[k, 1]
                squared = dx * dx + dy * dy
                similarity += math.exp(-squared / (self.falloffs[k] * scale)) if squared else 1.0
                count += 1
        return similarity / count if count else 0.0


@kernel
def measure_poses(poses: Poses, reach: float, find_areas: bool) -> None:
    """Bound the visible points, with `reach` times the root of the area around them; by NaN if at fault."""
    for row in range(len(poses.points)):
        x1, y1, x2, y2, finite = np.inf, np.inf, -np.inf, -np.inf, True
        for k in range(poses.points.shape[1]):
            if poses.visible[row, k]:
                x, y = poses.points[row, k, 0], poses.points[row, k, 1]
                x1, y1, x2, y2 = minimum(x, x1), minimum(y, y1), maximum(x, x2), maximum(y, y2)
                finite &= math.isfinite(x) & math.isfinite(y)
        if find_areas:
            poses.areas[row] = (x2 - x1) * (y2 - y1) if x1 <= x2 else 0.0
        margin, bounds = reach * math.sqrt(poses.areas[row]) if finite else np.nan, poses.bounds[row]
        if x1 > x2:
            x1 = y1 = x2 = y2 = margin = margin * 0
        else:  # a lone point too needs bounds with an area
            margin += maximum(maximum(-x1, x2), maximum(-y1, y2)) * 2.0**-50 + 2.0**-100
        bounds[0], bounds[1], bounds[2], bounds[3] = x1 - margin, y1 - margin, x2 + margin, y2 + margin
