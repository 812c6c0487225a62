"""NMS on segmentation masks."""

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import box_candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_threshold


@outside_graphs
def mask_nms(
    masks: First[Array],
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    metric: str = "iou",
) -> Array:
    """`nms` by the exact overlap of masks, counted in pixels. The same as `box_format="mask"`.

    Args:
        masks: (N, H, W) or (N, 1, H, W) booleans, integers (any but 0 is set), or floats that are all 0 or 1.
            Or a list of COCO run lengths, compressed or not, which are never decoded to pixels.
        metric: "iou" or "ios".
        scores, iou_threshold, classes, groups, score_threshold, max_detections: As for `nms`.

    Returns:
        The int64 indices of the kept masks, best first.

    Examples:
        >>> mask_nms([[[1, 1, 1, 0]], [[0, 1, 1, 0]], [[0, 0, 1, 1]]], [0.9, 0.8, 0.7])
        array([0, 2])
    """
    threshold, options = read_threshold(iou_threshold), (classes, groups, score_threshold, max_detections)
    return like(masks, hard_nms(box_candidates(masks, scores, *options, "mask", metric, "masks"), threshold))
