"""`padded_nms` on the CPU engine: the images of a batch become groups."""

from typing import Any

import numpy as np

from nonmax._arrays import Array, like, to_numpy
from nonmax._candidates import box_candidates
from nonmax._formats import COLUMNS, to_shapes
from nonmax._inputs import read_choice, read_floor, read_limit, read_reals, read_threshold


def read_width(max_detections: Any) -> int:
    if max_detections is None:
        raise ValueError("max_detections sets the width of the result, so it cannot be None")
    return read_limit(max_detections)


def check_batch(boxes: Array, scores: Array, classes: Array | None, box_format: str) -> None:
    """Looks at shapes alone, so it serves tensors on any device."""
    columns, shape = COLUMNS[read_choice(box_format, "box_format", COLUMNS)], tuple(boxes.shape)
    if len(shape) != 3 or shape[2] != columns:
        hint = ": for one image, pass boxes[None] and scores[None]" if shape[1:] == (columns,) else ""
        raise ValueError(f"boxes must have shape (B, N, {columns}) for {box_format!r}, not {shape}{hint}")
    for name, column in ("scores", scores), ("classes", classes):
        if column is not None and column.shape != shape[:2]:
            raise ValueError(
                f"{name} must have shape {shape[:2]}, one for each box, not {tuple(column.shape)}"
            )


def padded_nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    max_detections: int,
    classes: Array | None,
    score_threshold: float | None,
    box_format: str,
    metric: str,
) -> tuple[Array, Array]:
    threshold, width = read_threshold(iou_threshold), read_width(max_detections)
    floor = np.array([read_floor(score_threshold, scores)])  # an array, which NumPy will not round
    given, boxes, scores = boxes, read_reals(boxes, "boxes"), read_reals(scores, "scores")
    classes = None if classes is None else to_numpy(classes, "classes")
    check_batch(boxes, scores, classes, box_format)

    images, count, columns = boxes.shape
    boxes, scores = boxes.reshape(-1, columns), scores.ravel()
    rows = np.flatnonzero(scores >= floor)
    rows = rows[_sound(boxes.take(rows, 0), None if classes is None else classes.take(rows), box_format)]
    labels = None if classes is None else classes.take(rows)
    found = box_candidates(
        boxes.take(rows, 0), scores[rows], labels, rows // count, None, width, box_format, metric
    )
    kept = rows[found.survivors(threshold)]

    owners = kept // count
    counts = np.bincount(owners, minlength=images).astype(np.int64)
    indices = np.full((images, width), -1, np.int64)
    indices[np.arange(width) < counts[:, None]] = (kept % count)[owners.argsort(kind="stable")]
    return like(given, indices), like(given, counts)


def _sound(boxes: np.ndarray, classes: np.ndarray | None, box_format: str) -> np.ndarray:
    """Which rows `nms` would not refuse."""
    x1, y1, x2, y2 = to_shapes(boxes, box_format).bounds.T
    sound = (-np.inf < x1) & (x1 <= x2) & (x2 < np.inf) & (-np.inf < y1) & (y1 <= y2) & (y2 < np.inf)
    if classes is not None and classes.dtype.kind == "f":
        sound &= (np.abs(classes, dtype=np.float64) < 2.0**63) & (classes == np.floor(classes))
    return sound
