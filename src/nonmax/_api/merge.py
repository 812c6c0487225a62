"""Making one box of each cluster instead of choosing one."""

import numpy as np

from nonmax._api.clusters import cluster_detections
from nonmax._core.arrays import Array, ArrayLike, First, outside_graphs
from nonmax._core.boxes import read_averaged_kind, read_boxes, union_of
from nonmax._core.candidates import box_candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_choice, read_threshold
from nonmax._cpu.methods.fusion import Means, vote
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
        boxes: In any format but "xyxyxyxy".
        method: "union" gives the box around the members, at their mean angle if they have one; of polygons
            and masks, it gives the union itself. "weighted" gives the mean of boxes, weighted by score (box
            voting). A rotated box counts as the same however many half turns its angle is off.
        scores, iou_threshold, classes, groups, score_threshold, max_detections, box_format, metric:
            As for `nms`.

    Returns:
        Detections in `box_format`, with their `members`. Their `indices` are what `nms` returns.
        The union of polygons is an array of Shapely geometries, and that of run lengths an array of dicts.

    Examples:
        >>> merged = merge([[0, 0, 10, 10], [2, 0, 12, 10]], [0.9, 0.8])
        >>> merged.boxes, merged.members
        (array([[ 0.,  0., 12., 10.]]), [array([0, 1])])
    """
    read_choice(method, "method", ("union", "weighted"))
    kind = read_averaged_kind(box_format) if method == "weighted" else None
    threshold, given = read_threshold(iou_threshold), read_boxes(boxes, box_format)
    found = box_candidates(
        given, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    seeds = np.full(len(found.scores), -1, np.int64)
    kept = hard_nms(found.without_limit(), threshold, seeds)
    seeds[kept], kept = kept, found.limited(kept)
    if kind is None:
        merged = union_of(given, box_format, seeds, kept)
    else:
        table = kind.to_table(given)
        vote(Means(table, found.as_weights("weighted merging"), kind.quarter_turn), seeds)
        merged = kind.from_table(table, given, kept)
    return cluster_detections(found, kept, seeds, merged, found.scores, boxes, classes, groups)
