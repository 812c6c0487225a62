"""Exact, fast non-maximum suppression."""

from importlib import import_module
from typing import TYPE_CHECKING

from nonmax._lock import loading

__version__ = "0.2.0"

if TYPE_CHECKING:
    from nonmax._api.convert import convert as convert
    from nonmax._api.explain import Explanation as Explanation
    from nonmax._api.explain import explain as explain
    from nonmax._api.fuse import fuse as fuse
    from nonmax._api.iou import iou as iou
    from nonmax._api.keypoint_nms import keypoint_nms as keypoint_nms
    from nonmax._api.mask_nms import mask_nms as mask_nms
    from nonmax._api.merge import merge as merge
    from nonmax._api.nms import nms as nms
    from nonmax._api.overlap_nms import overlap_nms as overlap_nms
    from nonmax._api.padded_nms import padded_nms as padded_nms
    from nonmax._api.point_nms import point_nms as point_nms
    from nonmax._api.soft_nms import soft_nms as soft_nms
    from nonmax._api.tiles import join_tiles as join_tiles
    from nonmax._api.tiles import stitch as stitch
    from nonmax._api.tiles import tile_grid as tile_grid
    from nonmax._core.errors import InputError as InputError
    from nonmax.detections import Detections as Detections
    from nonmax.heads import postprocess as postprocess

# Each name is imported when first used, so that a program waits only for what it calls.
_HOMES = {
    "Detections": "detections",
    "Explanation": "_api.explain",
    "InputError": "_core.errors",
    "convert": "_api.convert",
    "explain": "_api.explain",
    "fuse": "_api.fuse",
    "iou": "_api.iou",
    "join_tiles": "_api.tiles",
    "keypoint_nms": "_api.keypoint_nms",
    "mask_nms": "_api.mask_nms",
    "merge": "_api.merge",
    "nms": "_api.nms",
    "overlap_nms": "_api.overlap_nms",
    "padded_nms": "_api.padded_nms",
    "point_nms": "_api.point_nms",
    "postprocess": "heads",
    "soft_nms": "_api.soft_nms",
    "stitch": "_api.tiles",
    "tile_grid": "_api.tiles",
}
_SUBPACKAGES = ("compat", "heads", "plot", "tables", "tuning")
__all__ = list(_HOMES)

if not TYPE_CHECKING:  # a type checker would take any misspelt name for an attribute

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            with loading:
                globals()[name] = value = getattr(import_module(f"nonmax.{_HOMES[name]}"), name)
            return value
        if name not in _SUBPACKAGES:
            raise AttributeError(f"module 'nonmax' has no attribute {name!r}")
        try:
            return import_module(f"nonmax.{name}")
        except ModuleNotFoundError as error:  # `hasattr` and `help` expect no other kind of error
            raise AttributeError(f"nonmax.{name} cannot be used: {error}") from error


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBPACKAGES, "__version__"]
