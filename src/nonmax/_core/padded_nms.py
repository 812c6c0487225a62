"""`padded_nms` on the CPU engine: the images of a batch become groups."""

from typing import Any

import numpy as np

from nonmax._core.arrays import like, to_numpy
from nonmax._core.boxes import are_sound, read_kind
from nonmax._core.candidates import box_candidates
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_limit, read_reals, read_score_threshold, read_threshold

MAX_PLACES = 1 << 26  # in a padded result


def read_width(max_detections: Any, images: int = 1) -> int:
    """The places for each image in a padded result."""
    if max_detections is None:
        raise InputError(Argument("max_detections"), "sets the width of the result, so it cannot be None")
    if (width := read_limit(max_detections)) * max(images, 1) > MAX_PLACES:
        size = (
            f"is {max_detections:,}, and the limit of a padded result is {MAX_PLACES:,} places in all images"
        )
        raise InputError(Argument("max_detections"), size)
    return width


def _read_columns(box_format: str) -> int:
    if not (columns := read_kind(box_format).columns):
        raise InputError(
            Option("box_format", box_format),
            "has no padded form: use nms, and tell the images apart with",
            Option("groups"),
        )
    return columns


def check_batch(boxes: Any, scores: Any, classes: Any, box_format: str) -> None:
    """Looks at shapes alone, so it serves tensors on any device."""
    columns, shape = _read_columns(box_format), tuple(boxes.shape)
    if len(shape) != 3 or shape[2] != columns:
        hint = ": for one image, pass boxes[None] and scores[None]" if shape[1:] == (columns,) else ""
        raise InputError(
            Argument("boxes"), f"must have shape (B, N, {columns}) for {box_format!r}, not {shape}{hint}"
        )
    for name, column in ("scores", scores), ("classes", classes):
        if column is not None and column.shape != shape[:2]:
            raise InputError(
                Argument(name), f"must have shape {shape[:2]}, one for each box, not {tuple(column.shape)}"
            )


def padded_nms_on_cpu(
    boxes: Any,
    scores: Any,
    iou_threshold: float,
    max_detections: int,
    classes: Any,
    score_threshold: float | None,
    box_format: str,
    metric: str,
) -> tuple[Any, Any]:
    _read_columns(box_format)
    threshold = read_threshold(iou_threshold)
    lowest = np.array([read_score_threshold(score_threshold, scores)])  # an array, which NumPy will not round
    given, boxes, scores = boxes, read_reals(boxes, "boxes"), read_reals(scores, "scores")
    classes = None if classes is None else to_numpy(classes, "classes")
    check_batch(boxes, scores, classes, box_format)

    images, count, columns = boxes.shape
    width, boxes, scores = read_width(max_detections, images), boxes.reshape(-1, columns), scores.ravel()
    rows = np.flatnonzero(scores >= lowest)
    rows = rows[_sound(boxes.take(rows, 0), None if classes is None else classes.take(rows), box_format)]
    labels = None if classes is None else classes.take(rows)
    found = box_candidates(
        boxes.take(rows, 0),
        scores[rows],
        labels,
        rows // count,
        None,
        width,
        box_format,
        metric,
        strict=False,
    )
    kept = rows[hard_nms(found, threshold)]

    owners = kept // count
    counts = np.bincount(owners, minlength=images).astype(np.int64)
    indices = np.full((images, width), -1, np.int64)
    indices[np.arange(width) < counts[:, None]] = (kept % count)[owners.argsort(kind="stable")]
    return like(given, indices), like(given, counts)


def _sound(boxes: np.ndarray, classes: np.ndarray | None, box_format: str) -> np.ndarray:
    """Which rows `nms` would not refuse."""
    sound = are_sound(boxes, box_format)
    if classes is not None and classes.dtype.kind == "f":
        sound &= (np.abs(classes, dtype=np.float64) < 2.0**63) & (classes == np.floor(classes))
    return sound
