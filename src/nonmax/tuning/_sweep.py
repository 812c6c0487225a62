"""Run every setting, score it, and compare the best with the baseline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from nonmax._api.convert import convert
from nonmax._api.methods import TUNED
from nonmax._api.nms import nms
from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.labels import factorize
from nonmax.tuning._evaluation import COCO_LIMIT, Evaluator
from nonmax.tuning._matching import UNKNOWN, Matching, match
from nonmax.tuning._report import OBJECTIVES, Trial, Tuning
from nonmax.tuning._trials import DetectorOutput, parameter_of
from nonmax.tuning._truth import Truth, read_truth

THRESHOLDS = 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
SIGMAS = 0.1, 0.2, 0.3, 0.5, 0.7, 1.0
FEWEST_IMAGES = 10  # with fewer, their halves say little about the noise


def tune(
    boxes: ArrayLike,
    scores: ArrayLike,
    truth: str | PathLike | Mapping[str, Any],
    *,
    groups: ArrayLike,
    classes: ArrayLike | None = None,
    box_format: str = "xyxy",
    category_ids: str | Sequence[Any] | None = None,
    methods: Sequence[str] | None = None,
    thresholds: Sequence[float] = THRESHOLDS,
    sigmas: Sequence[float] = SIGMAS,
    baseline: float = 0.5,
    objective: str = "map",
    on_trial: Callable[[str], None] | None = None,
) -> Tuning:
    """Sweep methods and thresholds over a detector's candidates, and score each against COCO ground truth.

    Args:
        boxes: (N, 4) candidates from before NMS, in pixels or as fractions of their image.
        scores: (N,).
        truth: A COCO annotation file, or its parsed content.
        groups: (N,) the image of each box: its id or file name in the truth.
        classes: (N,) the category of each box: its id or name in the truth.
        box_format: One of the four upright formats.
        category_ids: For classes numbered 0, 1, 2, ...: the id or name of each, or "sorted" for the
            truth's categories in order of id.
        methods: Any of "nms", "agnostic", "diou", "ios", "soft", "soft-linear", "soft-matrix" and
            "merge-weighted". By default, all that apply.
        thresholds: The values of `iou_threshold` to try.
        sigmas: The values of `sigma` to try, for "soft" and "soft-matrix".
        baseline: The IoU threshold of the plain NMS that a setting has to beat.
        objective: What best means: "map", "ap50" or "f1".
        on_trial: Called with the name of each setting as it starts.

    Example:
        >>> from nonmax.tuning import tune
        >>> boxes = [[0, 0, 10, 10], [2, 0, 12, 10]]  # two objects that overlap by 0.67
        >>> truth = {"images": [{"id": 7}], "categories": [{"id": 1}], "annotations": [
        ...     {"image_id": 7, "category_id": 1, "bbox": [x, 0, 10, 10]} for x in (0, 2)]}
        >>> tune(boxes, [0.9, 0.8], truth, groups=[7, 7], methods=["nms"]).best.value
        0.7
    """
    if objective not in OBJECTIVES:
        raise InputError(Argument("objective"), f"must be one of {', '.join(OBJECTIVES)}, not {objective!r}")
    given = _read(boxes, scores, classes, groups, box_format)
    settings = _settings(given, methods, thresholds, sigmas, float(baseline))
    labels = read_truth(truth)
    sweep = _Sweep(given, labels, match(given, labels, category_ids), objective)
    trials = []
    for method, value in settings:
        if on_trial:
            on_trial(f"{method} at {value:g}")
        trials.append(sweep.trial(method, value))
    usual = trials[settings.index(("nms", baseline))]
    best = max([usual, *trials], key=lambda trial: getattr(trial, objective))
    return Tuning(
        trials, usual, best, objective, sweep.noise(best, usual), len(labels.images), sweep.warnings()
    )


def _read(
    boxes: ArrayLike, scores: ArrayLike, classes: ArrayLike | None, groups: ArrayLike, box_format: str
) -> DetectorOutput:
    if box_format not in UPRIGHT:
        raise InputError(
            Argument("box_format"), f"must be one of {', '.join(UPRIGHT)}: COCO's boxes are upright"
        )
    if groups is None:
        raise InputError(Argument("groups"), "must give the image of each box")
    # Refuses bad input by name, before any of it is used.
    if not len(nms(boxes, scores, classes=classes, groups=groups, box_format=box_format, max_detections=1)):
        raise InputError("there are no predictions")
    boxes, scores = to_numpy(boxes, "boxes"), to_numpy(scores, "scores")
    if not np.isfinite(scores).all():
        raise InputError(Argument("scores"), "is infinite", Row(int(np.isfinite(scores).argmin())))
    scores = scores if scores.dtype.kind == "f" else scores.astype(float)
    classes, class_labels = (None, []) if classes is None else factorize(classes, "classes", len(scores))
    groups, group_labels = factorize(groups, "groups", len(scores))
    return DetectorOutput(boxes, scores, classes, groups, box_format, class_labels, group_labels)


def _settings(
    given: DetectorOutput,
    methods: Sequence[str] | None,
    thresholds: Sequence[float],
    sigmas: Sequence[float],
    baseline: float,
) -> list[tuple[str, float]]:
    if methods is None:
        methods = [
            name
            for name, method in TUNED.items()
            if (not method.changes or given.scores.min() >= 0)  # the others multiply by scores
            and not (method.class_agnostic and len(given.class_labels) < 2)
        ]
    settings = {("nms", baseline)}
    for name in [methods] if isinstance(methods, str) else methods:
        if name not in TUNED:
            raise InputError(Argument("methods"), f"must be among {', '.join(TUNED)}, not {name!r}")
        settings |= {
            (name, float(value)) for value in (sigmas if parameter_of(name) == "sigma" else thresholds)
        }
    probe = replace(
        given, boxes=given.boxes[:1], scores=given.scores[:1], classes=None, groups=given.groups[:1]
    )
    for name, value in settings:  # a value out of range is refused now, not minutes into the sweep
        probe.run(name, value)
    return sorted(settings, key=lambda setting: (list(TUNED).index(setting[0]), setting[1]))


class _Sweep:
    def __init__(self, given: DetectorOutput, truth: Truth, matching: Matching, objective: str) -> None:
        self.given, self.matching, self.objective = given, matching, objective
        self.evaluator = Evaluator(truth)
        self.known = (matching.image != UNKNOWN) & (matching.category != UNKNOWN)

    def detections(self, method: str, value: float, score_threshold: float | None = None) -> np.ndarray:
        rows, boxes, scores = self.given.run(method, value, score_threshold)
        image, category = self.matching.image[rows], self.matching.category[rows]
        boxes = convert(boxes.astype(float), self.given.box_format, "xywh") * self.matching.scale[image]
        return np.column_stack([image, boxes, scores, category])[self.known[rows]]

    def trial(self, name: str, value: float) -> Trial:
        method, evaluator = TUNED[name], self.evaluator
        detections = self.detections(name, value)
        f1, score_threshold = evaluator.best_f1(evaluator.hits(detections), self.given.scores.dtype)
        if "boxes" in method.changes:  # what the threshold drops no longer votes, so the boxes move
            hits = evaluator.hits(self.detections(name, value, score_threshold))
            f1 = float(2 * hits.correct.sum() / (len(hits.correct) + evaluator.objects.sum()))
        call = self.given.call(name, value, score_threshold if self.objective == "f1" else None)
        mean_ap, ap50 = evaluator.average_precision(detections)
        return Trial(
            name, parameter_of(name), value, mean_ap, ap50, f1, score_threshold, len(detections), call
        )

    def noise(self, best: Trial, baseline: Trial) -> float | None:
        """Half the width of a 95% interval for the gain of `best`, from the same halves for both."""
        if np.count_nonzero(self.evaluator.objects) < FEWEST_IMAGES:
            return None
        if best is baseline:
            return 0.0
        return float(1.96 * np.std(self._of_halves(best) - self._of_halves(baseline), ddof=1))

    def _of_halves(self, trial: Trial) -> np.ndarray:
        if self.objective == "f1":
            return self.evaluator.f1_of_halves(
                self.detections(trial.method, trial.value, trial.score_threshold)
            )
        key = {"map": "AP", "ap50": "AP50"}[self.objective]
        return self.evaluator.ap_of_halves(self.detections(trial.method, trial.value), key)

    def warnings(self) -> list[str]:
        warnings = list(self.matching.warnings)
        if (earlier := _earlier_threshold(self.given)) is not None:
            warnings.append(
                f"These predictions seem to have been through NMS already: hardly any overlap by more than "
                f"{earlier:g}, so higher thresholds cannot be judged. Export them without NMS."
            )
        if self.objective != "f1" and 0.05 < (lowest := self.given.scores.min()) <= 1:
            warnings.append(f"No score is under {lowest:.2g}, which lowers AP. Export scores down to 0.001.")
        if self.evaluator.limit != COCO_LIMIT:
            warnings.append(
                f"The truth is crowded, so AP counts {self.evaluator.limit:,} detections of a class "
                f"in an image, not COCO's {COCO_LIMIT}."
            )
        return warnings


def _earlier_threshold(given: DetectorOutput) -> float | None:
    """The lowest threshold at which NMS finds next to nothing to remove, if there is one.

    Not quite nothing: boxes clipped or rounded after NMS overlap a little more than they did.
    """
    lowest = None
    for percent in range(80, 25, -5):
        if len(given.run("nms", percent / 100)[0]) < 0.975 * len(given.scores):
            break
        lowest = percent / 100
    return lowest
