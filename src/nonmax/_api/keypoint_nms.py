"""NMS on poses."""

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import read_candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_column, read_number, read_reals, read_threshold
from nonmax._cpu.shapes.poses import Poses, write_poses
from nonmax._cpu.shapes.upright import OTHER

# COCO's sigma for each of a person's 17 keypoints: nose, then eyes, ears, shoulders, elbows, wrists, hips,
# knees and ankles, left and right.
COCO_SIGMAS = np.repeat([26, 25, 35, 79, 72, 62, 107, 87, 89], 2)[1:] / 1000


@outside_graphs
def keypoint_nms(
    keypoints: First[Array],
    scores: ArrayLike,
    threshold: float = 0.9,
    *,
    areas: ArrayLike | None = None,
    sigmas: ArrayLike | float | None = None,
    visibility_threshold: float = 0.0,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
) -> Array:
    """`nms` by COCO's object keypoint similarity (OKS).

    The similarity of two poses is the mean, over the keypoints visible in both, of
    `exp(-distance**2 / (2 * area * (2 * sigma)**2))`, where the area is the mean of their two.

    Args:
        keypoints: (N, K, 2) of x and y, or (N, K, 3) with a visibility or confidence.
        threshold: From 0 to 1: a pose more similar than this to a kept one is removed.
        areas: (N,) of the objects. By default, of the box around each pose's visible keypoints.
        sigmas: (K,), or one number for all. By default COCO's, which are for 17 keypoints.
        visibility_threshold: A keypoint is visible if its third number is greater than this.
            One at exactly (0, 0) stands for an unseen point, unless its third number is 0.5 or more.
        scores, classes, groups, score_threshold, max_detections: As for `nms`.

    Returns:
        The int64 indices of the kept poses, best first.

    Examples:
        >>> poses = [[[0, 0], [50, 90]], [[1, 0], [50, 91]], [[50, 0], [0, 90]]]
        >>> keypoint_nms(poses, [0.9, 0.8, 0.7], sigmas=0.05)
        array([0, 2])
    """
    threshold, given = read_threshold(threshold, "threshold"), read_reals(keypoints, "keypoints")
    if given.shape == (0,):
        given, sigmas = given.reshape(0, 0, 2), 1.0
    if given.ndim != 3 or given.shape[2] not in (2, 3):
        raise InputError(Argument("keypoints"), f"must have shape (N, K, 2) or (N, K, 3), not {given.shape}")
    count, points, _ = given.shape
    lowest = read_number(visibility_threshold, "visibility_threshold")
    sizes = np.empty(count) if areas is None else read_column(read_reals(areas, "areas"), "areas", count)
    unfilled = np.empty((count, 4)), np.empty((count, points, 2)), np.empty((count, points), bool)
    poses = Poses(*unfilled, sizes.astype(float), _read_sigmas(sigmas, points))
    write_poses(given, lowest, threshold, areas is None, poses)

    def error(row: int) -> InputError:
        if np.isfinite(poses.points[row, poses.visible[row]]).all():
            return InputError(
                Argument("areas"), f"must be finite and from 0 up, but has {poses.areas[row]}", Row(row)
            )
        return InputError(
            Argument("keypoints"),
            "has a NaN or infinite point",
            Row(row),
            ": give a missing point visibility 0",
        )

    found = read_candidates(poses, OTHER, scores, classes, groups, score_threshold, max_detections, error)
    return like(keypoints, hard_nms(found, threshold))


def _read_sigmas(sigmas: ArrayLike | float | None, points: int) -> np.ndarray:
    if sigmas is None:
        if points == len(COCO_SIGMAS):
            return COCO_SIGMAS
        raise InputError(
            Argument("sigmas"), f"is needed for poses of {points} keypoints: the default is for COCO's 17"
        )
    values = read_reals(sigmas, "sigmas")
    if values.shape not in ((), (points,)) or not ((values > 0) & (values < np.inf)).all():
        raise InputError(
            Argument("sigmas"), f"must be one number above 0, or {points} of them, not {values.tolist()}"
        )
    return np.full(points, values, np.float64)
