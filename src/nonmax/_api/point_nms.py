"""NMS on points, by their distance."""

import math

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import Candidates, read_candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_choice, read_number, read_reals
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.grid import keep_in_grid
from nonmax._cpu.shapes.points import Points, bound_points
from nonmax._cpu.shapes.upright import OTHER

FURTHEST = 1e150  # a radius whose square float64 holds


@outside_graphs
def point_nms(
    points: First[Array],
    scores: ArrayLike,
    radius: float,
    *,
    distance: str = "euclidean",
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
) -> Array:
    """`nms` on points: one that is within `radius` of a kept one, the radius included, is removed.

    Args:
        points: (N, 2) or (N, 3).
        radius: From 0 up, in the points' units.
        distance: "euclidean", or "chebyshev" for the greatest difference along an axis.
        scores, classes, groups, score_threshold, max_detections: As for `nms`.

    Returns:
        The int64 indices of the kept points, best first.

    Examples:
        >>> point_nms([[0, 0], [3, 4], [6, 8]], [0.9, 0.8, 0.7], radius=5)
        array([0, 2])
    """
    found = point_candidates(
        points, scores, radius, distance, classes, groups, score_threshold, max_detections
    )
    kept = None
    if found.shapes.points.shape[1] == 2 and len(found.labels) == 0:
        kept = keep_in_grid(found.shapes, ranked(found.scores, found.rows), found.limit)
    return like(points, hard_nms(found, 0.5) if kept is None else kept)


def point_candidates(
    points: ArrayLike,
    scores: ArrayLike,
    radius: float,
    distance: str,
    classes: ArrayLike | None,
    groups: ArrayLike | None,
    score_threshold: float | None,
    max_detections: int | None,
) -> Candidates:
    read_choice(distance, "distance", ("euclidean", "chebyshev"))
    radius, given = read_number(radius, "radius"), _read_points(points)
    if not 0 <= radius <= FURTHEST:
        raise InputError(Argument("radius"), f"must be from 0 to {FURTHEST:g}, not {radius:g}")
    most_squared = _most_squared(radius) if distance == "euclidean" else math.inf
    # One block, which malloc keeps between calls. Two would be paged in afresh, adding half to the time.
    block, count = np.empty(4 * len(given) + given.size), len(given)
    bounds, copy = block[: 4 * count].reshape(count, 4), block[4 * count :].reshape(given.shape)
    copy[:] = given
    bound_points(shapes := Points(bounds, copy, radius, most_squared))

    def error(row: int) -> InputError:
        fault = "a point too far for float64" if np.isfinite(given[row]).all() else "a NaN or infinite number"
        return InputError(Argument("points"), f"has {fault}", Row(row), f": {given[row].tolist()}")

    return read_candidates(shapes, OTHER, scores, classes, groups, score_threshold, max_detections, error)


def _most_squared(radius: float) -> float:
    """The greatest number whose root is not over the radius, so that a radius of sqrt(13) includes (2, 3)."""
    squared = radius * radius
    while math.sqrt(above := math.nextafter(squared, math.inf)) <= radius:
        squared = above
    return squared


def _read_points(points: ArrayLike) -> np.ndarray:
    given = read_reals(points, "points")
    if given.shape == (0,):
        given = given.reshape(0, 2)
    if given.shape[1:] not in ((2,), (3,)):
        hint = ": if the points are columns, pass points.T" * (given.shape[:-1] in ((2,), (3,)))
        raise InputError(Argument("points"), f"must have shape (N, 2) or (N, 3), not {given.shape}{hint}")
    return given
