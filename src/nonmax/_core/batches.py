"""Sharing the rows of many labels among the cores."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from nonmax._core.threads import Result, parallel_map
from nonmax._cpu.engine.rank import group_by_label

BATCH = 1 << 14  # rows: enough to hide the cost of a call, few enough to stay in a core's cache


def map_batches(
    work: Callable[[np.ndarray], Result], rows: np.ndarray, labels: np.ndarray, size: int = BATCH
) -> list[Result]:
    """`work` on batches of about `size` rows. No label is split, and each label's rows stay in order."""
    if len(rows) < 2 * size or len(labels) == 0:
        return [work(rows)]
    rows, _, edges = group_by_label(labels, rows)
    after = edges.searchsorted(np.arange(0, len(rows), size, dtype=np.uint32), side="right")
    large = edges[after] - edges[after - 1] >= size  # such a label gets a batch of its own
    cuts = np.unique(np.concatenate([edges[after - 1], edges[after[large]]])).tolist()
    batches = [rows[start:stop] for start, stop in pairwise([*cuts, len(rows)]) if start < stop]
    return parallel_map(work, sorted(batches, key=len, reverse=True))
