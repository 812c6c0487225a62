"""Hard NMS where a matrix says who would remove whom, so that no tree is needed."""

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import allocate
from nonmax._cpu.compiler.types import Integers, Reals, RealTable, Rows
from nonmax._cpu.interrupts import interrupted, start_watch


@kernel
def keep_by_dense(overlaps: RealTable, threshold: float, labels: Integers, rows: Rows) -> np.ndarray:
    """Those kept of the ranked `rows`."""
    removed, kept, count = np.zeros(len(overlaps), np.bool_), allocate(len(rows), np.int64), 0
    watch = start_watch()
    for row in rows:
        if not (removed[row] or interrupted(watch, len(overlaps) >> 4)):
            kept[count], count = row, count + 1
            for other in range(len(overlaps)):
                removed[other] |= (overlaps[row, other] > threshold) & _share_label(labels, row, other)
    return kept[:count]


@kernel
def keep_by_sparse(
    offsets: Integers, others: Integers, overlaps: Reals, threshold: float, labels: Integers, rows: Rows
) -> np.ndarray:
    """Likewise, for a matrix in compressed rows."""
    removed, kept, count = np.zeros(len(offsets), np.bool_), allocate(len(rows), np.int64), 0
    for row in rows:
        if not removed[row]:
            kept[count], count = row, count + 1
            for entry in range(offsets[row], offsets[row + 1]):
                other = others[entry]
                removed[other] |= (overlaps[entry] > threshold) & _share_label(labels, row, other)
    return kept[:count]


@inline
def _share_label(labels: np.ndarray, row: int, other: int) -> bool:
    return len(labels) == 0 or labels[row] == labels[other]
