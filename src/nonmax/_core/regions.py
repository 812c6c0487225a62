"""Scenes too far apart for one float32 frame to resolve. Each gets a label, and so a frame of its own."""

import numpy as np

from nonmax._core.labels import join_labels

GAP = 1024  # typical sides: no method relates shapes across such an empty band


def regions(bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A code for each shape, equal for those of `rows` that no wide gap along x or y parts."""
    codes = np.zeros((2, len(bounds)), np.int64)
    for axis in range(2):
        order = rows[bounds[rows, axis].argsort()]
        low, high = bounds[order, axis], bounds[order, axis + 2]
        with np.errstate(over="ignore"):
            gaps = low[1:] - np.maximum.accumulate(high[:-1]) > GAP * np.median(high - low)
        codes[axis, order[1:]] = gaps.cumsum()
    return join_labels(*codes)
