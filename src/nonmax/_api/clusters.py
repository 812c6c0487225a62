"""Clusters of boxes as the result of `merge` or `fuse`."""

from typing import Any

import numpy as np

from nonmax._core.arrays import ArrayLike, like, to_numpy
from nonmax._core.candidates import Candidates
from nonmax._cpu.methods.fusion import renumber
from nonmax.detections import Detections


def cluster_detections(
    found: Candidates,
    kept: np.ndarray,
    seeds: np.ndarray,
    merged: np.ndarray,
    scores: np.ndarray,
    boxes: ArrayLike,
    classes: ArrayLike | None,
    groups: ArrayLike | None,
) -> Detections[Any]:
    """The clusters whose seeds are `kept` and whose shapes are `merged`. The rest is by input row."""
    renumber(seeds, kept)
    return Detections(
        like(boxes, merged),
        like(boxes, scores.take(kept).astype(found.scores.dtype, copy=False)),
        None if classes is None else like(classes, to_numpy(classes, "classes")[kept]),
        like(boxes, kept),
        None if groups is None else like(groups, to_numpy(groups, "groups")[kept]),
        assignment=like(boxes, seeds),
    )
