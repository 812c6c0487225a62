"""Hard NMS where each item's neighbours are listed, so that no tree is needed to find them."""

import numpy as np

from nonmax._cpu.compiler import kernel
from nonmax._cpu.compiler.intrinsics import allocate
from nonmax._cpu.compiler.types import Bools, Integers, Rows


@kernel
def keep_in_graph(
    offsets: Integers, others: Integers, exceeds: Bools, labels: Integers, rows: Rows
) -> np.ndarray:
    """Those kept of the ranked `rows`. The first three are a sparse matrix by rows: who would remove whom."""
    removed, kept, count = np.zeros(len(offsets), np.bool_), allocate(len(rows), np.int64), 0
    for row in rows:
        if not removed[row]:
            kept[count], count = row, count + 1
            for entry in range(offsets[row], offsets[row + 1]):
                other = others[entry]
                removed[other] |= exceeds[entry] and (len(labels) == 0 or labels[other] == labels[row])
    return kept[:count]
