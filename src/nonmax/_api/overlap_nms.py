"""NMS by the caller's own measure of overlap."""

import sys
from functools import partial
from typing import Any

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import read_candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.validation import read_number, read_reals
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.graph import keep_by_dense, keep_by_sparse
from nonmax._cpu.shapes.upright import OTHER, Upright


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
        overlaps: (N, N), dense or a SciPy sparse matrix. A kept item i removes a lower-ranked item j when
            `overlaps[i, j]`, read as float64, is greater than `threshold`. So fill both triangles.
        scores: (N,).
        threshold: On the scale of `overlaps`, whatever that is.
        classes, groups, score_threshold, max_detections: As for `nms`.

    Returns:
        The int64 indices of the kept items, best first.

    Examples:
        >>> overlap_nms([[1, 0.8, 0.1], [0.8, 1, 0.6], [0.1, 0.6, 1]], [0.9, 0.8, 0.7])
        array([0, 2])
    """
    threshold = read_number(threshold, "threshold")
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(overlaps):
        offsets, others, values = _read_sparse(overlaps, threshold)
        count, keep = len(offsets) - 1, partial(keep_by_sparse, offsets, others, values)
    else:
        matrix = _read_dense(overlaps)
        count, keep = len(matrix), partial(keep_by_dense, matrix)
    no_shapes = Upright(np.zeros((count, 4), np.float32))
    found = read_candidates(no_shapes, OTHER, scores, classes, groups, score_threshold, max_detections)
    kept = keep(threshold, found.labels, ranked(found.scores, found.rows))
    return like(overlaps, found.limited(kept))


def _read_dense(overlaps: ArrayLike) -> np.ndarray:
    matrix = read_reals(overlaps, "overlaps")
    if matrix.shape == (0,):
        return matrix.reshape(0, 0)
    _check_square(matrix.shape)
    if np.isnan(matrix.max(initial=0)):
        raise _nan_error(*np.argwhere(np.isnan(matrix))[0])
    return matrix


def _read_sparse(overlaps: Any, threshold: float) -> tuple[np.ndarray, ...]:
    """Where each row starts, and each entry's column and value."""
    _check_square(overlaps.shape)
    if threshold < 0:
        cause = "with a sparse matrix, or all that it leaves out would exceed it: pass overlaps.toarray()"
        raise InputError(Argument("threshold"), f"must be from 0 up {cause}")
    matrix, count = overlaps.tocsr(), overlaps.shape[0]
    if len(strays := np.flatnonzero((matrix.indices < 0) | (matrix.indices >= count))):
        row = Row(int(matrix.indptr.searchsorted(strays[0], "right")) - 1)  # SciPy does not look
        raise InputError(Argument("overlaps"), f"has an entry outside its {count:,} columns", row)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values = read_reals(matrix.data, "overlaps")
    if len(nans := np.flatnonzero(np.isnan(values))):
        raise _nan_error(int(matrix.indptr.searchsorted(nans[0], "right")) - 1, matrix.indices[nans[0]])
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), values


def _check_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(Argument("overlaps"), f"must be a square matrix, (N, N), not {shape}")


def _nan_error(row: int, column: int) -> InputError:
    return InputError(
        Argument("overlaps"), "has NaN", Row(row), f", column {column}: 0 / 0 from two empty shapes?"
    )
