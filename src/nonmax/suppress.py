"""Hard non-maximum suppression: keep the best box, remove those that overlap it, repeat."""

import numpy as np
from numpy import empty, ndarray

from nonmax._arrays import Array, is_tensor, like, outside_graphs, stays_in_torch, to_numpy
from nonmax._candidates import BATCH, Candidates, box_candidates
from nonmax._cpu.greedy import suppress_boxes
from nonmax._cpu.overlap import OTHER
from nonmax._cpu.shapes import Tabulated
from nonmax._inputs import (
    FLOATS,
    INT64,
    NO_LABELS,
    NO_LIMIT,
    read_floor,
    read_labels,
    read_number,
    read_reals,
    read_threshold,
)

NO_FLOOR = -np.inf
THREADED = 2 * BATCH  # boxes; from here on, work is shared among the cores


def nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float = 0.5,
    *,
    classes: Array | None = None,
    groups: Array | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Array:
    """Keep one box for each object.

    Boxes are ranked by falling score, the lower index first among equals. A box is removed when its overlap
    with a kept box of the same class and group is greater than `iou_threshold`.

    Args:
        boxes: (N, 4), or as many columns as `box_format` has. A NumPy array, a torch tensor or lists.
        scores: (N,).
        iou_threshold: From 0 to 1. Lower removes more.
        classes: (N,) integers, whole floats or strings. Boxes of different classes never remove each other.
        groups: (N,) the image or frame of each box. Each group is suppressed, and limited, by itself.
        score_threshold: Drop scores below this first.
        max_detections: The most results for each group.
        box_format: "xyxy", "yxyx", "xywh" or "cxcywh"; rotated "cxcywh_deg", "cxcywh_rad" or
            "cxcywh_deg_ccw"; quadrilaterals "xyxyxyxy"; or "xyzxyz" in 3-D.
        metric: "iou" or "ios" (intersection over the smaller); for upright boxes also "giou", "diou", "ciou".

    Returns:
        The int64 indices of the kept boxes, best first: a tensor on the same device if `boxes` is one.

    Raises:
        ValueError: For a NaN score, a non-finite or inverted box that passes the score threshold, a wrong
            shape or an option out of range.

    Examples:
        >>> boxes = [[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]]
        >>> nms(boxes, [0.8, 0.9, 0.7], 0.5)
        array([1, 2])
    """
    if type(boxes) is not ndarray:
        if is_tensor(boxes):
            options = classes, groups, score_threshold, max_detections, box_format, metric
            return _on_tensors(boxes, scores, iou_threshold, *options)
    elif (  # A small call is all overhead, so plain arrays skip the door. It still gets whatever is at fault.
        type(scores) is ndarray
        and (count := scores.size) < THREADED
        and (classes is None or (type(classes) is ndarray and classes.size == count))
        and (score_threshold is None or type(score_threshold) is float)
        and (max_detections is None or (type(max_detections) is int and 0 <= max_detections <= NO_LIMIT))
        and groups is None
        and box_format == "xyxy"
        and metric == "iou"
    ):
        labels = NO_LABELS if classes is None else classes
        floor = NO_FLOOR if score_threshold is None else score_threshold
        limit = NO_LIMIT if max_detections is None else max_detections
        kept = empty(count, INT64)
        survivors = suppress_boxes(boxes, scores, labels, iou_threshold, floor, limit, kept)
        if survivors is None and scores.dtype in FLOATS:  # such as the columns of one (N, 6) array
            labels = NO_LABELS if classes is None else read_labels(classes, "classes", count)
            plain = read_reals(boxes, "boxes"), read_reals(scores, "scores"), labels
            survivors = suppress_boxes(*plain, iou_threshold, floor, limit, kept)
        if survivors is not None:
            return kept[:survivors]
    threshold = read_threshold(iou_threshold)
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    return found.survivors(threshold)


def _on_tensors(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    classes: Array | None,
    groups: Array | None,
    score_threshold: float | None,
    max_detections: int | None,
    box_format: str,
    metric: str,
) -> Array:
    if stays_in_torch(boxes):
        from nonmax import operators

        return operators.route_nms(
            boxes, scores, iou_threshold, classes, groups, score_threshold, max_detections, box_format, metric
        )
    kept = nms(
        to_numpy(boxes, "boxes"),
        to_numpy(scores, "scores"),
        iou_threshold,
        classes=to_numpy(classes, "classes") if is_tensor(classes) else classes,
        groups=groups,
        score_threshold=None if score_threshold is None else read_floor(score_threshold, scores),
        max_detections=max_detections,
        box_format=box_format,
        metric=metric,
    )
    return like(boxes, kept)


@outside_graphs
def overlap_nms(
    overlaps: Array,
    scores: Array,
    threshold: float = 0.5,
    *,
    classes: Array | None = None,
    groups: Array | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
) -> Array:
    """`nms` by your own measure of overlap.

    Args:
        overlaps: (N, N). A kept item i removes a lower-ranked item j when `overlaps[i, j]`, read as float64,
            is greater than `threshold`.
        scores: (N,).
        threshold: On the scale of `overlaps`, whatever that is.
        classes, groups, score_threshold, max_detections: As for `nms`.

    Returns:
        The int64 indices of the kept items, best first.

    Examples:
        >>> overlap_nms([[1, 0.8, 0.1], [0.8, 1, 0.6], [0.1, 0.6, 1]], [0.9, 0.8, 0.7])
        array([0, 2])
    """
    threshold, matrix = read_number(threshold, "threshold"), read_reals(overlaps, "overlaps")
    if matrix.shape == (0,):
        matrix = matrix.reshape(0, 0)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"overlaps must be a square matrix, (N, N), not {matrix.shape}")
    if np.isnan(matrix.max(initial=0)):
        row, column = np.argwhere(np.isnan(matrix))[0]
        raise ValueError(f"overlaps has NaN in row {row}, column {column}: 0 / 0 from two empty shapes?")
    items = Tabulated(np.full((len(matrix), 4), [0, 0, 1, 1], np.float32), matrix)
    found = Candidates(items, OTHER, scores, classes, groups, score_threshold, max_detections)
    return like(overlaps, found.survivors(threshold))
