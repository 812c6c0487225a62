"""NMS on segmentation masks."""

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs, to_numpy
from nonmax._core.boxes import read_metric
from nonmax._core.candidates import read_candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import hard_nms
from nonmax._core.threads import parallel_map, slices
from nonmax._core.validation import read_threshold
from nonmax._cpu.shapes.masks import WORD, Masks, pack_masks

PIXELS_A_TASK = 1 << 21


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
    """`nms` by the exact overlap of masks, counted in pixels.

    Args:
        masks: (N, H, W) booleans, integers (any but 0 is set), or floats that are all 0 or 1.
        metric: "iou" or "ios".
        scores, iou_threshold, classes, groups, score_threshold, max_detections: As for `nms`.

    Returns:
        The int64 indices of the kept masks, best first.

    Examples:
        >>> mask_nms([[[1, 1, 1, 0]], [[0, 1, 1, 0]], [[0, 0, 1, 1]]], [0.9, 0.8, 0.7])
        array([0, 2])
    """
    threshold, code = read_threshold(iou_threshold), read_metric(metric, upright=False)
    found = read_candidates(
        _packed(to_numpy(masks, "masks")), code, scores, classes, groups, score_threshold, max_detections
    )
    return like(masks, hard_nms(found, threshold))


def _packed(masks: np.ndarray) -> Masks:
    if masks.shape == (0,):
        masks = masks.reshape(0, 0, 0)
    if masks.ndim != 3 or masks.dtype.kind not in "biuf":
        raise InputError(
            Argument("masks"),
            f"must be (N, H, W) booleans or numbers, not {masks.shape} of {masks.dtype.name}",
        )
    count, height, width = masks.shape
    packed = Masks(
        np.zeros((count, 4)), np.zeros((count, height, -(-width // WORD)), np.int64), np.zeros(count)
    )

    def pack(part: slice) -> None:
        pack_masks(_as_bytes(masks[part], part.start), Masks(*(array[part] for array in packed)))

    parallel_map(pack, slices(count, PIXELS_A_TASK // (height * width + 1) + 1))
    return packed


def _as_bytes(masks: np.ndarray, first_row: int) -> np.ndarray:
    pixels = masks if masks.itemsize == 1 else masks != 0
    if masks.dtype.kind == "f" and (soft := (pixels != masks).any(axis=(1, 2))).any():
        row = Row(first_row + int(soft.argmax()))
        raise InputError(
            Argument("masks"), "has values other than 0 and 1", row, ": for probabilities, pass masks > 0.5"
        )
    return np.ascontiguousarray(pixels).view(np.uint8)
