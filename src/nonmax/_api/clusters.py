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

    def labels(column: Any) -> Any:
        return None if column is None else like(column, to_numpy(column, "labels")[kept])

    return Detections(
        boxes=like(boxes, merged),
        scores=like(boxes, scores[kept].astype(found.scores.dtype, copy=False)),
        classes=labels(classes),
        indices=like(boxes, kept),
        groups=labels(groups),
        assignment=like(boxes, seeds),
    )
