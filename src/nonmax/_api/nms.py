"""Hard non-maximum suppression: keep the best box, remove those that overlap it, repeat."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from nonmax._core.arrays import (
    Array,
    ArrayLike,
    First,
    is_tensor,
    like,
    stays_in_torch,
    to_numpy,
)
from nonmax._core.box_formats import BOX_FORMATS, UPRIGHT
from nonmax._core.candidates import box_candidates
from nonmax._core.hard_nms import THREADED, hard_nms
from nonmax._core.labels import INT64, NO_LABELS, read_labels
from nonmax._core.validation import (
    FLOAT32,
    FLOATS,
    NO_LIMIT,
    read_reals,
    read_score_threshold,
    read_threshold,
)
from nonmax._cpu.engine.short import (
    CLASS_DTYPES,
    suppress_boxes,
    suppress_intervals,
    suppress_rewritten,
    suppress_rotated,
)

NO_THRESHOLD = -np.inf
LABEL_DTYPES = set(map(np.dtype, CLASS_DTYPES.split()))
SHORT_PATH: dict[str, Callable[..., Any]] = {
    **{name: partial(suppress_rewritten, code) for name, code in UPRIGHT.items()},
    **{name: partial(suppress_rotated, size, turn) for name, (_, size, turn) in BOX_FORMATS.items() if turn},
    "xyxy": suppress_boxes,
    "interval": suppress_intervals,
}


def nms(
    boxes: First[Array],
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Array:
    """Keep one box for each object.

    Boxes are ranked by falling score, the lower index first among equals. A box is removed when its overlap
    with a kept box of the same class and group is greater than `iou_threshold`.

    Args:
        boxes: (N, 4), or N shapes of another `box_format`. A NumPy array, a torch tensor or lists.
        scores: (N,).
        iou_threshold: From 0 to 1. Lower removes more.
        classes: (N,) integers, whole floats or strings. Boxes of different classes never remove each other.
        groups: (N,) the image or frame of each box. Each group is suppressed, and limited, by itself.
        score_threshold: Drop scores below this first.
        max_detections: The most results for each group.
        box_format: "xyxy", "yxyx", "xywh" or "cxcywh"; rotated "cxcywh_deg", "cxcywh_rad" or
            "cxcywh_deg_ccw"; quadrilaterals "xyxyxyxy"; "xyzxyz" or lidar "cxcyczlwh_rad" in 3-D; "interval";
            "polygon", as (N, V, 2), a list of (V, 2) or Shapely geometries; or "mask", as for `mask_nms`.
        metric: "iou" or "ios" (intersection over the smaller); for upright boxes also "giou", "diou", "ciou";
            for lidar boxes also "iou_bev", by their footprints.

    Returns:
        The int64 indices of the kept boxes, best first: a tensor on the same device if `boxes` is one.

    Raises:
        InputError: For a NaN score, a non-finite or inverted box that passes the score threshold, a wrong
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
    elif (  # The short path, since a small call is all overhead. Whatever it declines takes the full route.
        type(box_format) is str
        and box_format in SHORT_PATH
        and metric == "iou"
        and groups is None
        and type(scores) is ndarray
        and (count := scores.size) < THREADED
        and (classes is None or (type(classes) is ndarray and classes.size == count))
        and type(iou_threshold) is float
        and (score_threshold is None or type(score_threshold) is float)
        and (max_detections is None or (type(max_detections) is int and 0 <= max_detections <= NO_LIMIT))
    ):
        labels = NO_LABELS if classes is None else classes
        # `is` comes first, since hashing a dtype is slow.
        is_plain = (boxes.dtype is FLOAT32 or boxes.dtype in FLOATS) and (
            labels.dtype is INT64 or labels.dtype in LABEL_DTYPES
        )
        if not is_plain and boxes.dtype.kind in "iuf" and scores.dtype.kind == "f":  # such as integer boxes
            score_threshold = read_score_threshold(score_threshold, scores)
            boxes, scores = read_reals(boxes, "boxes"), read_reals(scores, "scores")
            labels = NO_LABELS if classes is None else read_labels(classes, "classes", count)
        lowest = NO_THRESHOLD if score_threshold is None else score_threshold
        limit = NO_LIMIT if max_detections is None else max_detections
        try:
            kept = SHORT_PATH[box_format](boxes, scores, labels, iou_threshold, lowest, limit)
        except TypeError:
            kept = None
        if kept is not None:
            return kept
    threshold = read_threshold(iou_threshold)
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    return like(boxes, hard_nms(found, threshold))


def _on_tensors(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    classes: Any,
    groups: Any,
    score_threshold: float | None,
    max_detections: int | None,
    box_format: str,
    metric: str,
) -> Any:
    if stays_in_torch(boxes):
        from nonmax._torch import nms as on_device

        return on_device.nms(
            boxes, scores, iou_threshold, classes, groups, score_threshold, max_detections, box_format, metric
        )
    kept = nms(
        to_numpy(boxes, "boxes"),
        to_numpy(scores, "scores"),
        iou_threshold,
        classes=to_numpy(classes, "classes") if is_tensor(classes) else classes,
        groups=groups,
        score_threshold=None if score_threshold is None else read_score_threshold(score_threshold, scores),
        max_detections=max_detections,
        box_format=box_format,
        metric=metric,
    )
    return like(boxes, kept)
