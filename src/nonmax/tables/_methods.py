"""Running a method on predictions, and saying what it does to their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import nonmax
from nonmax._api.methods import METHODS
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.errors import InputError, Option
from nonmax._core.threads import parallel_map
from nonmax.tables._columns import Columns
from nonmax.tables._predictions import Predictions

STRETCH = 20_000  # rows


@dataclass(frozen=True)
class Settings:
    """A method and its options. None: the default of the method's own function."""

    method: str = "nms"
    iou_threshold: float | None = None
    score_threshold: float | None = None
    max_detections: int | None = None
    metric: str | None = None
    class_agnostic: bool = False
    sigma: float | None = None
    weights: Sequence[float] | None = None
    conf_type: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(Option("method", self.method), f"is none of {', '.join(METHODS)}")
        for owner, method in METHODS.items():
            for option in method.takes:
                if vars(self)[option] is not None and option not in METHODS[self.method].takes:
                    raise InputError(Option(option), "goes with", Option("method", owner))

    def changed_columns(self, columns: Columns) -> list[str]:
        names = {"scores": [columns.score], "boxes": list(columns.box)}
        return [name for changed in METHODS[self.method].changes for name in names[changed]]

    def arguments(self, predictions: Predictions) -> dict[str, Any]:
        """The keyword arguments of the method's function."""
        method = METHODS[self.method]
        options = {
            method.threshold: self.iou_threshold,
            "classes": None if self.class_agnostic else predictions.classes,
            "groups": predictions.groups,
            "box_format": predictions.box_format,
            **{
                name: vars(self)[name]
                for name in ("score_threshold", "max_detections", "metric", *method.takes)
            },
        }
        if method.needs:
            options |= _NEEDS[method.needs](predictions, self)
        return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True, eq=False)
class Survivors:
    """The rows that stay, in input order, with their new boxes and scores if the method makes any."""

    rows: np.ndarray
    boxes: np.ndarray | None = None
    scores: np.ndarray | None = None

    def between(self, start: int, stop: int) -> "Survivors":
        """Those among the rows `start` to `stop`, counted from `start`."""
        part = slice(*self.rows.searchsorted([start, stop]))
        boxes, scores = (None if values is None else values[part] for values in (self.boxes, self.scores))
        return Survivors(self.rows[part] - start, boxes, scores)

    def changes(self, columns: Columns) -> dict[str, np.ndarray]:
        """The new values of each column that has any."""
        changes = {} if self.scores is None else {columns.score: self.scores}
        if self.boxes is not None:
            changes.update(
                zip(columns.box, [self.boxes] if len(columns.box) == 1 else self.boxes.T, strict=True)
            )
        return changes


def survivors(predictions: Predictions, settings: Settings) -> Survivors:
    """Run the method. Images are independent, and faster a few at a time, in a core's cache."""
    stretches = predictions.stretches(STRETCH)
    if len(stretches) == 1 or METHODS[settings.method].needs == "models":  # which must see them all
        return _survivors(predictions, settings)
    parts = parallel_map(lambda rows: _survivors(predictions.take(rows), settings), stretches)
    rows = np.concatenate([part.rows + rows.start for part, rows in zip(parts, stretches, strict=True)])
    boxes, scores = (
        [values for part in parts if (values := getattr(part, name)) is not None]
        for name in ("boxes", "scores")
    )
    return Survivors(
        rows, np.concatenate(boxes) if boxes else None, np.concatenate(scores) if scores else None
    )


def _survivors(predictions: Predictions, settings: Settings) -> Survivors:
    method = METHODS[settings.method]
    if method.upright_only and predictions.box_format not in UPRIGHT:
        raise InputError(
            Option("method", settings.method), f"needs upright 2-D boxes, not {predictions.box_format}"
        )
    options = settings.arguments(predictions)
    with predictions.placing_errors():
        rows, boxes, scores = method.run(predictions.boxes, predictions.scores, **options)
    if scores is None:  # quicker than sorting
        kept = np.zeros(len(predictions), bool)
        kept[rows] = True
        return Survivors(np.flatnonzero(kept))
    order = rows.argsort()
    return Survivors(rows[order], None if boxes is None else boxes[order], scores[order])


def _tiles(predictions: Predictions, settings: Settings) -> dict[str, Any]:
    if predictions.tiles is None:
        columns = "add the columns tile_xmin, tile_ymin, tile_xmax and tile_ymax, or name them with"
        raise InputError(f"stitching needs each box's tile: {columns}", Option("tile_columns"))
    return {"tiles": nonmax.convert(predictions.tiles, "xyxy", predictions.box_format)}


def _models(predictions: Predictions, settings: Settings) -> dict[str, Any]:
    (models, count), weights = predictions.models(), settings.weights
    if weights is not None and count and len(weights) != count:
        raise InputError(
            Option("weights"), f"needs a number for each of the {count} models, not {len(weights)}"
        )
    return {"models": models, "weights": np.ones(count) if weights is None else weights}


_NEEDS = {"tiles": _tiles, "models": _models}
