"""The labelled objects as the kind of shape that the detections are, and their overlaps with those."""

from dataclasses import replace
from typing import Any

import numpy as np

from nonmax._api.methods import TILED
from nonmax._core.box_formats import BOX_FORMATS, METRICS, UPRIGHT
from nonmax._core.boxes import bounds_of, outlines_of, to_shapes
from nonmax._core.errors import InputError, Option
from nonmax._core.kinds.kind import as_objects
from nonmax._core.outlines import Outlines
from nonmax._cpu.methods.evaluation import touching
from nonmax._cpu.methods.pairwise import chosen_pairs
from nonmax.tuning import _segmentations as segmentations
from nonmax.tuning._trials import DetectorOutput
from nonmax.tuning._truth import Truth


class Objects:
    """Upright detections meet boxes, masks meet masks, and all other outlines are compared as polygons."""

    def __init__(self, truth: Truth, given: DetectorOutput, warnings: list[str]) -> None:
        self.image, self.crowd = truth.images.codes, truth.crowd
        self.given, self.box_format, self.warnings = given, given.box_format, warnings
        kind = BOX_FORMATS[given.box_format].shape
        if given.box_format in TILED and truth.box_format in TILED:  # both lie in a picture
            self.box_format = {"upright": "xyxy", "mask": "mask"}.get(kind, "polygon")
            self.boxes = self._planar(truth, self._scale(truth, given))
        elif given.box_format == truth.box_format:
            self.boxes = truth.boxes
        else:
            raise InputError(
                f"the predictions are {given.box_format}, but the truth is {truth.box_format}. "
                "If it also has shapes like theirs, read it with their",
                Option("box_columns"),
            )
        self.bounds = bounds_of(self.boxes, self.box_format)
        if kind == "mask" and given.tiles is not None:  # tiles without detections are missing from the scene
            self.boxes, masks = np.split(
                segmentations.padded(np.append(self.boxes, given.boxes)), [len(self.image)]
            )
            self.given = replace(given, boxes=masks)

    def _scale(self, truth: Truth, given: DetectorOutput) -> np.ndarray:
        """(objects, 2): from the truth's units to the predictions'. Stretching changes no overlap."""
        labelled, predicted = (_furthest(side.boxes, side.box_format) for side in (truth, given))
        if not min(labelled, predicted) <= 2 < max(labelled, predicted) / 4:  # a box may stick out
            return np.ones((len(self.image), 2))
        fractions = "labels" if labelled < predicted else "predicted boxes"
        sizes = truth.sizes(f"the {fractions} are fractions of the image")
        self.warnings.append(f"The {fractions} are fractions of the image: scaled by the images' sizes.")
        return sizes if labelled < predicted else 1 / sizes

    def _planar(self, truth: Truth, scale: np.ndarray) -> Any:
        if self.box_format == "xyxy":
            if truth.box_format not in UPRIGHT:
                self.warnings.append(
                    "The predictions are upright boxes: scored on the box around each label."
                )
            return bounds_of(truth.boxes, truth.box_format) * np.tile(scale, 2)
        if truth.segmentations is None and truth.box_format in UPRIGHT:
            self.warnings.append(
                "The labels are upright boxes, and the predictions' own shapes are scored against them. "
                "If the objects do not fill their boxes, every figure is too low."
            )
        parts = (
            truth.boxes if truth.box_format == "mask" else segmentations.checked(truth.segmentations or [])
        )
        if self.box_format == "mask" and len(parts):
            needed = any(isinstance(part, list) for part in parts)
            return as_objects(
                [*map(segmentations.as_mask, parts, self._mask_sizes(truth))] if needed else parts
            )
        outlines = (
            segmentations.as_outlines(parts) if len(parts) else outlines_of(truth.boxes, truth.box_format)
        )
        points = outlines.points * np.repeat(scale, np.diff(outlines.rings[outlines.shapes]), axis=0)
        outlines = Outlines(points, outlines.rings, outlines.shapes)
        if self.box_format == "mask":
            sizes = enumerate(self._mask_sizes(truth))
            return as_objects([segmentations.filled(outlines.rings_of(row), size) for row, size in sizes])
        return outlines

    def _mask_sizes(self, truth: Truth) -> np.ndarray:
        """The width and height at which each labelled outline is filled."""
        if len(truth.images.names) == 1 and truth.stated_sizes is None:
            return np.tile(self.given.boxes[0]["size"][::-1], (len(self.image), 1))
        return truth.sizes("the predictions are masks")

    def comparable(self, boxes: Any, image: np.ndarray) -> np.ndarray:
        """Which detections could be of their image: a mask only if it has the size of the labelled ones."""
        if self.box_format != "mask":
            return np.ones(len(image), bool)
        sizes = dict(zip(self.image.tolist(), (list(mask["size"]) for mask in self.boxes), strict=True))
        pairs = zip(image.tolist(), (list(mask["size"]) for mask in boxes), strict=True)
        return np.array([sizes.get(position, size) == size for position, size in pairs], bool)

    def pairs(
        self, boxes: Any, bounds: np.ndarray, labelled: np.ndarray, found: np.ndarray
    ) -> tuple[Any, ...]:
        """The detection, object and overlap of each pair in one cell that could match, in that order.

        `labelled` and `found` are their cells. A crowd's overlap is the share of the detection inside it.
        """
        bounds = np.concatenate([self.bounds, bounds])
        if self.box_format == "polygon":
            both = self.boxes + outlines_of(boxes, self.given.box_format)
        else:
            both = bounds if self.box_format == "xyxy" else np.concatenate([self.boxes, boxes])
        shapes = to_shapes(both, self.box_format)
        cells, count = np.concatenate([labelled, found]), len(labelled)
        rows = np.flatnonzero(np.isin(cells, labelled)).astype(np.uint32)
        detections, objects = touching(bounds, cells, rows, count).T.copy()
        overlaps, crowd = _overlaps(shapes, objects, detections + count, "iou"), self.crowd[objects]
        if crowd.any():
            regions, on = objects[crowd], detections[crowd] + count
            sizes = _measures(both, shapes, self.box_format)
            smaller = np.minimum(sizes[regions], sizes[on])
            overlaps[crowd] = _overlaps(shapes, regions, on, "ios") * (
                smaller / np.where(smaller, sizes[on], 1)
            )
        close = np.flatnonzero(overlaps >= 0.5)
        close = close[np.lexsort([objects[close], detections[close]])]
        return detections[close], objects[close], overlaps[close]


def _overlaps(shapes: Any, first: np.ndarray, second: np.ndarray, metric: str) -> np.ndarray:
    out = np.zeros(len(first))
    chosen_pairs(shapes, first, second, METRICS[metric], out)
    return out


def _measures(given: Any, shapes: Any, box_format: str) -> np.ndarray:
    """Each shape's length, area or volume."""
    if box_format in ("polygon", "mask"):
        return shapes.areas
    sides = given[:, 3:6] if box_format == "cxcyczlwh_rad" else np.subtract(*np.hsplit(given, 2)[::-1])
    return sides.prod(1, float)


def _furthest(boxes: Any, box_format: str) -> float:
    return np.inf if box_format == "mask" else float(np.abs(bounds_of(boxes, box_format)).max())
