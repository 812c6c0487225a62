"""The checked input of any method of suppression."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.arrays import ArrayLike
from nonmax._core.boxes import box_error, read_kind, read_metric
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.kinds.frames import tightened
from nonmax._core.labels import NO_LABELS, join_labels, places_within, read_labels
from nonmax._core.regions import by_region
from nonmax._core.validation import (
    FLOAT64,
    NO_LIMIT,
    read_column,
    read_limit,
    read_reals,
    read_score_threshold,
)
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.checks import passing_rows, to_weights
from nonmax._cpu.shapes import TURNED_FROM, AnyShapes


class Candidates(NamedTuple):
    """Shapes with their scores and labels. Nothing changes it, or its arrays, once it is made."""

    shapes: Any  # of any kind: each kernel declares those that it takes
    metric: int
    scores: np.ndarray
    score_threshold: float
    rows: np.ndarray  # those that pass the score threshold, rising
    classes: np.ndarray  # codes, or NO_LABELS
    groups: np.ndarray  # likewise
    labels: np.ndarray  # equal for the shapes that may meet: of one class and group, and not worlds apart
    limit: int  # of the results of each group

    def rule(self, threshold: float) -> Rule:
        """For the methods that need each overlap as a number."""
        return Rule(threshold, self.metric, False)

    def without_limit(self) -> "Candidates":
        return self if self.limit == NO_LIMIT else self._replace(limit=NO_LIMIT)

    def limited(self, kept: np.ndarray) -> np.ndarray:
        """The first `limit` of each group among the rows `kept`."""
        if self.limit >= len(kept):
            return kept
        return kept[places_within(self.groups[kept]) < self.limit] if len(self.groups) else kept[: self.limit]

    def as_weights(self, function: str) -> np.ndarray:
        """The scores as float64, for a method that multiplies them."""
        weights, row = to_weights(self.scores, self.rows)
        if row >= 0:
            cause = f", but {function} needs finite scores from 0 up: if these are logits, apply a sigmoid"
            raise InputError(Argument("scores"), f"has {self.scores[row]}", Row(row), cause)
        return weights


def read_candidates(
    shapes: AnyShapes,
    metric: int,
    scores: ArrayLike,
    classes: ArrayLike | None,
    groups: ArrayLike | None,
    score_threshold: float | None,
    max_detections: int | None,
    shape_error: Callable[[int], Exception] = AssertionError,
) -> Candidates:
    """`shape_error` says what is wrong with a row whose bounds are no box, if a shape can have such."""
    count, limit = len(shapes.bounds), read_limit(max_detections)
    values = read_column(read_reals(scores, "scores"), "scores", count)
    lowest = read_score_threshold(score_threshold, values if values.dtype is FLOAT64 else scores)
    classes = NO_LABELS if classes is None else read_labels(classes, "classes", count)
    groups = NO_LABELS if groups is None else read_labels(groups, "groups", count)
    rows, bad = passing_rows(shapes.bounds, values, lowest)
    if bad < 0:
        labels = by_region(join_labels(classes, groups), shapes.bounds, rows)
        return Candidates(shapes, metric, values, lowest, rows, classes, groups, labels, limit)
    if np.isnan(values[bad]):
        raise InputError(
            Argument("scores"), "has NaN", Row(bad), ", which has no rank: did the model overflow?"
        )
    raise shape_error(bad)


def box_candidates(
    boxes: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
    name: str = "boxes",
    strict: bool = True,
) -> Candidates:
    """Unless `strict`, rows are judged only one by one."""
    kind = read_kind(box_format)
    given, code = kind.read(boxes, name), read_metric(metric, kind)
    shapes = kind.shapes(given, metric)
    if kind.may_slant and len(given) >= TURNED_FROM:
        shapes = tightened(shapes, given, kind.outlines)
    found = read_candidates(
        shapes,
        code,
        scores,
        classes,
        groups,
        score_threshold,
        max_detections,
        lambda row: box_error(given, box_format, row, name),
    )
    if strict:
        kind.check_together(given, shapes, found.rows, found.groups, name)
    return found
