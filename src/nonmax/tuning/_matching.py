"""Which image and category of the truth each candidate belongs to, and why not if none."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress, product
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from nonmax._core.boxes import bounds_of
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax.plot._backdrop import span_of
from nonmax.tuning._evaluation import UNKNOWN, Evaluator, Matches
from nonmax.tuning._objects import Objects
from nonmax.tuning._trials import Labels, Setting
from nonmax.tuning._truth import Truth

POOR = 0.15  # an AP50, with classes ignored, that wrongly paired images can reach


def match(
    truth: Truth, objects: Objects, category_ids: str | Sequence[Any] | None, warnings: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's image and category: its position in the truth, or UNKNOWN. Background images follow.

    Raises InputError where the two cannot be about the same things.
    """
    given, agnostic = objects.given, _AgnosticScore(objects, len(truth.images.names))
    pairing = _images(given.images, truth, agnostic, warnings)
    image = _with_unpaired(pairing, given.images, truth, warnings)[given.images.codes]
    if not (comparable := objects.comparable(given.boxes, image)).all():
        row = int(comparable.argmin())
        cause = "which is not that of its labelled image: resize the masks to the original image"
        raise InputError(
            Argument("boxes"), f"has a mask of size {given.boxes[row]['size']}", Row(row), f", {cause}"
        )
    rows, found = agnostic.hits(pairing)
    labelled = np.unique(truth.categories.codes)
    if given.classes is None and len(labelled) > 1:
        raise InputError(f"the predictions have no classes, but the truth has {len(labelled)} categories")
    if given.classes is None or truth.categories.names == [None]:
        if given.classes is not None and len(given.classes.names) > 1:
            warnings.append("The truth has no classes, so a detection of any class can find an object.")
        return image, np.full(len(image), labelled[0])
    hits = np.column_stack([given.classes.codes[rows], truth.categories.codes[found]])
    category = _categories(given.classes.names, truth.categories, category_ids, hits, warnings)
    return image, category[given.classes.codes]


