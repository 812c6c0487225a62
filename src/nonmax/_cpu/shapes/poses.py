"""Sets of keypoints, compared by COCO's object keypoint similarity."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import cast, maximum, minimum
from nonmax._cpu.compiler.types import ArrayOf, Doubles, DoubleTable

SEEN_FROM = 0.5  # the confidence under which Ultralytics moves a keypoint to (0, 0)
Keypoints = Annotated[np.ndarray, ArrayOf(3, "f4 f8")]  # (N, K, 2 or 3)


class Poses(NamedTuple):
    bounds: DoubleTable  # so wide that two poses whose bounds do not meet are not similar enough
    points: Annotated[np.ndarray, ArrayOf(3, "f8")]  # (N, K, 2)
    visible: Annotated[np.ndarray, ArrayOf(2, "?")]  # (N, K)
    areas: Doubles
    sigmas: Doubles  # of each keypoint

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b, scale = self.points[better], self.points[worse], self.areas[better] + self.areas[worse]
        similarity, count = 0.0, 0
        for k in range(len(self.sigmas)):
            if self.visible[better, k] and self.visible[worse, k]:
                dx, dy = a[k, 0] - b[k, 0], a[k, 1] - b[k, 1]
                squared, falloff = dx * dx + dy * dy, 4 * self.sigmas[k] * self.sigmas[k]
                similarity += math.exp(-squared / (falloff * scale)) if squared else 1.0
                count += 1
        return similarity / count if count else 0.0


@kernel
def write_poses(given: Keypoints, lowest: float, threshold: float, find_areas: bool, poses: Poses) -> None:
    """Bound the visible points, with a margin that grows with the root of the area; by NaN if at fault."""
    # The mean exceeds the threshold only if one keypoint's term does, and that one is within this reach.
    reach, exponent = 0.0, 1e-6 - math.log(threshold) if threshold > 1e-300 else 746.0
    for k in range(len(poses.sigmas)):
        reach = maximum(reach, 2 * poses.sigmas[k] * math.sqrt(exponent))
    for row in range(len(given)):
        x1, y1, x2, y2, finite = np.inf, np.inf, -np.inf, -np.inf, True
        for k in range(given.shape[1]):
            x, y = np.float64(given[row, k, 0]), np.float64(given[row, k, 1])
            poses.points[row, k, 0], poses.points[row, k, 1] = x, y
            poses.visible[row, k] = _is_visible(given, row, k, lowest)
            if poses.visible[row, k]:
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


@inline
def _is_visible(given: np.ndarray, row: int, k: int, lowest: float) -> bool:
    placed = (given[row, k, 0] != 0) | (given[row, k, 1] != 0) | (given.shape[1] == 1)
    if given.shape[2] == 2:
        return placed
    return (given[row, k, 2] > cast(lowest, given.dtype)) & (placed | (given[row, k, 2] >= SEEN_FROM))
