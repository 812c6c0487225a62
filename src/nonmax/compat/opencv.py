"""The NMS functions of `cv2.dnn`, without OpenCV. docs/drop-ins.md lists every difference."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from nonmax._api.nms import nms
from nonmax._api.soft_nms import soft_nms
from nonmax._core.arrays import ArrayLike
from nonmax._core.boxes import read_boxes
from nonmax._core.candidates import box_candidates
from nonmax._core.errors import Argument, InputError
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_column, read_number, read_reals
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.adaptive import keep_adaptively
from nonmax.compat._lenient import bad_boxes_emptied

__all__ = ["NMSBoxes", "NMSBoxesBatched", "NMSBoxesRotated", "softNMSBoxes"]

Indices = np.ndarray | tuple[()]  # int32, or an empty tuple if nothing is kept
SOFT_NMSMETHOD_SOFTNMS_LINEAR, SOFT_NMSMETHOD_SOFTNMS_GAUSSIAN = 1, 2
SoftNMSMethod_SOFTNMS_LINEAR, SoftNMSMethod_SOFTNMS_GAUSSIAN = 1, 2  # OpenCV has both spellings


def NMSBoxes(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float | None = 1.0,
    top_k: int | None = 0,
) -> Indices:
    """NMS on x, y, width, height boxes, among the `top_k` best whose score is over `score_threshold`.

    After each kept box, a threshold that is over 0.5 is multiplied by `eta`.

    Examples:
        >>> NMSBoxes([(0, 0, 10, 10), (1, 0, 10, 10)], [0.8, 0.9], 0.25, 0.5)
        array([1], dtype=int32)
    """
    bound = _not_negative(score_threshold, "score_threshold")
    return _suppress(bboxes, "xywh", scores, None, bound, nms_threshold, eta, top_k)


def NMSBoxesBatched(
    bboxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float | None = 1.0,
    top_k: int | None = 0,
) -> Indices:
    """`NMSBoxes` within each class. The classes share `top_k` and the threshold that `eta` lowers."""
    bound = read_number(score_threshold, "score_threshold")
    return _suppress(bboxes, "xywh", scores, class_ids, bound, nms_threshold, eta, top_k)


def NMSBoxesRotated(
    bboxes: Sequence[Any],
    scores: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float | None = 1.0,
    top_k: int | None = 0,
) -> Indices:
    """`NMSBoxes` on `((cx, cy), (width, height), degrees)` tuples or `cv2.RotatedRect` objects."""
    parts = ((box.center, box.size, box.angle) if hasattr(box, "center") else box for box in bboxes)
    try:
        boxes = [(cx, cy, abs(width), abs(height), angle) for (cx, cy), (width, height), angle in parts]
    except (TypeError, ValueError):
        raise InputError(
            Argument("bboxes"), "must be ((cx, cy), (width, height), degrees) for each box"
        ) from None
    bound = _not_negative(score_threshold, "score_threshold")
    return _suppress(boxes, "cxcywh_deg", scores, None, bound, nms_threshold, eta, top_k)


def softNMSBoxes(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    top_k: int | None = 0,
    sigma: float | None = 0.5,
    method: int | None = SOFT_NMSMETHOD_SOFTNMS_GAUSSIAN,
) -> tuple[Indices, Indices]:
    """Soft-NMS: the float32 decayed scores and the indices of at most `top_k` boxes, or two empty tuples."""
    if method not in (None, SOFT_NMSMETHOD_SOFTNMS_LINEAR, SOFT_NMSMETHOD_SOFTNMS_GAUSSIAN):
        raise InputError(Argument("method"), f"must be 1 (linear) or 2 (Gaussian), not {method!r}")
    boxes, values = _read(bboxes, "xywh", scores)
    indices, decayed = soft_nms(
        *_without_faults(boxes, "xywh", values),
        min(_not_negative(nms_threshold, "nms_threshold"), 1.0),
        method="linear" if method == SOFT_NMSMETHOD_SOFTNMS_LINEAR else "gaussian",
        sigma=max(_not_negative(0.5 if sigma is None else sigma, "sigma"), 1e-300),
        score_threshold=_not_negative(score_threshold, "score_threshold"),
        max_detections=top_k if top_k and top_k > 0 else None,
        box_format="xywh",
    )
    return decayed if len(indices) else (), _as_opencv(indices)


def _not_negative(value: float, name: str) -> float:
    if (number := read_number(value, name)) < 0:
        raise InputError(Argument(name), f"must be 0 or more, not {number:g}")
    return number


def _read(bboxes: ArrayLike, box_format: str, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    boxes, values = read_boxes(bboxes, box_format, "bboxes"), read_reals(scores, "scores")
    return boxes, read_column(values, "scores", len(boxes)).astype(np.float32, copy=False)


def _without_faults(boxes: np.ndarray, box_format: str, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bad boxes overlap nothing, and NaN becomes a score that no threshold passes."""
    return bad_boxes_emptied(boxes, box_format), np.fmax(scores, -np.inf)


def _suppress(
    bboxes: ArrayLike,
    box_format: str,
    scores: ArrayLike,
    classes: ArrayLike | None,
    bound: float,
    threshold: float,
    eta: float | None,
    top_k: int | None,
) -> Indices:
    threshold = _not_negative(threshold, "nms_threshold")
    eta, top_k = 1.0 if eta is None else eta, top_k or 0  # to OpenCV, None is the default
    if read_number(eta, "eta") <= 0:
        raise InputError(Argument("eta"), f"must be above 0, not {eta:g}")
    (boxes, values), lowest = _read(bboxes, box_format, scores), _just_over(bound)
    if eta >= 1 and not 0 < top_k < len(values):
        try:
            kept = nms(
                boxes, values, threshold, classes=classes, score_threshold=lowest, box_format=box_format
            )
            return _as_opencv(kept)
        except ValueError:  # OpenCV checks no values; a wrong shape is refused again below
            pass
    boxes, values = _without_faults(boxes, box_format, values)
    found = box_candidates(boxes, values, classes, score_threshold=lowest, box_format=box_format)
    if 0 < top_k < len(found.rows):
        found = found._replace(rows=np.sort(ranked(values, found.rows)[:top_k]))
    if eta < 1 and threshold > 0.5 and len(found.rows):
        rows, kept = ranked(values, found.rows), np.empty(len(found.rows), bool)
        thresholds = _falling(threshold, eta, len(rows))
        keep_adaptively(
            found.shapes, found.classes, rows, found.rule(min(thresholds[-1], 1.0)), thresholds, kept
        )
        indices = rows[kept]
    else:
        indices = hard_nms(found, min(threshold, 1.0))
    return _as_opencv(indices)


def _as_opencv(indices: np.ndarray) -> Indices:
    return indices.astype(np.int32) if len(indices) else ()


@lru_cache
def _just_over(bound: float) -> float:
    return float(np.nextafter(np.float32(bound), np.float32(np.inf)))


def _falling(threshold: float, eta: float, most: int) -> np.ndarray:
    """The threshold after 0, 1, 2... kept boxes, multiplied in float32 as OpenCV's is."""
    thresholds, now = [threshold], np.float32(threshold)
    while now > 0.5 and len(thresholds) < most:
        now *= np.float32(eta)
        thresholds.append(float(str(now)))  # its shortest decimal, so that 0.9 * 0.5 stays 0.45
    return np.array(thresholds)
