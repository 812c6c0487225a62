"""NMS by the caller's own measure of overlap."""

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import read_candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import (
    read_number,
    read_reals,
)
from nonmax._cpu.shapes.tabulated import Tabulated
from nonmax._cpu.shapes.upright import OTHER


@outside_graphs
def overlap_nms(
    overlaps: First[Array],
    scores: ArrayLike,
    threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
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
        raise InputError(Argument("overlaps"), f"must be a square matrix, (N, N), not {matrix.shape}")
    if np.isnan(matrix.max(initial=0)):
        row, column = np.argwhere(np.isnan(matrix))[0]
        raise InputError(
            Argument("overlaps"), "has NaN", Row(row), f", column {column}: 0 / 0 from two empty shapes?"
        )
    items = Tabulated(np.full((len(matrix), 4), [0.0, 0, 1, 1]), matrix)
    found = read_candidates(items, OTHER, scores, classes, groups, score_threshold, max_detections)
    return like(overlaps, hard_nms(found, threshold))
