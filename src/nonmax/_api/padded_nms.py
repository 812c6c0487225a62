"""Suppression of a whole batch, with a result of fixed size."""

from typing import Any

from nonmax._core.arrays import Array, ArrayLike, First, stays_in_torch
from nonmax._core.padded_nms import padded_nms_on_cpu


def padded_nms(
    boxes: First[Array],
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    max_detections: int,
    classes: ArrayLike | None = None,
    score_threshold: float | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> tuple[Array, Array]:
    """`nms` on each image of a batch, with a result whose shape does not depend on the values.

    On a CUDA device it never waits for the GPU, and can be captured in a CUDA graph. So it cannot raise on
    values: a row that `nms` would refuse is left out, and affects no other. That is one with a NaN score, a
    non-finite or inverted box, or a class that is not a whole number. Pad short images with NaN scores.

    Args:
        boxes: (B, N, 4), or as many columns as `box_format` has.
        scores: (B, N).
        iou_threshold: From 0 to 1. Lower removes more.
        max_detections: K, the most results for each image. It does not limit the candidates.
        classes: (B, N). Boxes of different classes never remove each other.
        score_threshold, box_format, metric: As for `nms`.

    Returns:
        (B, K) int64 indices into each image's boxes, best first and then -1; and (B,) int64 counts.

    Examples:
        >>> boxes = [[[0, 0, 10, 10], [1, 0, 11, 10]], [[0, 0, 10, 10], [20, 0, 30, 10]]]
        >>> indices, counts = padded_nms(boxes, [[0.8, 0.9], [0.8, 0.9]], max_detections=3)
        >>> indices
        array([[ 1, -1, -1],
               [ 1,  0, -1]])
        >>> counts
        array([1, 2])
    """
    arguments: Any = (
        boxes,
        scores,
        iou_threshold,
        max_detections,
        classes,
        score_threshold,
        box_format,
        metric,
    )
    if stays_in_torch(boxes):
        from nonmax._torch import nms as on_device

        return on_device.padded_nms(*arguments)  # type: ignore[return-value]
    return padded_nms_on_cpu(*arguments)
