"""Why a method kept, removed, merged or decayed each row."""

import inspect
from typing import Any

import numpy as np

import nonmax
from nonmax._api.explanation import SENTENCES
from nonmax._api.explanation import Explanation as Explanation
from nonmax._api.methods import METHODS
from nonmax._api.reasons import Case, find_verdicts
from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs, to_numpy
from nonmax._core.candidates import box_candidates
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.validation import read_choice, read_threshold


@outside_graphs
def explain(
    boxes: First[Array],
    scores: ArrayLike,
    iou_threshold: float | None = None,
    *,
    method: str = "nms",
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
    **options: Any,
) -> Explanation[Array]:
    """Run a method, and give the reason why each row was kept, removed, merged, fused, joined or decayed.

    Args:
        method: "nms", "soft", "soft-linear", "soft-matrix", "merge", "merge-weighted", "stitch", "join"
            or "fuse".
        iou_threshold, score_threshold: None is the default of the method's function.
        boxes, scores, classes, groups, max_detections, box_format, metric: As for `nms`.
        options: That function's other arguments, such as `sigma`, `tiles` or `models`.

    Examples:
        >>> explain([[0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10]], [0.9, 0.8, 0.7])
        box    score  status
          0      0.9  kept: no better box that was kept overlaps it
          1      0.8  removed by box 0: their overlap, 0.54, is over 0.5
          2      0.7  kept: it overlaps box 1 by 0.54, but that box was itself removed
        2 of 3 kept
    """
    chosen = METHODS[read_choice(method, "method", METHODS)]
    arguments = _arguments(method, iou_threshold, {**options, "score_threshold": score_threshold})
    arguments |= {"classes": classes, "groups": groups, "box_format": box_format, "metric": metric}
    threshold = read_threshold(arguments[chosen.threshold], chosen.threshold)
    lowest = arguments["score_threshold"]
    found = box_candidates(boxes, scores, classes, groups, lowest, max_detections, box_format, metric)
    result = chosen.call(boxes, scores, **arguments)
    survivors, shapes, final = chosen.outcome(result)
    survivors = to_numpy(survivors, "indices")
    indices = found.limited(survivors)
    verdicts = find_verdicts(Case(chosen, found, boxes, threshold, arguments, result, survivors, indices))

    places, new_scores = (
        np.full(len(found.scores) + 1, -1, np.int64),
        found.scores.copy(),
    )  # the last place is for -1
    places[indices] = np.arange(len(indices))
    within = np.flatnonzero(places[survivors] >= 0)
    if final is not None:
        new_scores[indices] = to_numpy(final, "scores")[within]
    return Explanation(
        indices=like(boxes, indices),
        kept=like(boxes, places[:-1] >= 0),
        reason=np.array(list(SENTENCES), object)[verdicts.reason],
        other=like(boxes, verdicts.other),
        overlap=like(boxes, verdicts.overlap),
        scores=like(boxes, found.scores.copy()),
        threshold=threshold,
        method=method,
        new_scores=like(boxes, new_scores),
        boxes=None if shapes is None else shapes[within],
        assignment=like(boxes, places[verdicts.into]),
    )


def _arguments(name: str, iou_threshold: float | None, options: dict[str, Any]) -> dict[str, Any]:
    """The method's own arguments: as given, or else by its function's defaults."""
    method, given = METHODS[name], {key: value for key, value in options.items() if value is not None}
    own = [method.threshold, "score_threshold", *method.takes, *filter(None, [method.needs])]
    for key in given.keys() - own:
        owners = [
            other for other, kind in METHODS.items() if key in (kind.threshold, kind.needs, *kind.takes)
        ]
        if not owners:
            raise TypeError(f"explain() got an unexpected keyword argument {key!r}")
        raise InputError(Argument(key), "goes with", Option("method", owners[0]), f", not {name!r}")
    if method.needs and method.needs not in given:
        raise InputError(Argument(method.needs), "is needed by", Option("method", name), ", one for each box")
    if iou_threshold is not None and given.setdefault(method.threshold, iou_threshold) != iou_threshold:
        raise InputError(
            Argument("iou_threshold"), "is another name for", Option(method.threshold), ": pass one"
        )
    parameters = inspect.signature(getattr(nonmax, method.function)).parameters
    return {key: given.get(key, parameters[key].default) for key in own}
