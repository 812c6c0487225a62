"""Exact, fast non-maximum suppression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nonmax.boxes import convert as convert
    from nonmax.boxes import iou as iou
    from nonmax.detections import Detections as Detections
    from nonmax.explaining import Explanation as Explanation
    from nonmax.explaining import explain as explain
    from nonmax.heads import postprocess as postprocess
    from nonmax.keypoints import keypoint_nms as keypoint_nms
    from nonmax.masks import mask_nms as mask_nms
    from nonmax.merging import fuse as fuse
    from nonmax.merging import merge as merge
    from nonmax.padded import padded_nms as padded_nms
    from nonmax.soft import soft_nms as soft_nms
    from nonmax.stitching import stitch as stitch
    from nonmax.suppress import nms as nms
    from nonmax.suppress import overlap_nms as overlap_nms

# Each name is imported when first used, so that `nonmax --help` does not wait for Numba.
_HOMES = {
    "Detections": "detections",
    "Explanation": "explaining",
    "convert": "boxes",
    "explain": "explaining",
    "fuse": "merging",
    "iou": "boxes",
    "keypoint_nms": "keypoints",
    "mask_nms": "masks",
    "merge": "merging",
    "nms": "suppress",
    "overlap_nms": "suppress",
    "padded_nms": "padded",
    "postprocess": "heads",
    "soft_nms": "soft",
    "stitch": "stitching",
}
_SUBPACKAGES = ("compat", "heads", "plot", "tables", "tuning")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"nonmax.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'nonmax' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"nonmax.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBPACKAGES]
