"""The public function: from the caller's arrays to a sweep."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from nonmax._api.nms import nms
from nonmax._api.scenes import read_tile_rows
from nonmax._api.tiled_masks import read_in_scene
from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.errors import Argument, InputError, Row
from nonmax.tuning._reading import read_truth
from nonmax.tuning._report import Tuning
from nonmax.tuning._segmentations import as_run_lengths
from nonmax.tuning._sweep import SIGMAS, THRESHOLDS, sweep
from nonmax.tuning._trials import DetectorOutput, labels_of
from nonmax.tuning._truth import Truth


def tune(
    boxes: ArrayLike,
    scores: ArrayLike,
    truth: str | PathLike | Mapping[str, Any] | Truth,
    *,
    groups: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    tiles: ArrayLike | None = None,
    models: ArrayLike | None = None,
    box_format: str = "xyxy",
    category_ids: str | Sequence[Any] | None = None,
    methods: Sequence[str] | None = None,
    thresholds: Sequence[float] = THRESHOLDS,
    sigmas: Sequence[float] = SIGMAS,
    baseline: float = 0.5,
    objective: str = "map",
    on_trial: Callable[[str], None] | None = None,
) -> Tuning:
    """Sweep methods and thresholds over a detector's candidates, and score each against ground truth.

    Args:
        boxes: Candidates from before NMS, as for `nms`: in the truth's units, or as fractions of their image.
        scores: (N,).
        truth: A file or folder of labels, a parsed COCO annotation file, or what `read_truth` or
            `truth_from` returns.
        groups: (N,) the image of each box: its id or file name in the truth. Not needed for one image.
        classes: (N,) the category of each box: its id or name in the truth.
        tiles: (N, 4) as for `join_tiles`. With them, "stitch" and "join" are tried too.
        models: (N,) which model found each box. With them, each model is tried alone, and "fuse" with a
            search of its weights and `conf_type`.
        box_format: Any. Shapes are scored by their own overlap.
        category_ids: For classes numbered 0, 1, 2, ...: the id or name of each, or "sorted" for the
            truth's categories in order of id.
        methods: Any of "nms", "agnostic", "diou", "ios", "soft", "soft-linear", "soft-matrix",
            "merge-weighted", "stitch", "join" and "fuse". By default, all that apply.
        thresholds: The overlap thresholds to try.
        sigmas: The values of `sigma` to try, for "soft" and "soft-matrix".
        baseline: The IoU threshold of the plain NMS that a setting has to beat.
        objective: What best means: "map", "ap50", "f1", or "count" for the least error in counting.
        on_trial: Called with the name of each setting as it starts.

    Example:
        >>> from nonmax.tuning import tune
        >>> boxes = [[0, 0, 10, 10], [2, 0, 12, 10]]  # two objects that overlap by 0.67
        >>> truth = {"images": [{"id": 7}], "categories": [{"id": 1}], "annotations": [
        ...     {"image_id": 7, "category_id": 1, "bbox": [x, 0, 10, 10]} for x in (0, 2)]}
        >>> tune(boxes, [0.9, 0.8], truth, groups=[7, 7], methods=["nms"]).best.value
        0.7
    """
    given = read_candidates(boxes, scores, classes, groups, models, tiles, box_format)
    labels = truth if isinstance(truth, Truth) else read_truth(truth)
    return sweep(given, labels, category_ids, methods, thresholds, sigmas, baseline, objective, on_trial)


def read_candidates(
    boxes: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None,
    groups: ArrayLike | None,
    models: ArrayLike | None,
    tiles: ArrayLike | None,
    box_format: str,
) -> DetectorOutput:
    shapes = read_in_scene(boxes, box_format, tiles, groups)
    # Refuses bad input by name, before any of it is used.
    if not len(nms(shapes, scores, classes=classes, groups=groups, box_format=box_format, max_detections=1)):
        raise InputError("there are no predictions")
    scores = to_numpy(scores, "scores")
    if not np.isfinite(scores).all():
        raise InputError(Argument("scores"), "is infinite", Row(int(np.isfinite(scores).argmin())))
    count = len(scores)
    by_model = labels_of(models, "models", count)
    return DetectorOutput(
        as_run_lengths(shapes) if box_format == "mask" else shapes,
        scores if scores.dtype.kind == "f" else scores.astype(float),
        box_format,
        labels_of(groups, "groups", count),
        None if classes is None else labels_of(classes, "classes", count),
        by_model if len(by_model.names) > 1 else None,
        None if tiles is None else read_tile_rows(tiles, count),
    )
