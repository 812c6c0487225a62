"""What a method made of each row, as plain arrays, and in few words."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nonmax._api.explain import explain
from nonmax._api.methods import METHODS
from nonmax._core.arrays import ArrayLike
from nonmax._core.errors import Argument, InputError

# By the method's function: what a detection does to the other rows behind it.
VERBS = {
    "soft_nms": "decays",
    "merge": "merges",
    "fuse": "fuses",
    "join_tiles": "joins",
    "stitch": "stands for",
}
MOST_NAMED = 4  # members in a label


@dataclass(frozen=True)
class Results:
    """Of N rows and K detections."""

    scores: np.ndarray
    new_scores: np.ndarray
    indices: np.ndarray  # (K,)
    into: np.ndarray  # the kept row that each is, went into or was removed by; or -1
    decayed_by: np.ndarray  # or -1
    passing: np.ndarray  # the score threshold
    boxes: Any = None  # (K, ...) if the method makes any
    method: str = "nms"
    rule: str = ""  # "IoU threshold 0.5"
    score_threshold: float | None = None
    radius: float | None = None
    distance: str = "euclidean"

    @classmethod
    def as_given(cls, scores: np.ndarray) -> "Results":
        rows = np.arange(len(scores))
        return cls(scores, scores, np.argsort(-scores, kind="stable"), rows, rows * 0 - 1, rows >= 0)

    @property
    def took_part(self) -> np.ndarray:
        return (self.into >= 0) | (self.decayed_by >= 0)

    @property
    def verb(self) -> str:
        return VERBS.get(METHODS[self.method].function, "removes")

    @property
    def name(self) -> str:
        return "NMS" if self.method == "nms" else self.method

    def affected_by(self, row: int) -> np.ndarray:
        """Which other rows a detection removed, took in, or did most to decay."""
        return ((self.into == row) | (self.decayed_by == row)) & (np.arange(len(self.into)) != row)

    def origin(self, row: int, name: Callable[[int], str]) -> str:
        """The rows that made a detection what it is."""
        if self.decayed_by[row] >= 0:
            return f"from {self.scores[row]:.2f}, by {name(self.decayed_by[row])}"
        if self.verb in ("removes", "decays") or len(members := np.flatnonzero(self.into == row)) < 2:
            return ""
        more = f" +{len(members) - MOST_NAMED}" if len(members) > MOST_NAMED else ""
        return f"{self.verb} {', '.join(map(name, members[:MOST_NAMED]))}{more}"

    def summary(self) -> str:
        kept = f"{len(self.indices):,} kept at {self.rule}"
        if self.verb == "decays":
            return f"{kept}, {np.count_nonzero(self.decayed_by[self.indices] >= 0):,} of them decayed"
        if self.verb == "removes":
            return kept
        sizes = np.bincount(self.into[self.into >= 0])
        return f"{kept}, {(sizes > 1).sum():,} of them from {sizes[sizes > 1].sum():,} rows"


def results_of(
    given: Any, scores: ArrayLike, iou_threshold: float | None, tiles: Any, **options: Any
) -> Results:
    """The options are those of `explain`. Tiles are only drawn, unless the method needs them."""
    if "groups" in options:
        raise InputError(Argument("groups"), "is not for pictures: pass one image's boxes")
    method = METHODS.get(options.get("method", "nms"))
    if method and method.needs == "tiles":
        options["tiles"] = tiles
    explained = explain(given, scores, iou_threshold, **options)
    return Results(
        explained.scores.astype(float),
        explained.new_scores.astype(float),
        explained.indices,
        np.append(explained.indices, -1)[explained.assignment],
        np.where((explained.reason == "decayed") | (explained.reason == "decayed_out"), explained.other, -1),
        explained.reason != "low_score",
        explained.boxes,
        explained.method,
        _rule(explained.method, explained.threshold, options),
        options.get("score_threshold"),
        options.get("radius"),
        options.get("distance", "euclidean"),
    )


def _rule(method: str, threshold: float, options: dict[str, Any]) -> str:
    if options.get("radius") is not None:
        return f"radius {options['radius']:g}"
    if "sigma" in METHODS[method].takes:
        return f"sigma {options.get('sigma') or 0.5:g}"
    if METHODS[method].needs == "tiles":  # which compare only what both tiles see
        return f"overlap threshold {threshold:g}"
    metric = options.get("metric", "iou").upper().replace("IO", "Io").replace("_", " ")
    return f"{metric} threshold {threshold:g}"
