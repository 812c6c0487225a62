"""Why a method kept, removed, merged or decayed each row."""

import inspect
from functools import cache
from typing import Any

import numpy as np

import nonmax
from nonmax._api.explanation import SENTENCES
from nonmax._api.explanation import Explanation as Explanation
from nonmax._api.methods import METHODS, Method
from nonmax._api.point_nms import point_candidates
from nonmax._api.reasons import EXPLAINERS, Run
from nonmax._api.tiled_masks import read_in_scene
from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import box_candidates
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.validation import read_choice, read_threshold
from nonmax._cpu.shapes.points import Points

POINT_NMS = Method("point_nms", takes=("distance",), threshold="radius")
REASON_NAMES = np.array(list(SENTENCES), object)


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
        box_format: As for `nms`; or "point", to run `point_nms` with its `radius` and `distance`.
        boxes, scores, classes, groups, max_detections, metric: As for `nms`.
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
    labels: dict[str, Any] = {"classes": classes, "groups": groups}
    options |= {"score_threshold": score_threshold}
    if box_format == "point":
        if (method, iou_threshold, metric) != ("nms", None, "iou"):
            raise InputError(
                Option("box_format", "point"),
                "takes",
                Option("radius"),
                ", and no method, threshold or metric",
            )
        chosen, arguments = POINT_NMS, _arguments(POINT_NMS, method, None, options) | labels
        found = point_candidates(boxes, scores, **arguments, max_detections=max_detections)
        given, threshold = found.shapes.points, 0.5
    else:
        arguments = _arguments(chosen, method, iou_threshold, options) | labels
        arguments |= {"box_format": box_format, "metric": metric}
        threshold = read_threshold(arguments[chosen.threshold], chosen.threshold)
        lowest = arguments["score_threshold"]
        given = read_in_scene(boxes, box_format, arguments.get("tiles"), groups)
        found = box_candidates(given, scores, classes, groups, lowest, max_detections, box_format, metric)
    run = Run(chosen, given, found, threshold, arguments, chosen.call(given, scores, **arguments))
    EXPLAINERS[chosen.function](run)
    return _explanation(run, boxes, method, box_format)


def _arguments(
    method: Method, name: str, iou_threshold: float | None, options: dict[str, Any]
) -> dict[str, Any]:
    """The method's own arguments: as given, or else by its function's defaults."""
    given = {key: value for key, value in options.items() if value is not None}
    if iou_threshold is not None and given.setdefault(method.threshold, iou_threshold) != iou_threshold:
        raise InputError(Argument("iou_threshold"), "differs from", Option("threshold"), ": pass one")
    parameters = _signature(method.function).parameters
    arguments = {key: given.pop(key, parameters[key].default) for key in _own_options(method)}
    for key in given:
        raise _misplaced(key, name)
    for key, value in arguments.items():
        if value is inspect.Parameter.empty:
            owner = Option("box_format", "point") if method is POINT_NMS else Option("method", name)
            raise InputError(Argument(key), "is needed by", owner)
    return arguments


@cache
def _signature(function: str) -> inspect.Signature:
    return inspect.signature(getattr(nonmax, function))


def _own_options(method: Method) -> list[str]:
    return [method.threshold, "score_threshold", *method.takes, *filter(None, [method.needs])]


def _misplaced(option: str, name: str) -> Exception:
    if option in _own_options(POINT_NMS):
        return InputError(Argument(option), "goes with", Option("box_format", "point"))
    for owner, method in METHODS.items():
        if option in _own_options(method):
            return InputError(Argument(option), "goes with", Option("method", owner), f", not {name!r}")
    return TypeError(f"explain() got an unexpected keyword argument {option!r}")


def _distances(points: Points, other: np.ndarray) -> np.ndarray:
    rows, distances = np.flatnonzero(other >= 0), np.zeros(len(other))
    apart = points.points[rows] - points.points[other[rows]]
    distances[rows] = np.linalg.norm(apart, 2 if points.most_squared < np.inf else np.inf, axis=1)
    return distances


def _explanation(run: Run, boxes: Any, name: str, box_format: str) -> Explanation[Any]:
    """Its arrays are of the kind that `boxes` is."""
    found = run.found
    places = np.full(len(found.scores) + 1, -1, np.int64)  # the last is for -1
    places[run.indices] = np.arange(len(run.indices))
    within = places[run.survivors] >= 0
    (_, shapes, final), new_scores = run.method.outcome(run.result), found.scores.copy()
    if final is not None:
        new_scores[run.indices] = final[within]
    return Explanation(
        indices=like(boxes, run.indices),
        kept=like(boxes, places[:-1] >= 0),
        reason=REASON_NAMES.take(run.reason),
        other=like(boxes, run.other),
        overlap=like(boxes, _distances(found.shapes, run.other) if box_format == "point" else run.overlaps()),
        scores=like(boxes, found.scores.copy()),
        threshold=float(run.arguments[run.method.threshold]),
        method=name,
        box_format=box_format,
        new_scores=like(boxes, new_scores),
        boxes=None if shapes is None else like(boxes, shapes[within]),
        assignment=like(boxes, places[run.into]),
    )
