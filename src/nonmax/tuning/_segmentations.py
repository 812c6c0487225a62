"""Between polygons and masks. A COCO segmentation is either: a list of flat rings, or run lengths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from hotcoco import mask as coco_masks

from nonmax._api.nms import nms
from nonmax._api.tiled_masks import pasted
from nonmax._core.boxes import bounds_of, read_boxes
from nonmax._core.errors import InputError
from nonmax._core.kinds.masks import pixels_of
from nonmax._core.outlines import Outlines
from nonmax.plot._tracing import packed, traced


def checked(segmentations: Sequence[Any]) -> list[Any]:
    """Without the rings of under three vertices, which labelling tools leave and which cover nothing."""
    parts: list[Any] = []
    for number, given in enumerate(segmentations):
        try:
            if isinstance(given, Mapping):
                nms([given], [1.0], box_format="mask")
                parts.append(given)
                continue
            rings = [np.array(ring, float).reshape(-1, 2) for ring in given]
            parts.append([ring.ravel().tolist() for ring in rings if len(ring) >= 3])
            usable = parts[-1] and all(np.isfinite(ring).all() for ring in rings)
        except (TypeError, ValueError):
            usable = False
        if not usable:
            raise InputError(
                f"the predictions are shapes, but COCO's annotations[{number}] has no usable segmentation"
            )
    return parts


def as_run_lengths(masks: np.ndarray) -> np.ndarray:
    """Dense masks are encoded once, so that a trial neither copies nor scans their pixels."""
    if all(isinstance(mask, Mapping) for mask in masks):
        return masks
    pixels = (np.asfortranarray(pixels_of(masks, row), np.uint8) for row in range(len(masks)))
    return np.array(list(map(coco_masks.encode, pixels)), object)


def padded(masks: np.ndarray) -> np.ndarray:
    """Run lengths, all of one size."""
    sizes = np.array([mask["size"] for mask in masks])
    rows = np.flatnonzero((sizes < sizes.max(0)).any(1))
    return pasted(
        masks, bounds_of(masks, "mask"), rows, sizes[rows] * 0, np.tile(sizes.max(0), (len(rows), 1))
    )


def as_masks(segmentations: Sequence[Any], sizes: np.ndarray | None) -> np.ndarray:
    """As COCO's own evaluation fills them. `sizes` has a width and height for each, if any is a polygon."""
    masks = np.array([None] * len(segmentations))
    for row, parts in enumerate(segmentations):
        if isinstance(parts, list) and sizes is not None:
            parts = coco_masks.merge(_filled_rings(parts, sizes[row]))
        masks[row] = parts
    return masks


def filled(outlines: Outlines, sizes: np.ndarray) -> np.ndarray:
    """Each shape as a mask, by the even-odd rule."""
    masks = np.array([None] * len(outlines))
    for row, size in enumerate(sizes):
        rings = _filled_rings([ring.ravel().tolist() for ring in outlines.rings_of(row)], size)
        masks[row] = rings[0]
        if len(rings) > 1:
            masks[row] = coco_masks.encode(np.bitwise_xor.reduce(coco_masks.decode(rings), axis=2))
    return masks


def _filled_rings(rings: list[list[float]], size: np.ndarray) -> list[dict[str, Any]]:
    return [coco_masks.fr_poly(ring, int(size[1]), int(size[0])) for ring in rings]


def as_outlines(segmentations: Sequence[Any]) -> Outlines:
    return packed(
        [np.reshape(ring, (-1, 2)) for ring in parts]
        if isinstance(parts, list)
        else traced(read_boxes([parts], "mask"))[0]
        for parts in segmentations
    )
