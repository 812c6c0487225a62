"""Between polygons and masks. A COCO segmentation is either: a list of flat rings, or run lengths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from hotcoco import mask as coco_masks

from nonmax._api.nms import nms
from nonmax._api.tiled_masks import pasted
from nonmax._core.arrays import to_numpy
from nonmax._core.boxes import bounds_of
from nonmax._core.errors import InputError
from nonmax._core.kinds.kind import as_objects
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
            parts.append([ring for ring in rings if len(ring) >= 3])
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
    return as_objects(
        [mask if isinstance(mask, Mapping) else _encoded(to_numpy(mask, "boxes")) for mask in masks]
    )


def _encoded(pixels: np.ndarray) -> Any:
    return coco_masks.encode(np.asfortranarray(pixels.reshape(pixels.shape[-2:]) != 0, np.uint8))


def padded(masks: np.ndarray) -> np.ndarray:
    """Run lengths, all of one size."""
    sizes = np.array([mask["size"] for mask in masks])
    rows = np.flatnonzero((sizes < sizes.max(0)).any(1))
    return pasted(
        masks, bounds_of(masks, "mask"), rows, sizes[rows] * 0, np.tile(sizes.max(0), (len(rows), 1))
    )


def as_mask(parts: Any, size: np.ndarray) -> Any:
    """A segmentation as COCO's own evaluation fills it, at this width and height."""
    return coco_masks.merge(_filled_rings(parts, size)) if isinstance(parts, list) else parts


def filled(rings: list[np.ndarray], size: np.ndarray) -> Any:
    """One shape as a mask, by the even-odd rule."""
    masks = _filled_rings(rings, size)
    if len(masks) == 1:
        return masks[0]
    return coco_masks.encode(np.bitwise_xor.reduce(coco_masks.decode(masks), axis=2))


def _filled_rings(rings: list[np.ndarray], size: np.ndarray) -> list[dict[str, Any]]:
    return [coco_masks.fr_poly(ring.ravel().tolist(), int(size[1]), int(size[0])) for ring in rings]


def as_outlines(segmentations: Sequence[Any]) -> Outlines:
    return packed(
        parts if isinstance(parts, list) else traced(as_objects([parts]))[0] for parts in segmentations
    )
