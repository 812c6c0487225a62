"""Running a method on predictions, and saying what it does to their table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import nonmax
from nonmax._api.methods import METHODS, Outcome
from nonmax._api.point_nms import point_nms
from nonmax._core.errors import InputError, Option
from nonmax._core.threads import parallel_map
from nonmax.tables._columns import Columns, Hints
from nonmax.tables._predictions import Predictions
from nonmax.tables._shapes import geometries
from nonmax.tables._tiling import in_scene

BATCH = 20_000  # rows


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
    radius: float | None = None
    sigmas: float | Sequence[float] | None = None
    shift: bool = False
    tile_size: float | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(Option("method", self.method), f"is none of {', '.join(METHODS)}")
        for owner, method in METHODS.items():
            for option in method.takes:
                if vars(self)[option] is not None and option not in METHODS[self.method].takes:
                    raise InputError(Option(option), "goes with", Option("method", owner))

    @property
    def changes_shapes(self) -> bool:
        return self.shift or "boxes" in METHODS[self.method].changes

    @property
    def unites_tiles(self) -> bool:
        """Whether images that are named as tiles count as their scene."""
        return self.shift or self.tile_size is not None or METHODS[self.method].needs == "tiles"

    def completing(self, hints: Hints) -> Hints:
        """`hints`, with what these options say of the columns."""
        box_format = hints.box_format or (None if self.radius is None else "point")
        return replace(hints, box_format=box_format, class_agnostic=self.class_agnostic)

    def changed_columns(self, columns: Columns) -> list[str]:
        """The columns whose cells may change."""
        scores = [columns.score] if columns.score and METHODS[self.method].changes else []
        shapes = [*columns.box, *columns.describing] * self.changes_shapes
        return scores + shapes + [*columns.groups] * self.shift

    def arguments(self, predictions: Predictions) -> dict[str, Any]:
        """The keyword arguments of the method's function."""
        method = METHODS[self.method]
        options = {
            method.threshold: self.iou_threshold,
            "classes": None if self.class_agnostic else predictions.classes,
            "groups": predictions.groups,
            "box_format": predictions.box_format,
        }
        for name in ("score_threshold", "max_detections", "metric", *method.takes):
            options[name] = vars(self)[name]
        if method.needs:
            options |= (_tiles if method.needs == "tiles" else _models)(predictions, self)
        return {name: value for name, value in options.items() if value is not None}


@dataclass(frozen=True, eq=False)
class Survivors:
    """The rows that stay, in input order, with their new shapes and scores if there are any."""

    rows: np.ndarray
    boxes: np.ndarray | None = None  # in the format of the input
    scores: np.ndarray | None = None  # NaN where a row only passes through
    shifted: bool = False  # from the coordinates of tiles to those of their scene

    def __getitem__(self, part: np.ndarray | slice) -> "Survivors":
        boxes, scores = (None if values is None else values[part] for values in (self.boxes, self.scores))
        return Survivors(self.rows[part], boxes, scores, self.shifted)

    def between(self, start: int, stop: int) -> "Survivors":
        """Those among the rows `start` to `stop`, counted from `start`."""
        part = self[slice(*self.rows.searchsorted([start, stop]))]
        return replace(part, rows=part.rows - start)

    @property
    def are_unchanged(self) -> bool:
        return self.boxes is None and self.scores is None


def survivors(
    predictions: Predictions, settings: Settings, on_progress: Callable[[int], None] = lambda rows: None
) -> Survivors:
    """Run the method. `on_progress` hears of each further number of rows that is done."""
    given, scene = as_taken(predictions.present(), settings)
    kept = _in_batches(scene, settings, on_progress)
    if kept.boxes is not None and scene.box_format != given.box_format:
        kept = replace(kept, boxes=geometries().polygons_of(nonmax.convert(kept.boxes, "xyxy", "xyxyxyxy")))
    if settings.shift:
        kept = replace(kept, boxes=given.boxes[kept.rows] if kept.boxes is None else kept.boxes, shifted=True)
    return with_absent(kept, predictions)


def as_taken(predictions: Predictions, settings: Settings) -> tuple[Predictions, Predictions]:
    """The predictions in their scene, and the same as the method gets them."""
    _refuse_options(predictions, settings)
    given = scene = in_scene(predictions, settings)
    method, needs_boxes = METHODS[settings.method], settings.metric in ("giou", "diou", "ciou")
    if needs_boxes or "boxes" in method.changes or not method.accepts(scene.box_format):
        scene = scene.upright()  # rectangles are boxes, and what is made of them is a box too
    return given, scene


