"""Which image and category of the truth each candidate belongs to, and why not if none."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from nonmax._api.convert import convert
from nonmax._api.iou import iou
from nonmax._core.errors import Argument, InputError, Option
from nonmax.tuning._trials import DetectorOutput
from nonmax.tuning._truth import Truth

UNKNOWN = -1
WITNESS_IMAGES = 200


@dataclass(frozen=True)
class Matching:
    """For each candidate, positions in the truth's lists, or UNKNOWN."""

    image: np.ndarray
    category: np.ndarray
    scale: np.ndarray  # (images, 4): what turns a box into the truth's units
    warnings: list[str]


def match(given: DetectorOutput, truth: Truth, category_ids: str | Sequence[Any] | None) -> Matching:
    """Link candidates to the truth. Raises ValueError where the two cannot be about the same things."""
    warnings: list[str] = []
    image = _images(given.group_labels, truth, warnings)[given.groups]
    scale = _scale(given, truth, warnings)
    witnesses = _witnesses(given, truth, image, scale)
    if given.classes is None:
        labelled = np.unique(truth.category)
        if len(labelled) > 1:
            raise InputError(f"the predictions have no classes, but the truth has {len(labelled)} categories")
        return Matching(image, np.full(len(image), labelled[0]), scale, warnings)
    witnesses[:, 0] = given.classes[witnesses[:, 0]]
    category = _categories(given.class_labels, truth, category_ids, witnesses, warnings)[given.classes]
    return Matching(image, category, scale, warnings)


def _key(label: Any) -> str:
    """The same text for 139, 139.0 and "000139"."""
    return re.sub(r"^0*(\d+)(\.0*)?$", r"\1", str(label).strip())


def _lookup(*spellings: Iterable[str]) -> dict[str, int]:
    """Position by spelling. Earlier kinds win; a spelling that two entries share stands for neither."""
    table: dict[str, int] = {}
    for names in reversed(spellings):
        kind: dict[str, int] = {}
        for position, name in enumerate(names):
            kind[name] = UNKNOWN if name in kind else position
        table |= kind
    return table


def _some(labels: Sequence[Any]) -> str:
    return ", ".join(map(repr, labels[:4])) + (", ..." if len(labels) > 4 else "")


def _images(labels: list[Any], truth: Truth, warnings: list[str]) -> np.ndarray:
    """By id or by file name, with or without its folder and suffix: whichever matches the most."""
    ids = [entry["id"] for entry in truth.images]
    files = [PureWindowsPath(str(entry.get("file_name", ""))) for entry in truth.images]  # splits at / and \
    by_id = _lookup(map(_key, ids))
    by_file = _lookup(map(str, files), (file.name for file in files), (_key(file.stem) for file in files))
    paths = [PureWindowsPath(_key(label)) for label in labels]
    readings = [
        [by_id.get(_key(label), UNKNOWN) for label in labels],
        [
            by_file.get(str(path), by_file.get(path.name, by_file.get(_key(path.stem), UNKNOWN)))
            for path in paths
        ],
    ]
    positions = np.array(min(readings, key=lambda reading: reading.count(UNKNOWN)))
    strangers = list(compress(labels, positions == UNKNOWN))
    if len(strangers) == len(labels):
        raise InputError(
            f"image ids do not match: the predictions have {_some(labels)}; the truth has ids {_some(ids)} "
            f"and file names {_some([file.name for file in files])}. Are they from the same split?"
        )
    known = positions[positions != UNKNOWN]
    if (repeats := np.bincount(known)).max() > 1:
        twins = list(compress(labels, positions == repeats.argmax()))
        raise InputError(
            f"image ids do not match: {_some(twins)} all stand for image {ids[repeats.argmax()]!r}"
        )
    if strangers:
        warnings.append(f"Left out, as the truth lacks them: {len(strangers):,} images ({_some(strangers)}).")
    if unseen := [ids[position] for position in np.setdiff1d(truth.image, known)]:
        warnings.append(
            f"Labelled images without predictions: {len(unseen):,} ({_some(unseen)}). "
            "Their objects count as missed."
        )
    return positions


