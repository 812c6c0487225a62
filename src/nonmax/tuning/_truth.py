"""COCO ground truth as arrays. Images and categories are known by their position in id order."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nonmax._core.errors import InputError

LISTS = "images", "annotations", "categories"


@dataclass(frozen=True)
class Truth:
    images: list[dict[str, Any]]
    categories: list[dict[str, Any]]
    boxes: np.ndarray  # xywh
    image: np.ndarray
    category: np.ndarray
    crowd: np.ndarray

    def cell(self, image: np.ndarray, category: np.ndarray) -> np.ndarray:
        """One number for each pair of image and category."""
        return image * len(self.categories) + category


def read_truth(source: str | PathLike | Mapping[str, Any]) -> Truth:
    """Read a COCO annotation file, or its parsed content."""
    name, content = "truth", source
    if isinstance(source, str | PathLike):
        try:
            name, content = str(source), json.loads(Path(source).read_bytes())
        except ValueError as error:
            raise InputError(f"{source} is not COCO ground truth, which is JSON: {error}") from None
    if not isinstance(content, Mapping) or not all(isinstance(content.get(key), list) for key in LISTS):
        hint = ": this is a list, as predictions are" if isinstance(content, list) else ""
        raise InputError(
            f"{name} is not COCO ground truth, which has images, annotations and categories{hint}"
        )
    images, categories = (_by_id(content[key], f"{name}: {key}") for key in ("images", "categories"))
    table = _annotations(content["annotations"], images, categories, name)
    image, category, crowd = table[:, 4:].T.astype(np.int64)
    if crowd.all():
        raise InputError(f"{name} has no labelled objects")
    return Truth(images, categories, np.ascontiguousarray(table[:, :4]), image, category, crowd != 0)


def _by_id(entries: list[Any], where: str) -> list[dict[str, Any]]:
    for number, entry in enumerate(entries):
        if not isinstance(entry, Mapping) or not isinstance(entry.get("id"), int | float | str | np.integer):
            raise InputError(f"{where}[{number}] has no id")
    distinct = {entry["id"]: entry for entry in entries}
    return sorted(distinct.values(), key=lambda entry: (isinstance(entry["id"], str), entry["id"]))


def _annotations(
    annotations: list[Any], images: list[dict[str, Any]], categories: list[dict[str, Any]], name: str
) -> np.ndarray:
    """A row for each: x, y, width, height, image, category, crowd."""
    image_at, category_at = (
        {entry["id"]: k for k, entry in enumerate(kind)} for kind in (images, categories)
    )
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
