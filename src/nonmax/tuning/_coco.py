"""COCO's annotation files, which unlike a table also list the images and classes without objects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nonmax._core.errors import InputError
from nonmax.tuning._trials import Labels
from nonmax.tuning._truth import Truth, by_id

LISTS = "images", "annotations", "categories"


def is_coco(content: Any) -> bool:
    return isinstance(content, Mapping) and all(isinstance(content.get(key), list) for key in LISTS)


def from_coco(content: Any, name: str) -> Truth:
    if not is_coco(content):
        hint = ": this is a list, as predictions are" if isinstance(content, list) else ""
        raise InputError(
            f"{name} is not COCO ground truth, which has images, annotations and categories{hint}"
        )
    images, categories = (_by_id(content[key], f"{name}: {key}") for key in ("images", "categories"))
    image_ids, category_ids = ([entry["id"] for entry in kind] for kind in (images, categories))
    table = _annotations(content["annotations"], image_ids, category_ids, name)
    image, category, crowd = table[:, 4:].T.astype(np.int64, order="C")
    if crowd.all():
        raise InputError(f"{name} has no labelled objects")
    files = [str(entry.get("file_name", "")) for entry in images]
    sizes = [[_number(entry.get(side)) for side in ("width", "height")] for entry in images]
    segmentations = [entry.get("segmentation") for entry in content["annotations"]]
    return Truth(
        np.ascontiguousarray(table[:, :4]),
        "xywh",
        Labels(image, image_ids, (files,) if any(files) else ()),
        Labels(category, category_ids, ([entry.get("name") for entry in categories],)),
        crowd != 0,
        segmentations if any(segmentations) else None,
        np.array(sizes),
    )


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def _by_id(entries: list[Any], where: str) -> list[dict[str, Any]]:
    for number, entry in enumerate(entries):
        if not isinstance(entry, Mapping) or not isinstance(entry.get("id"), int | float | str | np.integer):
            raise InputError(f"{where}[{number}] has no id")
    distinct = {entry["id"]: entry for entry in entries}
    return sorted(distinct.values(), key=lambda entry: by_id(entry["id"]))


def _annotations(annotations: list[Any], images: list[Any], categories: list[Any], name: str) -> np.ndarray:
    """A row for each: x, y, width, height, its place among the ids of images and of categories, crowd."""
    image_at, category_at = ({label: k for k, label in enumerate(ids)} for ids in (images, categories))
    table = np.empty((len(annotations), 7))
    for number, entry in enumerate(annotations):
        try:
            x, y, width, height = entry["bbox"]
            image, category = image_at.get(entry["image_id"]), category_at.get(entry["category_id"])
            table[number] = x, y, width, height, image, category, int(entry.get("iscrowd") or 0)
        except (KeyError, TypeError, ValueError):
            needs = "an image_id, a category_id and a bbox of four numbers"
            raise InputError(f"{name}: annotations[{number}] needs {needs}") from None
        if image is None or category is None:
            key, among = ("image_id", "images") if image is None else ("category_id", "categories")
            raise InputError(f"{name}: annotations[{number}] has {key} {entry[key]!r}, not among the {among}")
    bad = ~np.isfinite(table).all(1) | (table[:, 2:4] < 0).any(1)
    if bad.any():
        box = annotations[bad.argmax()]["bbox"]
        raise InputError(f"{name}: annotations[{bad.argmax()}] has bbox {box}, not x, y, width, height")
    return table
