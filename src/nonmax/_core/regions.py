"""Scenes too far apart for one float32 frame to resolve. Each gets a label, and so a frame of its own."""

import numpy as np

from nonmax._core.labels import join_labels
from nonmax._cpu.engine.checks import MANY_SHAPES, needs_regions

GAP = 1024  # typical sides: no method relates shapes across so wide an empty band


def by_region(labels: np.ndarray, bounds: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The `labels`, split at each wide gap among the `rows` if float32 would blur the shapes together."""
    if len(rows) < MANY_SHAPES or not needs_regions(bounds):  # the first test spares a small call the second
        return labels
    for axis in range(2):
        order, codes = rows[bounds[rows, axis].argsort()], np.zeros(len(bounds), np.int64)
        low, high = bounds[order, axis], bounds[order, axis + 2]
        with np.errstate(over="ignore"):
            sides, gaps = (high - low)[high > low], low[1:] - np.maximum.accumulate(high[:-1])
            codes[order[1:]] = (gaps > GAP * np.median(sides)).cumsum() if len(sides) else 0
        labels = join_labels(labels, codes)
    return labels
