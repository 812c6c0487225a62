"""From a batch of raw YOLO outputs to detections of a fixed size."""

from typing import NamedTuple

from nonmax._arrays import Array, stays_in_torch
from nonmax.heads import padding


class PaddedDetections(NamedTuple):
    """K places for each of B images: its detections, best first, and then padding.

    Attributes:
        boxes: (B, K, 4) "xyxy" in the pixels of the model's input, padded with 0.
        scores: (B, K), padded with 0.
        classes: (B, K) int64, padded with -1.
        indices: (B, K) int64 anchors, padded with -1.
        counts: (B,) int64, or -1 for an image whose values `postprocess` would refuse. It has only padding.
    """

    boxes: Array
    scores: Array
    classes: Array
    indices: Array
    counts: Array


def padded_postprocess(
    output: Array,
    layout: str,
    *,
    max_detections: int,
    score_threshold: float = 0.25,
    iou_threshold: float = 0.45,
    multi_label: bool = False,
    class_agnostic: bool = False,
    num_classes: int | None = None,
) -> PaddedDetections:
    """`postprocess`, with a result whose shape does not depend on the values.

    On a CUDA device it never waits for the GPU, and can be captured in a CUDA graph. It also works under
    `torch.compile` and `torch.export`.

    Args:
        output: (B, 4 + C, N) for "yolov8", or (B, N, 5 + C) for "yolov5".
        layout: "yolov8" or "yolov5".
        max_detections: K, the most results for each image. It does not limit the candidates.
        score_threshold, iou_threshold, multi_label, class_agnostic: As for `postprocess`.
        num_classes: If other channels follow the classes. Look those up with `indices`.

    Examples:
        >>> output = [[[50, 52, 200], [50, 50, 90], [40, 40, 20], [60, 60, 20], [0.75, 0.5, 0.1]]]
        >>> found = padded_postprocess(output, "yolov8", max_detections=2)
        >>> found.scores, found.indices, found.counts
        (array([[0.75, 0.  ]]), array([[ 0, -1]]), array([1]))
    """
    options = layout, max_detections, score_threshold, iou_threshold, multi_label, class_agnostic, num_classes
    if stays_in_torch(output):
        from nonmax import operators

        return PaddedDetections(*operators.route_padded_postprocess(output.detach(), *options))
    return PaddedDetections(*padding.padded_postprocess(output, *options))
