"""NMS by the caller's own measure of overlap."""

import sys
from typing import Any

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import read_candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_number, read_reals
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.graph import keep_in_graph
from nonmax._cpu.shapes.tabulated import Tabulated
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
    options = classes, groups, score_threshold, max_detections
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(overlaps):
        return _sparse_nms(overlaps, scores, threshold, options)
    matrix = read_reals(overlaps, "overlaps")
    if matrix.shape == (0,):
        matrix = matrix.reshape(0, 0)
    bounds = _equal_bounds(matrix.shape)
    if np.isnan(matrix.max(initial=0)):
        raise _nan_error(*np.argwhere(np.isnan(matrix))[0])
    return like(
        overlaps, hard_nms(read_candidates(Tabulated(bounds, matrix), OTHER, scores, *options), threshold)
    )


def _sparse_nms(overlaps: Any, scores: ArrayLike, threshold: float, options: Any) -> Any:
    bounds, matrix = _equal_bounds(overlaps.shape), overlaps.tocsr()
    if threshold < 0:
        cause = "with a sparse matrix, or all that it leaves out would exceed it: pass overlaps.toarray()"
        raise InputError(Argument("threshold"), f"must be from 0 up {cause}")
    if len(strays := np.flatnonzero((matrix.indices < 0) | (matrix.indices >= len(bounds)))):
        row = Row(int(matrix.indptr.searchsorted(strays[0], "right")) - 1)  # SciPy does not look
        raise InputError(Argument("overlaps"), f"has an entry outside its {len(bounds):,} columns", row)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    values = read_reals(matrix.data, "overlaps").astype(np.float64, copy=False)
    offsets, others = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    if len(nans := np.flatnonzero(np.isnan(values))):
        raise _nan_error(int(offsets.searchsorted(nans[0], "right")) - 1, others[nans[0]])
    found = read_candidates(Upright(bounds), OTHER, scores, *options)
    rows = ranked(found.scores, found.rows)
    return found.limited(keep_in_graph(offsets, others, values > threshold, found.labels, rows))


def _equal_bounds(shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise InputError(Argument("overlaps"), f"must be a square matrix, (N, N), not {shape}")
    return np.full((shape[0], 4), [0.0, 0, 1, 1])


def _nan_error(row: int, column: int) -> InputError:
    return InputError(
        Argument("overlaps"), "has NaN", Row(row), f", column {column}: 0 / 0 from two empty shapes?"
    )
