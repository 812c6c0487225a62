"""From a batch of raw YOLO outputs to detections of a fixed size."""

from collections import namedtuple
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from nonmax._core.arrays import Array, First, stays_in_torch
from nonmax.heads._padded_cpu import padded_postprocess_on_cpu

if TYPE_CHECKING:  # Python 3.10 has no generic NamedTuple

    class PaddedDetections(NamedTuple, Generic[Array]):
        boxes: Array
        scores: Array
        classes: Array
        indices: Array
        counts: Array

else:
    PaddedDetections = namedtuple("PaddedDetections", "boxes scores classes indices counts")


def padded_postprocess(
    output: First[Array],
    layout: str,
    *,
    max_detections: int,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.45,
    multi_label: bool = False,
    class_agnostic: bool = False,
    num_classes: int | None = None,
) -> "PaddedDetections[Array]":
    """`postprocess`, with a result whose shape does not depend on the values.

    On a CUDA device it never waits for the GPU, and can be captured in a CUDA graph. It also works under
    `torch.compile` and `torch.export`.

    Args:
        output: (B, 4 + C, N) for "yolov8", or (B, N, 5 + C) for "yolov5".
        layout: "yolov8" or "yolov5".
        max_detections: K, the most results for each image. It does not limit the candidates.
        score_threshold, iou_threshold, multi_label, class_agnostic: As for `postprocess`.
        num_classes: If other channels follow the classes. Look those up with `indices`.

    Returns:
        A named tuple with K places for each of B images: its detections, best first, and then padding.
        `boxes` are (B, K, 4) "xyxy" in the pixels of the model's input and `scores` (B, K), padded with 0.
        `classes` and `indices`, the anchors, are (B, K) int64, padded with -1. `counts` are (B,) int64, or -1
        for an image with a NaN or no probability in a candidate, which has only padding. On the CPU, so has
        any other image that `postprocess` would refuse.

    Examples:
        >>> output = [[[50, 52, 200], [50, 50, 90], [40, 40, 20], [60, 60, 20], [0.75, 0.5, 0.1]]]
        >>> found = padded_postprocess(output, "yolov8", max_detections=2)
        >>> found.scores, found.indices, found.counts
        (array([[0.75, 0.  ]]), array([[ 0, -1]]), array([1]))
    """
    options = layout, max_detections, score_threshold, iou_threshold, multi_label, class_agnostic, num_classes
    given: Any = output
    if stays_in_torch(given):
        from nonmax.heads import _torch

        columns: list[Any] = _torch.padded_postprocess(given.detach(), *options)
        return PaddedDetections(*columns)
    return PaddedDetections(*padded_postprocess_on_cpu(output, *options))