class _AgnosticScore:
    """How well the detections lie on the objects, whatever their classes, if the images are paired so."""

    def __init__(self, objects: Objects, images: int) -> None:
        self.objects, self.evaluator = objects, Evaluator(objects, np.zeros_like(objects.image), 1, images)
        self.rows, self.boxes, self.scores = objects.given.run(Setting("agnostic", 0.5))

    def _matches(self, pairing: np.ndarray) -> Matches:
        image = pairing[self.objects.given.images.codes[self.rows]]
        category = np.where(self.objects.comparable(self.boxes, image), 0, UNKNOWN)
        return self.evaluator.matches(self.boxes, self.scores, image, category)

    def average_precision(self, pairing: np.ndarray) -> tuple[float, float]:
        return self.evaluator.average_precision(self._matches(pairing))

    def hits(self, pairing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The candidates that lie on an object, and those objects."""
        matches, box_format = self._matches(pairing), self.objects.given.box_format
        if not (on := matches.labelled >= 0).any():
            found, labelled = span_of(bounds_of(self.boxes, box_format)), span_of(self.objects.bounds)
            raise InputError(
                f"no predicted box lies on any labelled object: as {box_format}, the predictions "
                f"cover {found}, and the labels {labelled}. Check the box format, "
                "that both are in the same coordinates, and that the image ids mean the same images"
            )
        return self.rows[matches.rows[on]], matches.labelled[on]

    def is_chance(self, pairing: np.ndarray) -> bool:
        """Whether each image's detections fit other images about as well, and badly."""
        paired = np.flatnonzero(pairing != UNKNOWN)
        share = np.isin(self.objects.image, pairing[paired]).mean()
        if len(paired) < 5 or not 0 < (own := self.average_precision(pairing)[1]) < POOR * share:
            return False
        others = np.tile(pairing, (4, 1))
        others[:, paired] = [np.roll(pairing[paired], step) for step in (1, 2, -1, -2)]
        return own < 3 * max(self.average_precision(other)[1] for other in others)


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


def _by_name(labels: list[Any], names: list[Any], as_files: bool) -> np.ndarray:
    """The position of each label among the names; if those are files, with or without folder and suffix."""
    if not as_files:
        table = _lookup(map(_key, names))
        return np.array([table.get(_key(label), UNKNOWN) for label in labels])
    files, paths = ([PureWindowsPath(_key(name)) for name in side] for side in (names, labels))  # / and \\
    table = _lookup(map(str, files), (file.name for file in files), (_key(file.stem) for file in files))
    return np.array(
        [table.get(str(path), table.get(path.name, table.get(_key(path.stem), UNKNOWN))) for path in paths]
    )


def _pairings(images: Labels, truth: Truth) -> list[np.ndarray]:
    """Each different way to take the predictions' names for the truth's. That of the ids comes first."""
    _, ids, aliases = truth.images
    if len(images.names) == len(ids) == 1 and None in (*images.names, *ids):
        return [np.zeros(1, np.int64)]
    if images.names == [None]:
        raise InputError(
            f"the truth has {len(ids):,} images, and the predictions do not say which each box is in: pass",
            Option("groups"),
        )
    sides = product([images.names, *images.aliases], [ids, *aliases])
    every = (_by_name(labels, names, names is not ids or not aliases) for labels, names in sides)
    pairings = list({each.tobytes(): each for each in every if each.max() != UNKNOWN}.values())
    if not pairings:
        files = "".join(f" and file names {_some(names)}" for names in aliases)
        raise InputError(
            f"image ids do not match: the predictions have {_some(images.names)}; "
            f"the truth has ids {_some(ids)}{files}. Are they from the same split?"
        )
    repeats = [np.bincount(each[each != UNKNOWN]) for each in pairings]
    if all(counts.max() > 1 for counts in repeats):
        repeated = list(compress(images.names, pairings[0] == repeats[0].argmax()))
        raise InputError(
            f"image ids do not match: {_some(repeated)} all stand for image {ids[repeats[0].argmax()]!r}"
        )
    return [each for each, counts in zip(pairings, repeats, strict=True) if counts.max() == 1]


def _images(images: Labels, truth: Truth, agnostic: _AgnosticScore, warnings: list[str]) -> np.ndarray:
    """By id or by file name. Where those disagree, as the id 42 of "42.jpg" may, the boxes decide."""
    first, *others = _pairings(images, truth)
    pairing = max([first, *others], key=agnostic.average_precision) if others else first
    if agnostic.is_chance(pairing):
        raise InputError(
            "image ids do not match: each image's boxes fit its labels no better than another image's. "
            "Check that the ids mean the same images, and that the boxes are in the original image's pixels"
        )
    if pairing is not first and (differing := np.count_nonzero((first != pairing) & (first != UNKNOWN))):
        warnings.append(
            f"Ids and file names disagree on {differing:,} images: paired by file name, which fits."
        )
    return pairing


def _with_unpaired(pairing: np.ndarray, images: Labels, truth: Truth, warnings: list[str]) -> np.ndarray:
    """Number the background images, and name all that only one side has."""
    labelled = np.unique(truth.images.codes[~truth.crowd])
    unseen = [truth.images.names[position] for position in np.setdiff1d(labelled, pairing)]
    empty = (pairing == UNKNOWN) & (truth.omits_background and _among_photos(images, truth))
    if background := list(compress(images.names, empty)):
        if 2 * len(unseen) >= len(labelled):
            raise InputError(
                f"image ids do not match: {len(unseen):,} of {len(labelled):,} labelled images have no "
                f"predictions ({_some(unseen)}), and {len(background):,} with predictions have no labels "
                f"({_some(background)}). If those are background images, give each an empty label file"
            )
        warnings.append(
            f"Background, as they have no label file: {len(background):,} images ({_some(background)}). "
            "Their detections count as wrong."
        )
        pairing = np.where(empty, len(truth.images.names) + empty.cumsum() - 1, pairing)
    if unknown := list(compress(images.names, pairing == UNKNOWN)):
        warnings.append(f"Left out, as the truth lacks them: {len(unknown):,} images ({_some(unknown)}).")
    if unseen:
        warnings.append(
            f"Labelled images without predictions: {len(unseen):,} ({_some(unseen)}). "
            "Their objects count as missed."
        )
    return pairing


def _among_photos(images: Labels, truth: Truth) -> np.ndarray | bool:
    """Which images are of the labels' split. The folder of its photos tells, if there is one."""
    photos = [same[0].name for same in truth.photos_by_stem().values()]
    if (_by_name(truth.images.names, photos, True) == UNKNOWN).mean() > 0.5:
        return True
    return np.any([_by_name(names, photos, True) != UNKNOWN for names in (images.names, *images.aliases)], 0)


def _categories(
    labels: list[Any],
    categories: Labels,
    category_ids: str | Sequence[Any] | None,
    hits: np.ndarray,
    warnings: list[str],
) -> np.ndarray:
    """By id or by name. Ids can all exist and still mean other things, which `hits` would show: the
    class and the category of each detection that lies on an object."""
    ids, names = categories.names, (categories.aliases or [categories.names])[0]
    table = _lookup(map(_key, ids), (str(name).strip().casefold() for name in names))

    def read(listed: Sequence[Any] | None) -> np.ndarray:
        renamed = {} if listed is None else {str(k): _key(name) for k, name in enumerate(listed)}
        keys = (_key(label) if listed is None else renamed.get(_key(label), "") for label in labels)
        return np.array([table.get(key, table.get(key.casefold(), UNKNOWN)) for key in keys])

    def agreement(positions: np.ndarray) -> float:
        return np.mean(positions[hits[:, 0]] == hits[:, 1])

    if isinstance(category_ids, str) and category_ids != "sorted":
        raise InputError(Argument("category_ids"), f"must be 'sorted' or a list, not {category_ids!r}")
    positions = read(ids if isinstance(category_ids, str) else category_ids)
    # Counted from 0; from 0 without a leading background category; from 1.
    numberings = [ids, ids[1:], [ids[0], *ids]]
    if all(type(number) is int and 0 <= number < 10_000 for number in ids):  # a table lacks unseen classes
        numberings += [[0, *range(ids[-1] + 1)], [*range(1, ids[-1] + 1)]]
    likely = max(numberings, key=lambda listed: agreement(read(listed)))
    if agreement(read(likely)) > max(agreement(positions), 0.3):
        raise InputError(
            f"category ids do not match: the predicted classes ({_some(labels)}) number the truth's "
            f"categories ({_some(ids)}) by position. Pass",
            Option("category_ids", "sorted" if likely is ids else likely),
        )
    if positions.max() == UNKNOWN and names == ids and not any(_key(label).isdigit() for label in labels):
        raise InputError(
            f"category ids do not match: the predictions have {_some(labels)}, and the truth {_some(ids)}. "
            "If its classes are numbered, read it with their",
            Option("names"),
        )
    if agreement(positions) < 0.05:
        listed = _some(ids) if names == ids else f"ids {_some(ids)}; names {_some(names)}"
        raise InputError(
            f"category ids do not match: the boxes lie on the objects, but have other classes "
            f"({_some(labels)}) than the truth ({listed}). "
            "List the category of class 0, 1, 2, ... with",
            Option("category_ids"),
        )
    if unknown := list(compress(labels, positions == UNKNOWN)):
        warnings.append(f"Left out, as the truth lacks them: {len(unknown):,} classes ({_some(unknown)}).")
    return positions
