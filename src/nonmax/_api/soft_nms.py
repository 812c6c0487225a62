"""Soft-NMS: lower the scores of overlapping boxes instead of removing them."""

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.batches import BATCH, map_batches
from nonmax._core.candidates import box_candidates
from nonmax._core.errors import Argument, InputError
from nonmax._core.validation import read_choice, read_number, read_threshold
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods import soft


@outside_graphs
def soft_nms(
    boxes: First[Array],
    scores: ArrayLike,
    iou_threshold: float = 0.3,
    *,
    method: str = "gaussian",
    sigma: float = 0.5,
    score_threshold: float | None = 0.001,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> tuple[Array, Array]:
    """Pick the best box, lower the score of each box that overlaps it, and repeat.

    Args:
        boxes: As for `nms`.
        scores: (N,) from 0 up.
        iou_threshold: Used by "linear" alone.
        method: How an overlap u lowers a score. "gaussian" multiplies it by `exp(-u**2 / sigma)`. "linear"
            multiplies it by `1 - u` if u is greater than `iou_threshold`. "matrix" is Matrix NMS: one factor,
            the least `exp(-(u**2 - m**2) / sigma)` over the higher-ranked boxes, where m is that box's own
            greatest overlap with one above it.
        sigma: As in the Soft-NMS paper. Lower decays more.
        score_threshold: Drop a box whose score is below this, at the start or once decayed.
        classes, groups, max_detections, box_format, metric: As for `nms`. A negative overlap counts as none.

    Returns:
        The indices of the boxes that remain and their decayed scores, by falling decayed score.

    Examples:
        >>> soft_nms([[0, 0, 10, 10], [0, 0, 10, 6]], [0.9, 0.8], method="linear")
        (array([0, 1]), array([0.9 , 0.32]))
    """
    read_choice(method, "method", ("gaussian", "linear", "matrix"))
    threshold, sigma = read_threshold(iou_threshold), read_number(sigma, "sigma")
    if sigma <= 0:
        raise InputError(Argument("sigma"), f"must be above 0, not {sigma:g}")
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    rule, sigma = (found.rule(threshold), soft.LINEAR) if method == "linear" else (found.rule(0.0), sigma)
    shapes, _, _, lowest, _, _, _, labels, limit = found
    final = found.as_weights("soft_nms")

    def run(rows: np.ndarray) -> None:
        if method == "matrix":
            soft.matrix(shapes, labels, ranked(final, rows), rule, sigma, final)
        else:
            soft.soft(shapes, labels, rows, rule, sigma, lowest, limit, final)

    map_batches(run, found.rows, labels, BATCH // 8)
    kept = found.limited(soft.remaining(final, lowest))
    return like(boxes, kept), like(boxes, final.take(kept).astype(found.scores.dtype, copy=False))
