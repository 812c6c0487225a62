"""Cutting one large segment into strips, so that each core can take a part of it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import kernel, unsigned
from nonmax._cpu.compiler.intrinsics import allocate
from nonmax._cpu.compiler.types import Bools, RealTable, Rows

SMALLEST = 1 << 13  # shapes in a strip
SAMPLE = 512
CROSSING = 0.1  # of the shapes: with more unresolved from the start, strips do not pay


class Strip(NamedTuple):
    axis: int
    low: float
    high: float


def cut(bounds: np.ndarray, rows: np.ndarray, most: int) -> list[Strip]:
    """Strips with about equally many of `rows`, `most` at most; or none."""
    count = min(most, len(rows) // SMALLEST)
    sample = bounds[rows[:: len(rows) // SAMPLE + 1]].astype(np.float64)
    while count > 1:
        cuts = np.sort(sample[:, :2] / 2 + sample[:, 2:] / 2, axis=0)[
            len(sample) * np.arange(1, count) // count
        ]
        crossing = ((sample[:, None, :2] <= cuts) & (cuts <= sample[:, None, 2:])).sum(axis=(0, 1))
        axis = int(crossing.argmin())
        if crossing[axis] <= CROSSING * len(sample):
            return [Strip(axis, *edges) for edges in pairwise([-np.inf, *cuts[:, axis].tolist(), np.inf])]
        count //= 2
    return []


@kernel
def rows_in(strip: Strip, bounds: RealTable, rows: Rows, crossing: Bools) -> np.ndarray:
    """Those of `rows` that reach into the strip. The ones that also reach out of it are marked `crossing`."""
    (axis, low, high), inside, count = strip, allocate(len(rows), np.uint32), 0
    for at in range(len(rows)):
        row = inside[unsigned(count)] = rows[at]
        start, end = bounds[row, axis], bounds[row, axis + 2]
        count += (end >= low) & (start <= high)
        if ((start <= low) & (low <= end)) | ((start <= high) & (high <= end)):
            crossing[row] = True
    return inside[:count]
