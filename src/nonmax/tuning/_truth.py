"""Ground truth as arrays. Images and categories are known by their position in id order."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from nonmax._api.nms import nms
from nonmax._core.arrays import ArrayLike
from nonmax._core.boxes import read_boxes
from nonmax._core.errors import InputError, Option
from nonmax.plot._photos import PHOTO_SUFFIXES, size_of
from nonmax.plot._scene import counted
from nonmax.tuning._segmentations import as_run_lengths
from nonmax.tuning._trials import Labels, labels_of


@dataclass(frozen=True, eq=False, repr=False)
class Truth:
    """Labelled objects, from `read_truth` or `truth_from`, to pass to `tune`."""

    boxes: Any
    box_format: str
    images: Labels  # their ids, or None for a nameless only one; and file names, where those are not the ids
    categories: Labels  # likewise their ids, and names
    crowd: np.ndarray
    segmentations: list[Any] | None = None  # COCO's, beside its boxes
    stated_sizes: np.ndarray | None = None  # of each image: width and height, or NaN
    photos: Path | None = None
    omits_background: bool = False  # as YOLO's folders do, where an image without objects needs no file

    def __post_init__(self) -> None:
        if self.crowd.all():
            raise InputError("the truth has no labelled objects")

    def __repr__(self) -> str:
        classes, images = (
            counted(len(self.categories.names), "class"),
            counted(len(self.images.names), "image"),
        )
        return f"{counted((~self.crowd).sum(), 'labelled object')} of {classes} in {images}"

    def sizes(self, because: str) -> np.ndarray:
        """The width and height of each object's image: as stated, or else those of its photo."""
        stated, (of_objects, ids, aliases) = self.stated_sizes, self.images
        sizes = np.full((len(ids), 2), np.nan) if stated is None else stated.copy()
        lacking = np.unique(of_objects[~(sizes[of_objects] > 0).all(1)])
        photos = self.photos_by_stem() if len(lacking) else {}
        for image in lacking:
            names = [PureWindowsPath(str(names[image])) for names in (*aliases, ids)]
            found = [photos.get(stem, []) for name in names for stem in (name.name, name.stem)]
            if ids == [None]:
                found.append([photo for same in photos.values() for photo in same])
            photo = next((same[0] for same in found if len(same) == 1), None)
            if photo is None:
                fault = f"{self.photos} has no one photo of {names[0]}"
                fault = fault if self.photos else "the truth lacks its size"
                raise InputError(
                    f"{because}, and {fault}: read the truth with the folder of its", Option("photos")
                )
            sizes[image] = size_of(photo)
        return sizes[of_objects]

    def photos_by_stem(self) -> dict[str, list[Path]]:
        photos: dict[str, list[Path]] = {}
        if self.photos is not None:
            for path in [self.photos] if self.photos.is_file() else self.photos.iterdir():
                if path.suffix.lower() in PHOTO_SUFFIXES:
                    photos.setdefault(path.stem, []).append(path)
        return photos


def truth_from(
    boxes: ArrayLike,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    box_format: str = "xyxy",
) -> Truth:
    """Ground truth from arrays, or from a GeoSeries.

    Args:
        boxes: The labelled shapes, as for `nms`.
        classes: (N,) the class of each.
        groups: (N,) the image of each. Without it, all are in one.
        box_format: As for `nms`. It may differ from that of the predictions.

    Example:
        >>> from nonmax.tuning import truth_from, tune
        >>> tune([[0, 0, 10, 10]], [0.9], truth_from([[0, 0, 10, 10]]), methods=["nms"]).best.map
        1.0
    """
    boxes = read_boxes(boxes, box_format)
    nms(boxes, np.ones(len(boxes)), classes=classes, groups=groups, box_format=box_format, max_detections=1)
    images, kinds = labels_of(groups, "groups", len(boxes)), labels_of(classes, "classes", len(boxes))
    boxes = as_run_lengths(boxes) if box_format == "mask" else boxes
    return Truth(boxes, box_format, in_order(images), in_order(kinds), np.zeros(len(boxes), bool))


def in_order(labels: Labels) -> Labels:
    order = sorted(range(len(labels.names)), key=lambda code: by_id(labels.names[code]))
    names, *aliases = ([listed[code] for code in order] for listed in (labels.names, *labels.aliases))
    return Labels(np.argsort(order)[labels.codes], names, tuple(aliases))


def by_id(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label
