"""NMS on poses."""

import math

import numpy as np

from nonmax._arrays import Array, like, outside_graphs
from nonmax._candidates import Candidates
from nonmax._cpu.overlap import OTHER
from nonmax._cpu.poses import Poses, measure_poses
from nonmax._inputs import read_column, read_number, read_reals, read_threshold

# COCO's spread of each of a person's 17 keypoints: nose, then eyes, ears, shoulders, elbows, wrists, hips,
# knees and ankles, left and right.
COCO_SIGMAS = np.repeat([26, 25, 35, 79, 72, 62, 107, 87, 89], 2)[1:] / 1000


@outside_graphs
def keypoint_nms(
    keypoints: Array,
    scores: Array,
    threshold: float = 0.9,
    *,
    areas: Array | None = None,
    sigmas: Array | None = None,
    visibility_threshold: float = 0.0,
    classes: Array | None = None,
    groups: Array | None = None,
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
        raise ValueError(f"keypoints must have shape (N, K, 2) or (N, K, 3), not {given.shape}")
    count, points, columns = given.shape
    lowest = read_number(visibility_threshold, "visibility_threshold")
    visible = given[..., 2] > lowest if columns == 3 else np.ones((count, points), bool)
    sizes = np.empty(count) if areas is None else read_column(read_reals(areas, "areas"), "areas", count)
    falloffs = (2 * _read_sigmas(sigmas, points)) ** 2
    poses = Poses(
        np.empty((count, 4)), given[..., :2].astype(float, "C"), visible, sizes.astype(float), falloffs
    )
    # The mean exceeds the threshold only if one keypoint's term does, and that one is within this reach.
    reach = math.sqrt(falloffs.max(initial=0) * (1e-6 - math.log(threshold) if threshold > 1e-300 else 746))
    measure_poses(poses, reach, areas is None)

    def fault(row: int) -> str:
        if np.isfinite(poses.points[row, visible[row]]).all():
            return f"areas must be finite and from 0 up, but row {row} is {poses.areas[row]}"
        return f"keypoints has a NaN or infinite point in row {row}: give a missing point visibility 0"

    found = Candidates(poses, OTHER, scores, classes, groups, score_threshold, max_detections, fault)
    return like(keypoints, found.survivors(threshold))


def _read_sigmas(sigmas: Array | None, points: int) -> np.ndarray:
    if sigmas is None and points != len(COCO_SIGMAS):
        raise ValueError(f"sigmas is needed for poses of {points} keypoints: the default is for COCO's 17")
    values = COCO_SIGMAS if sigmas is None else read_reals(sigmas, "sigmas")
    if values.shape not in ((), (points,)) or not ((values > 0) & (values < np.inf)).all():
        raise ValueError(f"sigmas must be one number above 0, or {points} of them, not {values.tolist()}")
    return np.full(points, values, np.float64)