def with_absent(kept: Survivors, predictions: Predictions) -> Survivors:
    """The survivors of `predictions.present()` in the whole table, where the other rows pass through."""
    if predictions.absent is None:
        return kept
    present, others = np.flatnonzero(~predictions.absent), np.flatnonzero(predictions.absent)
    passing = Survivors(
        others, predictions.boxes[others], np.full(len(others), np.nan, predictions.scores.dtype)
    )
    both = _joined([replace(kept, rows=present[kept.rows]), passing])
    return both[both.rows.argsort()]


def _joined(parts: list[Survivors]) -> Survivors:
    boxes, scores = (
        None if values[0] is None else np.concatenate(values)
        for values in zip(*((part.boxes, part.scores) for part in parts), strict=True)
    )
    return Survivors(np.concatenate([part.rows for part in parts]), boxes, scores, parts[0].shifted)


def _in_batches(
    predictions: Predictions, settings: Settings, on_progress: Callable[[int], None]
) -> Survivors:
    """Images are independent, and faster a few at a time, in a core's cache."""
    batches = predictions.batches(BATCH)
    if len(batches) == 1 or METHODS[settings.method].needs == "models":  # which must see them all
        return _survivors(predictions, settings)

    def run(rows: slice) -> Survivors:
        kept = _survivors(predictions.take(rows), settings)
        on_progress(rows.stop - rows.start)
        return replace(kept, rows=rows.start + kept.rows)

    return _joined(parallel_map(run, batches))


def _survivors(predictions: Predictions, settings: Settings) -> Survivors:
    with predictions.placing_errors():
        rows, boxes, scores = _outcome(predictions, settings)
    return Survivors(np.sort(rows)) if scores is None else Survivors(rows, boxes, scores)[rows.argsort()]


def _outcome(predictions: Predictions, settings: Settings) -> Outcome:
    method, box_format = METHODS[settings.method], predictions.box_format
    options = settings.arguments(predictions)
    if box_format not in ("point", "keypoints"):
        if not method.accepts(box_format):
            raise InputError(
                Option("method", settings.method),
                f"is not for the shape {box_format}. If the rows also have upright boxes, name them with",
                Option("box_columns"),
            )
        return method.run(predictions.boxes, predictions.scores, **options)
    del options["box_format"]
    if box_format == "point":
        return Outcome(point_nms(predictions.boxes, predictions.scores, settings.radius or 0, **options))
    if "iou_threshold" in options:
        options["threshold"] = options.pop("iou_threshold")
    sigmas = None if settings.sigmas is None else np.squeeze(settings.sigmas)  # a list of one is for all
    return Outcome(nonmax.keypoint_nms(predictions.boxes, predictions.scores, sigmas=sigmas, **options))


def _refuse_options(predictions: Predictions, settings: Settings) -> None:
    """Refuse an option that these shapes or scores would quietly ignore."""
    box_format, method = predictions.box_format, METHODS[settings.method]
    if box_format == "point" and settings.radius is None:
        raise InputError(
            "these are points: say within what distance two are one object, with",
            Option("radius"),
            "; if the rows have boxes, name their",
            Option("box_columns"),
        )
    for option, owner in [("radius", "point"), ("sigmas", "keypoints")]:
        if vars(settings)[option] is not None and box_format != owner:
            raise InputError(Option(option), f"is for the shape {owner}, not {box_format}")
    foreign = {"point": ["method", "metric", "iou_threshold"], "keypoints": ["method", "metric"]}
    for option in foreign.get(box_format, []):
        if vars(settings)[option] != vars(Settings())[option]:
            raise InputError(Option(option, vars(settings)[option]), f"is not for the shape {box_format}")
    if method.function == "soft_nms" and settings.score_threshold is None:  # whose default would drop them
        for row in np.flatnonzero(predictions.scores < 0)[:1].tolist():
            raise InputError(
                f"the score is {predictions.scores[row]:g}, but",
                Option("method", settings.method),
                "needs scores from 0 up. To drop the rows with lower ones, pass",
                Option("score_threshold", 0),
            ).at(predictions.place(row))


def _tiles(predictions: Predictions, settings: Settings) -> dict[str, Any]:
    tiles = predictions.tiles_as_taken if len(predictions) else np.empty((0, 4))  # no rows name any tiles
    if tiles is None:
        columns = "add the columns tile_xmin, tile_ymin, tile_xmax and tile_ymax, or name them with"
        raise InputError(
            Option("method", settings.method), f"needs each box's tile: {columns}", Option("tile_columns")
        )
    return {"tiles": tiles}


def _models(predictions: Predictions, settings: Settings) -> dict[str, Any]:
    (models, count), weights = predictions.models(), settings.weights
    if weights is not None and count and len(weights) != count:
        raise InputError(
            Option("weights"), f"needs a number for each of the {count} models, not {len(weights)}"
        )
    return {"models": models, "weights": np.ones(count) if weights is None else weights}
