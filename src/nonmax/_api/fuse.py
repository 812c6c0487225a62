"""Weighted boxes fusion of several models' detections."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nonmax._api.clusters import cluster_detections
from nonmax._core.arrays import Array, ArrayLike, First, outside_graphs
from nonmax._core.batches import BATCH, map_batches
from nonmax._core.boxes import read_averaged_kind
from nonmax._core.candidates import box_candidates
from nonmax._core.errors import Argument, InputError
from nonmax._core.labels import factorize, read_labels
from nonmax._core.validation import read_choice, read_reals, read_threshold
from nonmax._cpu.engine.rank import number_labels
from nonmax._cpu.methods.fusion import Means, cluster, rate, weigh
from nonmax.detections import Detections

CONF_TYPES = ("avg", "max", "box_and_model_avg", "absent_model_aware_avg")


@outside_graphs
def fuse(
    boxes: First[Array],
    scores: ArrayLike,
    iou_threshold: float = 0.55,
    *,
    models: ArrayLike,
    weights: Sequence[float] | Mapping[Any, float] | None = None,
    conf_type: str = "avg",
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Detections[Array]:
    """Weighted boxes fusion of several models' detections, in any units.

    Boxes are visited by falling score times model weight. Each joins the cluster whose fused box it overlaps
    most, the earliest among equals, if by more than `iou_threshold`. The fused box is the mean of its
    members, weighted by that product.

    Args:
        boxes: Of all the models together: upright, rotated, 3-D or lidar boxes, or intervals.
        scores: (N,) from 0 up.
        models: (N,) which model found each box.
        weights: One for each model, even one that found nothing: a list for models numbered 0, 1, 2...,
            or a dict from model to weight. By default each model in `models` weighs 1. A model that
            weighs 0 is left out.
        conf_type: How a cluster is scored, as in ensemble-boxes: "avg", "max", "box_and_model_avg" or
            "absent_model_aware_avg". The score never exceeds the best score among its members.
        iou_threshold, classes, groups, score_threshold, max_detections, box_format, metric: As for `nms`.

    Returns:
        Detections in `box_format`, by falling fused score, with their `members`.

    Examples:
        >>> fused = fuse([[0, 0, 10, 10], [2, 0, 12, 10]], [0.75, 0.25], models=[0, 1])
        >>> fused.boxes, fused.scores
        (array([[ 0.5,  0. , 10.5, 10. ]]), array([0.5]))
    """
    read_choice(conf_type, "conf_type", CONF_TYPES)
    kind, threshold = read_averaged_kind(box_format), read_threshold(iou_threshold)
    given = kind.read(boxes, "boxes")
    found = box_candidates(
        given, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    models, by_model = _read_models(models, weights, len(found.scores))
    values, table = found.as_weights("fuse"), kind.to_table(given)
    voting, sums, seeds = weigh(found.rows, values, models, by_model)
    shapes, means = kind.table_shapes(table, metric), Means(table, sums, kind.quarter_turn)
    rule = found.rule(threshold)

    def run(rows: np.ndarray) -> None:
        cluster(shapes, means, found.labels, rows, rule, seeds)

    map_batches(run, voting, found.labels, BATCH // 4)
    kept = found.limited(rate(CONF_TYPES.index(conf_type), voting, seeds, values, models, by_model, sums))
    return cluster_detections(
        found, kept, seeds, kind.from_table(table, given, kept), sums, boxes, classes, groups
    )


def _read_models(models: ArrayLike, weights: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each box's model as an index into the weights, and the weights."""
    if weights is None:
        codes, firsts = number_labels(read_labels(models, "models", count))
        return codes, np.array([1.0] * len(firsts))
    by_name = type(weights) is not list and isinstance(weights, Mapping)
    values = _read_weights([*weights.values()] if by_name else weights)
    if not by_name and type(models) is np.ndarray and models.dtype == np.int64:
        codes = read_labels(models, "models", count)
        numbers = codes.view(np.uint64)  # so that -1 is too large
        if count == 0 or numbers[numbers.argmax()] < len(values):  # `max` takes a microsecond longer
            return codes, values
    codes, names = factorize(models, "models", count)
    places = {name: place for place, name in enumerate(weights if by_name else range(len(values)))}
    for name in names:
        if name not in places:
            numbered = (
                f": a list of {len(values)} weights needs models numbered 0 to {len(values) - 1}, one each"
            )
            hint = "" if by_name else f"{numbered}; for other names, pass a dict from model to weight"
            raise InputError(Argument("weights"), f"has no entry for the model {name!r}{hint}")
    return np.array([places[name] for name in names], np.int64)[codes], values


def _read_weights(weights: ArrayLike) -> np.ndarray:
    values = read_reals(weights, "weights").astype(np.float64, copy=False)
    listed = values.tolist()
    if values.ndim != 1 or (listed and not (min(listed) >= 0 and 0 < sum(listed) < np.inf)):
        raise InputError(
            Argument("weights"),
            f"must be one finite number from 0 up for each model, and not all 0: {listed}",
        )
    return values
