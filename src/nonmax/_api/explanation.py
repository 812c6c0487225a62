"""What `explain` returns, and its words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from nonmax._core.arrays import Array, to_numpy

SENTENCES = {
    "overlapped": "removed by {other}: their overlap, {overlap}, is over {threshold}",
    "low_score": "dropped: its score is under the score threshold",
    "over_limit": "dropped: it survived, but is past max_detections",
    "merged": "merged into {other}: their overlap, {overlap}, is over {threshold}",
    "fused": "fused with {other}, which it overlaps by {overlap}",
    "joined": "joined with {other}: it matches another tile's view of that object by {overlap}",
    "decayed_out": "dropped: decayed under the score threshold, most by {other} (overlap {overlap})",
    "no_weight": "dropped: its model weighs 0",
    "alone": "kept: no better box that was kept overlaps it",
    "low_overlap": "kept: its overlap with {other} is only {overlap}, not over {threshold}",
    "other_class": "kept: it overlaps {other} by {overlap}, but their classes differ",
    "rival_removed": "kept: it overlaps {other} by {overlap}, but that box was itself removed",
    "decayed": "kept: decayed, most by {other} (overlap {overlap})",
    "undecayed": "kept: it overlaps {other} by {overlap}, but that box is itself overlapped as much",
    "leads": "kept: it stands for {members}",
    "unmatched": "kept: it overlaps {other} by {overlap}, but they were taken for different objects",
    "cut": "kept: its object ends at a tile's border, and no tile saw the rest",
}
OF_POINTS = SENTENCES | {
    "overlapped": "removed by {other}: their distance, {overlap}, is within {threshold}",
    "alone": "kept: no better point that was kept is within {threshold} of it",
    "other_class": "kept: it is only {overlap} from {other}, but their classes differ",
    "rival_removed": "kept: it is only {overlap} from {other}, but that point was itself removed",
}
REASONS = {reason: code for code, reason in enumerate(SENTENCES)}
PRINTED_ROWS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Generic[Array]):
    """The status of each of N rows, in input order. It prints as a table.

    Attributes:
        indices: (K,) the row behind each of the method's results, best first.
        kept: (N,) booleans.
        reason: (N,) strings, always NumPy. Of a row that went: "overlapped", "low_score", "over_limit",
            "merged", "fused", "joined", "decayed_out" or "no_weight". Of one that stayed: "alone",
            "low_overlap", "other_class", "rival_removed", "decayed", "undecayed", "leads", "unmatched"
            or "cut".
        other: (N,) the row that the reason speaks of, or -1. For "leads", the best of its other members.
        overlap: (N,) the overlap with it, or 0. For "joined", that by which the row was matched.
        scores: (N,) as given.
        threshold: The overlap threshold.
        method: Its name.
        box_format: As given. For "point", `overlap` holds distances and `threshold` is the radius.
        new_scores: (N,) a kept row's score in the result; of the others, as given.
        boxes: The K results' shapes, if the method makes any; else None.
        assignment: (N,) the result that each row is, went into or was removed by: its place, or -1.
    """

    indices: Array
    kept: Array
    reason: np.ndarray
    other: Array
    overlap: Array
    scores: Array
    threshold: float
    method: str
    box_format: str
    new_scores: Array
    boxes: Any
    assignment: Array

    def __len__(self) -> int:
        return len(self.reason)

    def sentences(self, names: Sequence[object] | None = None) -> list[str]:
        """A sentence for each row. `names` says what to call each instead of "box 3"."""
        return self._sentences(slice(None), names)

    def _sentences(self, rows: slice, names: Sequence[object] | None) -> list[str]:
        places = to_numpy(self.assignment, "assignment")
        sizes = np.bincount(places + 1)[places[rows] + 1]
        columns = self.reason, self.other, self.overlap, self.scores, self.new_scores
        noun, wording = ("point", OF_POINTS) if self.box_format == "point" else ("box", SENTENCES)
        sentences = []
        for reason, other, overlap, score, new, size in zip(
            *(column[rows].tolist() for column in columns), sizes.tolist(), strict=True
        ):
            name = f"{noun} {other}" if names is None else names[other]
            sentence = wording[reason].format(
                other=name,
                members=f"{name} and {size - 2:,} more" if size > 2 else name,
                overlap=_beside(overlap, self.threshold),
                threshold=f"{self.threshold:g}",
            )
            sentences.append(sentence if new == score else f"{sentence}; it now scores {_beside(new, score)}")
        return sentences

    def __repr__(self) -> str:
        scores, sentences = to_numpy(self.scores, "scores"), self._sentences(slice(PRINTED_ROWS), None)
        lines: list[str] = [f"{row:3} {scores[row]:8.3g}  {text}" for row, text in enumerate(sentences)]
        if len(self) > PRINTED_ROWS:
            lines.append(f"... and {len(self) - PRINTED_ROWS:,} more: see sentences()")
        return "\n".join(["box    score  status", *lines, f"{len(self.indices):,} of {len(self):,} kept"])


def _beside(value: float, mark: float) -> str:
    """With as many digits as it takes to see on which side of the mark it lies, and that it is not 0."""
    for digits in range(2, 17):
        shown = float(f"{value:.{digits}g}")
        if (shown > mark, shown < mark) == (value > mark, value < mark):
            return f"{shown:.{max(digits, 6)}g}"  # so that 120 is not 1.2e+02
    return repr(value)
