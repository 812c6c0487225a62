"""Why each box was kept or removed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs, to_numpy
from nonmax._core.batches import BATCH, map_batches
from nonmax._core.candidates import Candidates, box_candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._core.validation import read_threshold
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.explain import closest_above
from nonmax._cpu.methods.pairwise import chosen_pairs

SENTENCES = {
    "overlapped": "removed by {other}: their overlap, {overlap}, is over {threshold}",
    "low_score": "dropped: its score is under the score threshold",
    "over_limit": "dropped: it survived, but is past max_detections",
    "alone": "kept: no better box that was kept overlaps it",
    "low_overlap": "kept: its overlap with {other} is only {overlap}, not over {threshold}",
    "other_class": "kept: it overlaps {other} by {overlap}, but their classes differ",
    "rival_removed": "kept: it overlaps {other} by {overlap}, but that box was itself removed",
}
OVERLAPPED, LOW_SCORE, OVER_LIMIT, ALONE, LOW_OVERLAP, OTHER_CLASS, RIVAL_REMOVED = range(len(SENTENCES))
PRINTED_ROWS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Generic[Array]):
    """The status of each of N boxes, in input order. It prints as a table.

    Attributes:
        indices: What `nms` returns.
        kept: (N,) booleans.
        reason: (N,) strings, always NumPy. Of a box that went: "overlapped", "low_score" or "over_limit". Of
            one that stayed: "alone", "low_overlap", "other_class" or "rival_removed".
        other: (N,) the better box that the reason speaks of, or -1.
        overlap: (N,) the overlap with it, or 0.
        scores: (N,).
        threshold: The IoU threshold.
    """

    indices: Array
    kept: Array
    reason: np.ndarray
    other: Array
    overlap: Array
    scores: Array
    threshold: float

    def __len__(self) -> int:
        return len(self.reason)

    def sentences(self, names: Sequence[object] | None = None) -> list[str]:
        """A sentence for each box. `names` says what to call each row instead of "box 3"."""
        return self._sentences(slice(None), names)

    def _sentences(self, rows: slice, names: Sequence[object] | None) -> list[str]:
        columns = (column[rows].tolist() for column in (self.reason, self.other, self.overlap))
        return [
            SENTENCES[reason].format(
                other=f"box {other}" if names is None else names[other],
                overlap=_beside(overlap, self.threshold),
                threshold=f"{self.threshold:g}",
            )
            for reason, other, overlap in zip(*columns, strict=True)
        ]

    def __repr__(self) -> str:
        rows = slice(PRINTED_ROWS)
        scores = to_numpy(self.scores, "scores")
        lines: list[str] = ["box    score  status"]
        lines += [
            f"{row:3} {scores[row]:8.3g}  {text}" for row, text in enumerate(self._sentences(rows, None))
        ]
        if len(self) > PRINTED_ROWS:
            lines.append(f"... and {len(self) - PRINTED_ROWS:,} more: see sentences()")
        return "\n".join([*lines, f"{len(self.indices):,} of {len(self):,} kept"])


def _beside(overlap: float, threshold: float) -> str:
    """With as many digits as it takes to see on which side of the threshold it lies, and that it is not 0."""
    for digits in range(2, 17):
        shown = float(f"{overlap:.{digits}g}")
        if (shown > threshold, shown < threshold) == (overlap > threshold, overlap < threshold):
            return f"{shown:.{digits}g}"
    return repr(overlap)


@outside_graphs
def explain(
    boxes: First[Array],
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Explanation[Array]:
    """Run `nms`, with the same arguments, and give the reason why each box was kept or removed.

    Examples:
        >>> explain([[0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10]], [0.9, 0.8, 0.7])
        box    score  status
          0      0.9  kept: no better box that was kept overlaps it
          1      0.8  removed by box 0: their overlap, 0.54, is over 0.5
          2      0.7  kept: it overlaps box 1 by 0.54, but that box was itself removed
        2 of 3 kept
    """
    threshold = read_threshold(iou_threshold)
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    count = len(found.scores)
    other, kept, reason = (
        np.full(count, -1, np.int64),
        np.zeros(count, bool),
        np.full(count, LOW_SCORE, np.uint8),
    )
    survivors = hard_nms(found.without_limit(), threshold, other)
    indices = found.limited(survivors)
    kept[indices], reason[found.rows], reason[survivors] = True, OVERLAPPED, OVER_LIMIT
    reason[indices], other[indices] = _why_kept(found, threshold, indices, kept)
    arrays = indices, kept, other, _overlaps(found, other, np.arange(count)), found.scores.copy()
    chosen, is_kept, others, overlaps, given = (like(boxes, array) for array in arrays)
    reasons = np.array(list(SENTENCES), object)[reason]
    return Explanation(chosen, is_kept, reasons, others, overlaps, given, threshold)


def _why_kept(
    found: Candidates, threshold: float, indices: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The reason and the other box for each of `indices`. An overlap over the threshold needs it most."""

    def closest(among: np.ndarray, labels: np.ndarray, above: float) -> np.ndarray:
        others, rule = np.full(len(kept), -1, np.int64), found.rule(above)

        def run(rows: np.ndarray) -> None:
            closest_above(found.shapes, labels, ranked(found.scores, rows), rule, kept, others)

        map_batches(run, among, labels, BATCH // 4)
        return others[indices]

    removed = closest(found.rows, found.labels, threshold)  # a box that close cannot have been kept
    visible = closest(np.flatnonzero(kept).astype(np.uint32), found.groups, 0.0)
    differs = found.classes[visible] != found.classes[indices] if len(found.classes) else False
    reason = np.where(visible < 0, ALONE, np.where(differs, OTHER_CLASS, LOW_OVERLAP))
    outranked = (removed >= 0) & (_overlaps(found, visible, indices) <= threshold)
    return np.where(outranked, RIVAL_REMOVED, reason), np.where(outranked, removed, visible)


def _overlaps(found: Candidates, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    out = np.zeros(len(worse))
    chosen_pairs(found.shapes, better, worse.astype(np.int64, copy=False), found.metric, out)
    return out
