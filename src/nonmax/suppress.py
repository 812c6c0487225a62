"""Hard non-maximum suppression: keep the best box, remove those that overlap it, repeat."""

import numpy as np
from numpy import ndarray

from nonmax._arrays import Array, is_tensor, like, stays_in_torch, to_numpy
from nonmax._candidates import BATCH, Candidates, box_candidates
from nonmax._cpu.greedy import suppress_boxes
from nonmax._cpu.overlap import OTHER
from nonmax._cpu.shapes import Tabulated
from nonmax._inputs import (
    INT64,
    NO_LABELS,
    NO_LIMIT,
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
    plain = groups is None and box_format == "xyxy" and metric == "iou"
    if type(boxes) is ndarray:
        kept = (
            _short_path(boxes, scores, classes, iou_threshold, score_threshold, max_detections)
            if plain
            else None
        )
    elif stays_in_torch(boxes):
        from nonmax import operators

        return operators.route_nms(
            boxes, scores, iou_threshold, classes, groups, score_threshold, max_detections, box_format, metric
        )
    elif plain and is_tensor(boxes) and is_tensor(scores) and boxes.is_cpu and scores.element_size() >= 4:
        labels = to_numpy(classes, "classes") if is_tensor(classes) else classes
        arrays = to_numpy(boxes, "boxes"), to_numpy(scores, "scores"), labels
        kept = _short_path(*arrays, iou_threshold, score_threshold, max_detections)
        kept = None if kept is None else like(boxes, kept)
    else:
        kept = None
    if kept is not None:
        return kept
    threshold = read_threshold(iou_threshold)
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    return like(boxes, found.survivors(threshold))


def _short_path(
    boxes: ndarray, scores: Array, classes: Array, threshold: float, floor: float | None, limit: int | None
) -> ndarray | None:
    """One compiled call for arrays that need no conversion. None leaves all else, faults too, to the door."""
    if type(scores) is not ndarray or scores.size >= THREADED:
        return None
    if type(threshold) is int or not (floor is None or type(floor) is float):
        return None
    if limit is None:
        limit = NO_LIMIT
    elif type(limit) is not int or not 0 <= limit <= NO_LIMIT:
        return None
    if classes is None:
        classes = NO_LABELS
    elif type(classes) is not ndarray or not classes.size:
        return None
    elif classes.dtype is not INT64 and classes.dtype.kind in "iu":
        classes = classes.astype(INT64)
    return suppress_boxes(boxes, scores, classes, threshold, NO_FLOOR if floor is None else floor, limit)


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
    items = Tabulated(np.tile(np.float32([0, 0, 1, 1]), (len(matrix), 1)), matrix)
    found = Candidates(items, OTHER, scores, classes, groups, score_threshold, max_detections)
    return like(overlaps, found.survivors(threshold))
