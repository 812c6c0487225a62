"""The options that say how to draw, and the backdrop that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from nonmax._core.arrays import ArrayLike
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import bounds_of, read_boxes
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.validation import read_reals
from nonmax.plot._backdrop import Backdrop, frame_around, grid, meet, photo_under, span_of
from nonmax.plot._figures import Shapes
from nonmax.plot._photos import Photo, size_of

Names: TypeAlias = Sequence[str] | Mapping[Any, str]
SIZES = range(100, 8001)


@dataclass(frozen=True)
class View:
    """As in `before_after`."""

    image: Photo | None = None
    size: int = 720
    region: ArrayLike | None = None
    extent: ArrayLike | None = None
    tiles: ArrayLike | None = None
    names: Names | None = None
    row_names: Sequence[object] | None = None

    def __post_init__(self) -> None:
        if self.size not in SIZES:
            raise InputError(
                Argument("size"), f"must be from {SIZES[0]} to {SIZES[-1]} pixels, not {self.size!r}"
            )


def distinct_tiles(tiles: ArrayLike | None, box_format: str) -> np.ndarray:
    if tiles is None:
        return np.empty((0, 4))
    box_format = box_format if box_format in UPRIGHT else "xyxy"
    corners = bounds_of(np.unique(read_boxes(tiles, box_format, "tiles"), axis=0), box_format)
    return corners[np.isfinite(corners).all(1)]


def backdrop_for(shapes: Shapes, bounds: np.ndarray, tiles: np.ndarray, view: View) -> Backdrop:
    if shapes.box_format == "interval":
        return _timeline(bounds, view)
    region, extent = _read_box(view.region, "region"), _read_box(view.extent, "extent")
    if region is not None:
        region = np.sort(region.reshape(2, 2), axis=0).ravel()
    if view.image is None:
        if extent is not None:
            raise InputError(Option("extent"), "says where a photo lies, and there is none")
        frame = frame_around(np.vstack([bounds, tiles]))
        if region is not None and len(bounds) and not meet(frame[None], region).any():
            raise InputError(Argument("region"), f"lies outside the shapes, which cover {span_of(bounds)}")
        return grid(frame if region is None else region, view.size, y_up=bool(shapes.kind.view))
    if extent is None and shapes.kind.view:
        raise InputError(
            "3-D boxes are drawn from above: if the photo is a map, place it with", Option("extent")
        )
    if extent is None and shapes.box_format == "mask" and len(shapes.given) and not len(tiles):
        extent = _extent_of_masks(shapes.given[0], view.image)
    return photo_under(bounds, view.image, view.size, region, extent)


def _timeline(bounds: np.ndarray, view: View) -> Backdrop:
    if view.image is not None:
        raise InputError(
            Argument("image"), "does not go with intervals, which are drawn against their scores"
        )
    region = _read_box(view.region, "region", "start, end")
    start, end = frame_around(bounds * (1, 0, 1, 0))[::2] if region is None else np.sort(region)
    scores = bounds[:, 1][np.isfinite(bounds[:, 1])]
    low, high = scores.min(initial=0), scores.max(initial=1)
    room = (high - low) / 8
    return grid(np.array([start, low - room, end, high + room]), view.size, aspect=2.2, y_up=True)


def _extent_of_masks(mask: Any, photo: Photo) -> np.ndarray:
    """Masks may be coarser than their photo, unless they come with tiles."""
    (height, width), sides = mask["size"] if isinstance(mask, Mapping) else mask.shape[-2:], size_of(photo)
    if abs(width / sides[0] * sides[1] - height) > 1 + height / 100:
        raise InputError(
            f"the masks are {width} x {height} and the photo {sides[0]} x {sides[1]}: "
            "give its left, top, right and bottom in the masks' pixels as",
            Option("extent"),
        )
    return np.array([0, 0, width, height], float)


def _read_box(
    value: ArrayLike | None, name: str, form: str = "left, top, right, bottom"
) -> np.ndarray | None:
    if value is None:
        return None
    box = read_reals(value, name).astype(float)
    if (
        box.shape != (form.count(",") + 1,)
        or not np.isfinite(box).all()
        or not np.subtract(*np.split(box, 2)).all()
    ):
        raise InputError(Argument(name), f"must be {form}, with room between them, not {box.tolist()}")
    return box
