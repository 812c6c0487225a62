"""The checked input of any method of suppression, and the steps that all methods share."""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

import numpy as np

from nonmax._arrays import Array
from nonmax._cpu.blocks import Rule
from nonmax._cpu.doubt import Fates, settle_part
from nonmax._cpu.greedy import suppress
from nonmax._cpu.overlap import IOU
from nonmax._cpu.ranking import best_first, gathered, ranked
from nonmax._cpu.screening import first_unusable, screen
from nonmax._cpu.shapes import Shapes, Upright
from nonmax._cpu.strips import cut, rows_in
from nonmax._cpu.threads import spread
from nonmax._formats import UPRIGHT, box_fault, read_boxes, read_metric, to_shapes
from nonmax._inputs import (
    NO_LABELS,
    NO_LIMIT,
    join_labels,
    read_column,
    read_floor,
    read_labels,
    read_limit,
    read_reals,
)

Result = TypeVar("Result")
BATCH = 1 << 14  # rows: enough to hide the cost of a call, few enough to stay in a core's cache
NO_REMOVERS = np.empty(0, np.int64)


class Candidates:
    """Shapes with their scores and labels. `rows` are those that pass the score threshold."""

    def __init__(
        self,
        shapes: Shapes,
        metric: int,
        scores: Array,
        classes: Array | None,
        groups: Array | None,
        score_threshold: float | None,
        max_detections: int | None,
        shape_fault: Callable[[int], str] = str,
    ) -> None:
        count = len(shapes.bounds)
        self.shapes, self.metric, self.limit = shapes, metric, read_limit(max_detections)
        self.scores = read_column(read_reals(scores, "scores"), "scores", count)
        self.floor = read_floor(score_threshold, scores)
        self.classes = NO_LABELS if classes is None else read_labels(classes, "classes", count)
        self.groups = NO_LABELS if groups is None else read_labels(groups, "groups", count)
        self.labels = join_labels(self.classes, self.groups)
        self.rows, fault = screen(shapes.bounds, self.scores, self.floor)
        if fault >= 0:
            unranked = f"scores has NaN in row {fault}, which has no rank: did the model overflow?"
            raise ValueError(unranked if np.isnan(self.scores[fault]) else shape_fault(fault))

    def survivors(
        self, threshold: float, limited: bool = True, removers: np.ndarray = NO_REMOVERS
    ) -> np.ndarray:
        """Hard NMS: the kept rows, best first. Each removed row's entry in `removers` becomes its remover."""
        decisive = self.metric == IOU and type(self.shapes) is Upright and removers is NO_REMOVERS
        rule, limit = Rule(threshold, self.metric, decisive), self.limit if limited else NO_LIMIT

        def run(rows: np.ndarray, in_all: int = NO_LIMIT) -> np.ndarray:
            return suppress(
                self.shapes, self.labels, ranked(self.scores, rows), rule, limit, in_all, removers
            )

        def run_batch(rows: np.ndarray) -> np.ndarray:
            return self._in_strips(rows, rule, removers) if self._is_vast(rows) else run(rows)

        if len(self.groups) == 0 and limit < len(self.rows) // 16:
            return run(self.rows.copy(), limit)[:limit]
        kept, *more = self.in_batches(run_batch)
        if more:
            chosen = np.zeros(len(self.scores), bool)
            chosen[np.concatenate([kept, *more])] = True
            kept = best_first(chosen, self.scores)
        return self.limited(kept) if limited else kept

    def _is_vast(self, batch: np.ndarray) -> bool:
        """Whether a batch is one contest, and too large a part of the work to leave to one core."""
        large = len(batch) >= max(2 * BATCH, len(self.rows) // 4)
        return large and (len(self.labels) == 0 or self.labels[batch[0]] == self.labels[batch[-1]])

    def _in_strips(self, rows: np.ndarray, rule: Rule, removers: np.ndarray) -> np.ndarray:
        """Each core settles a strip. The few rows left in doubt then form a part with no border."""
        crossing, settled, kept = np.zeros((3, len(self.scores)), bool)

        def settle(part: np.ndarray) -> None:
            fates = Fates(crossing, settled, kept, removers)
            settle_part(self.shapes, self.scores, NO_LABELS, part, rule, fates)

        # A strip finds one shape that removes another, but not always the first.
        strips = cut(self.shapes.bounds, rows) if removers is NO_REMOVERS else []
        spread(lambda strip: settle(rows_in(strip, self.shapes.bounds, rows, crossing)), strips)
        crossing[:] = False
        settle(rows[~settled.take(rows)] if strips else rows)
        return best_first(kept, self.scores)

    def rule(self, threshold: float) -> Rule:
        """For the methods that need each overlap as a number."""
        return Rule(threshold, self.metric, False)

    def as_weights(self, function: str) -> np.ndarray:
        """The scores as float64, for a method that multiplies them."""
        weights = self.scores.astype(np.float64)
        row = first_unusable(weights, self.rows)
        if row >= 0:
            raise ValueError(
                f"scores has {self.scores[row]} in row {row}, but {function} needs finite scores from 0 up: "
                "if these are logits, apply a sigmoid"
            )
        return weights

    def in_batches(
        self, work: Callable[[np.ndarray], Result], labels: np.ndarray | None = None, size: int = BATCH
    ) -> list[Result]:
        """`work` on batches of rows, on all cores. No label is split, and each label's rows are in order."""
        labels = self.labels if labels is None else labels
        if len(self.rows) < 2 * size or len(labels) == 0:
            return [work(self.rows.copy())]
        rows, _, edges = gathered(labels, self.rows)
        after = edges.searchsorted(np.arange(0, len(rows), size, dtype=np.uint32), side="right")
        vast = edges[after] - edges[after - 1] >= size  # such a label gets a batch of its own
        cuts = np.unique(np.concatenate([edges[after - 1], edges[after[vast]]])).tolist()
        batches = [rows[start:stop] for start, stop in pairwise([*cuts, len(rows)]) if start < stop]
        return spread(work, sorted(batches, key=len, reverse=True))

    def limited(self, kept: np.ndarray) -> np.ndarray:
        """The first `limit` of each group among the rows `kept`."""
        if len(self.groups) == 0 or self.limit >= len(kept):
            return kept[: self.limit]
        _, places, edges = gathered(self.groups, kept.astype(np.uint32))
        within = np.empty(len(kept), bool)
        within[places] = np.arange(len(kept)) - np.repeat(edges[:-1], np.diff(edges)) < self.limit
        return kept[within]


def box_candidates(
    boxes: Array,
    scores: Array,
    classes: Array | None,
    groups: Array | None,
    score_threshold: float | None,
    max_detections: int | None,
    box_format: str,
    metric: str,
) -> Candidates:
    boxes = read_boxes(boxes, box_format)
    shapes, code = to_shapes(boxes, box_format), read_metric(metric, box_format in UPRIGHT)
    options = classes, groups, score_threshold, max_detections
    return Candidates(shapes, code, scores, *options, lambda row: box_fault(boxes, box_format, row))
