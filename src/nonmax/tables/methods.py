"""Running a method on predictions, and saying what it does to their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import nonmax
from nonmax._cpu.threads import spread
from nonmax.detections import Detections
from nonmax.tables.columns import BOX_WIDTHS, Columns
from nonmax.tables.predictions import Predictions

METHODS = ("nms", "soft", "soft-linear", "soft-matrix", "merge", "merge-weighted", "stitch", "fuse")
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
            raise ValueError(f"method={self.method!r} is none of {', '.join(METHODS)}")
        if self.sigma is not None and self.method not in ("soft", "soft-matrix"):
            raise ValueError("sigma= goes with method='soft'")
        if (self.weights is not None or self.conf_type is not None) and self.method != "fuse":
            raise ValueError("weights= and conf_type= go with method='fuse'")

    @property
    def changes_values(self) -> bool:
        return self.method not in ("nms", "stitch")

    def changed_columns(self, columns: Columns) -> list[str]:
        box = () if self.method.startswith("soft") else columns.box
        return [columns.score, *box] if self.changes_values else []

    def arguments(self, predictions: Predictions) -> dict[str, Any]:
        """The keyword arguments of the method's function."""
        options = {
            "threshold" if self.method == "stitch" else "iou_threshold": self.iou_threshold,
            "classes": None if self.class_agnostic else predictions.classes,
            "groups": predictions.groups,
            "box_format": predictions.box_format,
            **{
                name: vars(self)[name]
                for name in ("score_threshold", "max_detections", "metric", "sigma", "conf_type")
            },
        }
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
    if len(stretches) == 1 or settings.method == "fuse":  # which must see every model
        return _survivors(predictions, settings)
    parts = spread(lambda rows: _survivors(predictions.take(rows), settings), stretches)
    rows = np.concatenate([part.rows + rows.start for part, rows in zip(parts, stretches, strict=True)])
    boxes, scores = (
        [values for part in parts if (values := getattr(part, name)) is not None]
        for name in ("boxes", "scores")
    )
    return Survivors(
        rows, np.concatenate(boxes) if boxes else None, np.concatenate(scores) if scores else None
    )


def _survivors(predictions: Predictions, settings: Settings) -> Survivors:
    boxes, scores, options = predictions.boxes, predictions.scores, settings.arguments(predictions)
    family, _, variant = settings.method.partition("-")
    if family in ("merge", "fuse", "stitch") and BOX_WIDTHS[predictions.box_format] != 4:
        raise ValueError(f"method={family!r} needs upright 2-D boxes, not {predictions.box_format}")
    with predictions.placing_errors():
        if family == "nms":
            return _chosen(nonmax.nms(boxes, scores, **options), len(scores))
        if family == "stitch":
            return _chosen(nonmax.stitch(boxes, scores, _tiles(predictions), **options), len(scores))
        if family == "fuse":
            return _joined(nonmax.fuse(boxes, scores, **options, **_models(predictions, settings.weights)))
        if family == "merge":
            return _joined(nonmax.merge(boxes, scores, method=variant or "union", **options))
        rows, decayed = nonmax.soft_nms(boxes, scores, method=variant or "gaussian", **options)
        order = rows.argsort()
        return Survivors(rows[order], scores=decayed[order])


def _chosen(rows: np.ndarray, count: int) -> Survivors:
    kept = np.zeros(count, bool)
    kept[rows] = True
    return Survivors(np.flatnonzero(kept))


def _joined(detections: Detections) -> Survivors:
    """Each detection takes the row of its best member."""
    order = detections.indices.argsort()
    return Survivors(detections.indices[order], detections.boxes[order], detections.scores[order])


def _tiles(predictions: Predictions) -> np.ndarray:
    if predictions.tiles is None:
        raise ValueError(
            "stitching needs each box's tile: add the columns tile_xmin, tile_ymin, tile_xmax and tile_ymax, "
            "or name them with tile_columns="
        )
    return nonmax.convert(predictions.tiles, "xyxy", predictions.box_format)


def _models(predictions: Predictions, weights: Sequence[float] | None) -> dict[str, Any]:
    models, count = predictions.models()
    if weights is not None and count and len(weights) != count:
        raise ValueError(f"weights= needs a number for each of the {count} models, not {len(weights)}")
    return {"models": models, "weights": np.ones(count) if weights is None else weights}
