"""Making one box of each cluster instead of choosing one: merging, and fusion across models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nonmax._arrays import Array, like, outside_graphs, to_numpy
from nonmax._candidates import BATCH, Candidates, box_candidates
from nonmax._cpu.fusion import cluster, enclose, rate, renumber, vote
from nonmax._cpu.ranking import best_first
from nonmax._formats import UPRIGHT, read_boxes, rewritten
from nonmax._inputs import read_choice, read_labels, read_reals, read_threshold
from nonmax.detections import Detections

CONF_TYPES = ("avg", "max", "box_and_model_avg", "absent_model_aware_avg")


@outside_graphs
def merge(
    boxes: Array,
    scores: Array,
    iou_threshold: float = 0.5,
    *,
    method: str = "union",
    classes: Array | None = None,
    groups: Array | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Detections:
    """`nms` in which each kept box takes in those that it removed. It keeps its own score.

    Args:
        boxes: (N, 4) upright boxes.
        method: "union" gives the box around the members. "weighted" gives their mean, weighted by score
            (box voting).
        scores, iou_threshold, classes, groups, score_threshold, max_detections, box_format, metric:
            As for `nms`.

    Returns:
        Detections in `box_format`, with their `members`. Their `indices` are what `nms` returns.

    Examples:
        >>> merged = merge([[0, 0, 10, 10], [2, 0, 12, 10]], [0.9, 0.8])
        >>> merged.boxes, merged.members
        (array([[ 0.,  0., 12., 10.]]), [array([0, 1])])
    """
    read_choice(method, "method", ("union", "weighted"))
    read_choice(box_format, "box_format", UPRIGHT)
    threshold = read_threshold(iou_threshold)
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    corners, seeds = found.shapes.bounds.astype(np.float64), np.full(len(found.scores), -1, np.int64)
    kept = found.survivors(threshold, limited=False, removers=seeds)
    seeds[kept] = kept
    if method == "union":
        enclose(corners, seeds)
    else:
        vote(corners, found.as_weights("weighted merging"), seeds)
    return _detections(
        found, found.limited(kept), seeds, corners, found.scores, boxes, box_format, classes, groups
    )


@outside_graphs
def fuse(
    boxes: Array,
    scores: Array,
    iou_threshold: float = 0.55,
    *,
    models: Array,
    weights: Sequence[float] | Mapping[Any, float] | None = None,
    conf_type: str = "avg",
    classes: Array | None = None,
    groups: Array | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Detections:
    """Weighted boxes fusion of several models' detections, in any units.

    Boxes are visited by falling score times model weight. Each joins the cluster whose fused box it overlaps
    most, if by more than `iou_threshold`. The fused box is the mean of its members, weighted by that product.

    Args:
        boxes: (N, 4) upright boxes, of all the models together.
        scores: (N,) from 0 up.
        models: (N,) which model found each box.
        weights: One for each model, even one that found nothing: a list for models numbered 0, 1, 2...,
            or a dict from model to weight. By default each model in `models` weighs 1.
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
    read_choice(box_format, "box_format", UPRIGHT)
    threshold = read_threshold(iou_threshold)
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    models, by_model = _read_models(models, weights, len(found.scores))
    given = found.as_weights("fuse")
    corners, seeds = found.shapes.bounds.astype(np.float64), np.full(len(given), -1, np.int64)
    rule, sums = found.rule(threshold), given * by_model[models]
    found.in_batches(lambda rows: cluster(corners, found.labels, rows, rule, sums, seeds), size=BATCH // 4)
    is_seed = rate(CONF_TYPES.index(conf_type), found.rows, seeds, given, models, by_model, sums)
    kept = found.limited(best_first(is_seed, sums))
    return _detections(found, kept, seeds, corners, sums, boxes, box_format, classes, groups)


def _read_models(models: Array, weights: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each box's model as an index into the weights, and the weights."""
    codes, names = read_labels(models, "models", count), to_numpy(models, "models")
    if weights is None:
        distinct, codes = np.unique(codes, return_inverse=True)
        return codes, np.ones(len(distinct))
    if isinstance(weights, Mapping):
        _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
        present, known = names[first].tolist(), list(weights)
        if missing := [name for name in present if name not in weights]:
            raise ValueError(f"weights has no entry for the model {missing[0]!r}")
        places = np.array([known.index(name) for name in present], np.int64)
        return places[codes], _read_weights([*weights.values()])
    values, numbered = _read_weights(weights), codes is names or np.array_equal(codes, names)
    if count and not (numbered and codes.view(np.uint64).max() < len(values)):  # unsigned: -1 is too large
        raise ValueError(
            f"a list of {len(values)} weights needs models numbered 0 to {len(values) - 1}, one each; "
            "for other names, pass a dict from model to weight"
        )
    return codes, values


def _read_weights(weights: Array) -> np.ndarray:
    values = read_reals(weights, "weights").astype(np.float64, copy=False)
    if values.ndim != 1 or not all(0 < value < np.inf for value in values.tolist()):
        raise ValueError(f"weights must be one finite number above 0 for each model, not {values.tolist()}")
    return values


def _detections(
    found: Candidates,
    kept: np.ndarray,
    seeds: np.ndarray,
    corners: np.ndarray,
    scores: np.ndarray,
    boxes: Array,
    box_format: str,
    classes: Array | None,
    groups: Array | None,
) -> Detections:
    """The clusters whose seeds are `kept`. `seeds`, `corners` and `scores` are by input row."""
    given, corners = read_boxes(boxes, box_format), corners.take(kept, axis=0)
    merged = rewritten(corners, "xyxy", box_format, given.dtype)
    if "wh" in box_format:  # the way through corners must not round a box that took in no other
        unmoved = (corners == found.shapes.bounds[kept]).all(axis=1)
        merged[unmoved] = given[kept[unmoved]]
    renumber(seeds, kept)

    def labels(column: Array | None) -> Array | None:
        return None if column is None else like(column, to_numpy(column, "labels")[kept])

    return Detections(
        boxes=like(boxes, merged),
        scores=like(boxes, scores[kept].astype(found.scores.dtype, copy=False)),
        classes=labels(classes),
        indices=like(boxes, kept),
        groups=labels(groups),
        assignment=like(boxes, seeds),
    )
