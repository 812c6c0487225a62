"""Clusters of boxes as the result of `merge` or `fuse`."""

from typing import Any

import numpy as np

from nonmax._core.arrays import ArrayLike, like, to_numpy
from nonmax._core.boxes import read_boxes, rewritten
from nonmax._core.candidates import Candidates
from nonmax._cpu.methods.fusion import renumber
from nonmax.detections import Detections


def cluster_detections(
    found: Candidates,
    kept: np.ndarray,
    seeds: np.ndarray,
    corners: np.ndarray,
    scores: np.ndarray,
    boxes: ArrayLike,
    box_format: str,
    classes: ArrayLike | None,
    groups: ArrayLike | None,
) -> Detections[Any]:
    """The clusters whose seeds are `kept`. `seeds`, `corners` and `scores` are by input row."""
    given, corners = read_boxes(boxes, box_format), corners.take(kept, axis=0)
    merged = rewritten(corners, "xyxy", box_format, given.dtype)
    if "wh" in box_format:  # the way through corners must not round a box that took in no other
        unmoved = (corners == found.shapes.bounds[kept]).all(axis=1)
        merged[unmoved] = given[kept[unmoved]]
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