def _scale(given: DetectorOutput, truth: Truth, warnings: list[str]) -> np.ndarray:
    if given.boxes.max() > 2 or truth.boxes.max() <= 2:
        return np.ones((len(truth.images), 4))
    sizes = np.array([[entry.get("width"), entry.get("height")] * 2 for entry in truth.images], float)
    if not (sizes > 0).all():
        raise InputError(
            "the predicted boxes are fractions of the image, and the truth lacks the images' sizes"
        )
    warnings.append("The predicted boxes are fractions of the image: scaled by the sizes in the truth.")
    return sizes


def _witnesses(given: DetectorOutput, truth: Truth, image: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Rows of (candidate, category): the best candidate that lies on a labelled object, and that label."""
    pairs, objects = [], 0
    order = np.argsort(image, kind="stable")
    edges = image[order].searchsorted(np.arange(len(truth.images) + 1))
    shared = np.intersect1d(np.flatnonzero(np.diff(edges)), truth.image[~truth.crowd])
    for position in shared[:: len(shared) // WITNESS_IMAGES + 1]:
        rows = order[edges[position] : edges[position + 1]]
        rows = rows[np.argsort(-given.scores[rows], kind="stable")[:1000]]
        labelled = np.flatnonzero((truth.image == position) & ~truth.crowd)[:1000]
        boxes = convert(given.boxes[rows], given.box_format, "xywh") * scale[position]
        on = iou(truth.boxes[labelled], boxes, box_format="xywh") > 0.5
        pairs += np.stack([rows[on.argmax(1)], truth.category[labelled]], 1)[on.any(1)].tolist()
        objects += len(labelled)
    if not pairs:
        raise InputError(
            f"no predicted box lies on any of {objects:,} labelled objects: check that the image ids mean "
            f"the same images, and that the boxes are {given.box_format} in the pixels of the original image"
        )
    return np.array(pairs)


def _categories(
    labels: list[Any],
    truth: Truth,
    category_ids: str | Sequence[Any] | None,
    witnesses: np.ndarray,
    warnings: list[str],
) -> np.ndarray:
    """By id or by name. Ids can all exist and still mean other things, so the witnesses, rows of
    (class, category), get a say."""
    ids = [entry["id"] for entry in truth.categories]
    table = _lookup(map(_key, ids), (str(entry.get("name")).strip().casefold() for entry in truth.categories))

    def read(listed: Sequence[Any] | None) -> np.ndarray:
        renamed = {} if listed is None else {str(k): _key(name) for k, name in enumerate(listed)}
        names = (_key(label) if listed is None else renamed.get(_key(label), "") for label in labels)
        return np.array([table.get(name, table.get(name.casefold(), UNKNOWN)) for name in names])

    def agreement(positions: np.ndarray) -> float:
        return np.mean(positions[witnesses[:, 0]] == witnesses[:, 1])

    if isinstance(category_ids, str) and category_ids != "sorted":
        raise InputError(Argument("category_ids"), f"must be 'sorted' or a list, not {category_ids!r}")
    positions = read(ids if isinstance(category_ids, str) else category_ids)
    # Counted from 0; from 0 without a leading background category; from 1.
    likely = max([ids, ids[1:], [ids[0], *ids]], key=lambda listed: agreement(read(listed)))
    if agreement(read(likely)) > max(agreement(positions), 0.3):
        raise InputError(
            f"category ids do not match: the predicted classes ({_some(labels)}) number the truth's "
            f"categories ({_some(ids)}) by position. Pass",
            Option("category_ids", "sorted" if likely is ids else likely),
        )
    if agreement(positions) < 0.05:
        names = [entry.get("name") for entry in truth.categories]
        raise InputError(
            f"category ids do not match: the boxes lie on the objects, but have other classes "
            f"({_some(labels)}) than the truth (ids {_some(ids)}; names {_some(names)}). "
            "List the category of class 0, 1, 2, ... with",
            Option("category_ids"),
        )
    if strangers := list(compress(labels, positions == UNKNOWN)):
        warnings.append(
            f"Left out, as the truth lacks them: {len(strangers):,} classes ({_some(strangers)})."
        )
    return positions
