"""Making one box of each cluster instead of choosing one."""

import numpy as np

from nonmax._api.clusters import cluster_detections
from nonmax._core.arrays import Array, ArrayLike, First, outside_graphs
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.candidates import box_candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_choice, read_threshold
from nonmax._cpu.methods.fusion import enclose, vote
from nonmax.detections import Detections


@outside_graphs
def merge(
    boxes: First[Array],
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    method: str = "union",
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Detections[Array]:
    """`nms` in which each kept box takes in those that it removed. It keeps its own score.

    Args:
        boxes: (N, 4) upright boxes.
        method: "union" gives the box around the members. "weighted" gives their mean, weighted by score
            (box voting).
        scores, iou_threshold, classes, groups, score_threshold, max_detections, box_format, metric:
            As for `nms`.

    Returns:
        Detections in `box_format`, with their `members`. Their `indices` are what `nms` returns.

    Examples:
        >>> merged = merge([[0, 0, 10, 10], [2, 0, 12, 10]], [0.9, 0.8])
        >>> merged.boxes, merged.members
        (array([[ 0.,  0., 12., 10.]]), [array([0, 1])])
    """
    read_choice(method, "method", ("union", "weighted"))
    read_choice(box_format, "box_format", UPRIGHT)
    threshold = read_threshold(iou_threshold)
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    corners, seeds = found.shapes.bounds.astype(np.float64), np.full(len(found.scores), -1, np.int64)
    kept = hard_nms(found.without_limit(), threshold, seeds)
    seeds[kept] = kept
    if method == "union":
        enclose(corners, seeds)
    else:
        vote(corners, found.as_weights("weighted merging"), seeds)
    return cluster_detections(
        found, found.limited(kept), seeds, corners, found.scores, boxes, box_format, classes, groups
    )
