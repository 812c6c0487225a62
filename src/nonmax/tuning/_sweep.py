"""Run every setting, score it, and compare the best with the baseline."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from nonmax._api.fuse import CONF_TYPES
from nonmax._api.methods import TUNED
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import bounds_of
from nonmax._core.errors import Argument, InputError
from nonmax.tuning._evaluation import COCO_LIMIT, Evaluator, Matches
from nonmax.tuning._matching import match
from nonmax.tuning._objects import Objects
from nonmax.tuning._report import OBJECTIVES, Trial, Tuning
from nonmax.tuning._samples import FEWEST
from nonmax.tuning._trials import DetectorOutput, Setting, is_filtered_after
from nonmax.tuning._truth import Truth

THRESHOLDS = 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
SIGMAS = 0.1, 0.2, 0.3, 0.5, 0.7, 1.0
MAX_WEIGHT = 8  # a model's weight, where the lightest has 1


def sweep(
    given: DetectorOutput,
    truth: Truth,
    category_ids: str | Sequence[Any] | None,
    methods: Sequence[str] | None,
    thresholds: Sequence[float],
    sigmas: Sequence[float],
    baseline: float,
    objective: str,
    on_trial: Callable[[str], None] | None,
) -> Tuning:
    if objective not in OBJECTIVES:
        raise InputError(Argument("objective"), f"must be one of {', '.join(OBJECTIVES)}, not {objective!r}")
    settings = _settings(given, methods, thresholds, sigmas, float(baseline))
    trials = _Trials(given, truth, category_ids, objective, on_trial)
    # An ensemble has to beat its best model.
    alone = [None] if given.models is None else np.unique(given.models.codes).tolist()
    usual = max((Setting("nms", float(baseline), model) for model in alone), key=trials.merit)
    for setting in settings:
        trials.merit(setting)
    if given.models is not None:
        for model, value in product(alone, thresholds):
            trials.merit(Setting("nms", float(value), model))
    if fusions := [setting for setting in settings if setting.weights]:
        # Fusion has too many options to try in full: take the best single change, and repeat.
        fusion, values = max(fusions, key=trials.merit), [setting.value for setting in fusions]
        while (better := max([fusion, *_changes(fusion, values)], key=trials.merit)) != fusion:
            fusion = better
    best = max([usual, *trials.done], key=trials.merit)
    samples = trials.evaluator.samples
    return Tuning(
        [trials.done[setting] for setting in sorted(trials.done, key=_place_in_table)],
        trials.done[usual],
        trials.done[best],
        objective,
        trials.noise(best, usual),
        trials.images,
        [*trials.warnings, *trials.further_warnings(usual)],
        samples.count if samples.are_blocks else None,
        int((~truth.crowd).sum()),
    )


def _place_in_table(setting: Setting) -> tuple[Any, ...]:
    model = np.inf if setting.model is None else setting.model
    return model, list(TUNED).index(setting.method), setting.weights, setting.conf_type, setting.value


def _settings(
    given: DetectorOutput,
    methods: Sequence[str] | None,
    thresholds: Sequence[float],
    sigmas: Sequence[float],
    baseline: float,
) -> list[Setting]:
    if methods is None:
        methods = [name for name in TUNED if _applies(name, given)]
    settings = [_checked(Setting("nms", baseline), given, "baseline")]
    for name in [methods] if isinstance(methods, str) else methods:
        if name not in TUNED:
            raise InputError(Argument("methods"), f"must be among {', '.join(TUNED)}, not {name!r}")
        needs = TUNED[name].needs
        if needs and getattr(given, needs) is None:
            lacking = "each box's tile" if needs == "tiles" else "the boxes of two models or more"
            raise InputError(Argument("methods"), f"has {name}, which needs {lacking}")
        if not TUNED[name].accepts(given.box_format):
            raise InputError(
                Argument("methods"), f"has {name}, which is not for the shape {given.box_format}"
            )
        first = Setting(name, baseline)
        if needs == "models" and given.models:
            first = first._replace(weights=(1,) * len(given.models.names), conf_type=CONF_TYPES[0])
        argument, values = ("sigmas", sigmas) if first.parameter == "sigma" else ("thresholds", thresholds)
        settings += [_checked(first._replace(value=float(value)), given, argument) for value in values]
    return settings


def _checked(setting: Setting, given: DetectorOutput, argument: str) -> Setting:
    """Refuse a value that is out of range now, not minutes into the sweep."""
    try:
        given.run(setting, rows=np.zeros(1, int))
    except InputError as error:
        if error.argument == setting.parameter:
            raise InputError(Argument(argument), *error.parts[1:]) from None
        raise
    return setting


def _applies(name: str, given: DetectorOutput) -> bool:
    method = TUNED[name]
    return (
        method.accepts(given.box_format)
        and (name != "diou" or given.box_format in UPRIGHT)
        and (method.needs is None or getattr(given, method.needs) is not None)
        and (not (method.changes or method.needs) or given.scores.min() >= 0)  # these multiply by scores
        and (not method.class_agnostic or (given.classes is not None and len(given.classes.names) > 1))
    )


def _changes(setting: Setting, thresholds: Sequence[float]) -> Iterator[Setting]:
    assert setting.weights is not None
    yield from (setting._replace(conf_type=conf_type) for conf_type in CONF_TYPES)
    yield from (setting._replace(value=value) for value in thresholds)
    for model in range(len(setting.weights)):
        for factor in 2, 0.5:
            weights = np.array(setting.weights, float)
            weights[model] *= factor
            if (weights := weights / weights.min()).max() <= MAX_WEIGHT:
                yield setting._replace(weights=tuple(weights.astype(int).tolist()))


class _Trials:
    """Each setting is run once."""

    def __init__(
        self,
        given: DetectorOutput,
        truth: Truth,
        category_ids: str | Sequence[Any] | None,
        objective: str,
        on_trial: Callable[[str], None] | None,
    ) -> None:
        self.warnings: list[str] = []
        objects = Objects(truth, given, self.warnings)
        self.given, self.objective, self.on_trial = objects.given, objective, on_trial
        self.image, self.category = match(truth, objects, category_ids, self.warnings)
        self.images = max(len(truth.images.names), int(self.image.max()) + 1)
        self.evaluator = Evaluator(objects, truth.categories.codes, len(truth.categories.names), self.images)
        self.done: dict[Setting, Trial] = {}

    def merit(self, setting: Setting) -> float:
        if setting not in self.done:
            if self.on_trial:
                self.on_trial(f"{setting.method} at {setting.value:g}")
            self.done[setting] = self._trial(setting)
        return self.done[setting].merit(self.objective)

    def _matches(self, setting: Setting, score_threshold: float | None = None) -> Matches:
        rows, boxes, scores = self.given.run(setting, score_threshold)
        return self.evaluator.matches(boxes, scores, self.image[rows], self.category[rows])

    def _trial(self, setting: Setting) -> Trial:
        matches = self._matches(setting)
        f1, score_threshold, _ = self._at_best_threshold(setting, matches, "f1")
        count_error = count = None
        if self.objective == "count":
            count_error, score_threshold, count = self._at_best_threshold(setting, matches, "count")
        call = self.given.call(setting, score_threshold if OBJECTIVES[self.objective].thresholded else None)
        models = self.given.models.names if self.given.models else []
        return Trial(
            setting.method,
            setting.parameter,
            setting.value,
            *self.evaluator.average_precision(matches),
            f1,
            score_threshold,
            len(matches.rows),
            call,
            count_error,
            count,
            None if setting.model is None else models[setting.model],
            None if setting.weights is None else list(setting.weights),
            setting.conf_type,
        )

    def _at_best_threshold(
        self, setting: Setting, matches: Matches, objective: str
    ) -> tuple[float, float, int]:
        """The figure, the score threshold that gives it, and how many detections pass."""
        threshold = self.evaluator.best_threshold(matches, objective)
        matches = self._passing(setting, matches, threshold)
        return self.evaluator.figure(matches, objective), threshold, int(matches.counted.sum())

    def _passing(self, setting: Setting, matches: Matches, threshold: float) -> Matches:
        """What the printed call gives. Rows that it drops do not vote or join, so the rest may change."""
        method = TUNED[setting.method]
        if (method.needs or "boxes" in method.changes) and not is_filtered_after(setting.method):
            return self._matches(setting, threshold)
        return matches.scoring(threshold)

    def noise(self, best: Setting, baseline: Setting) -> float | None:
        """Half the width of a 95% interval for the gain of `best`, from the same halves for both."""
        if self.evaluator.samples.filled.sum() < FEWEST:
            return None
        if best == baseline:
            return 0.0
        return float(1.96 * np.std(self._of_halves(best) - self._of_halves(baseline), ddof=1))

    def _of_halves(self, setting: Setting) -> np.ndarray:
        matches = self._matches(setting)
        if OBJECTIVES[self.objective].thresholded:
            matches = self._passing(setting, matches, self.done[setting].score_threshold)
        halves = (self.evaluator.among(matches, half) for half in self.evaluator.samples.halves())
        return np.array([self.evaluator.figure(half, self.objective) for half in halves])

    def _share_outside(self, setting: Setting) -> float:
        """Of a few large scenes: how many confident detections lie beyond the box around the labels."""
        if not self.evaluator.samples.are_blocks:
            return 0.0
        rows, boxes, _ = self.given.run(setting, self.done[setting].score_threshold)
        image, bounds = self.image[rows], bounds_of(boxes, self.given.box_format)
        outside, objects = 0, self.evaluator.objects
        for scene in self.evaluator.samples.centres:
            labelled, found = objects.bounds[objects.image == scene], bounds[image == scene]
            beyond = (found[:, 2:] < labelled[:, :2].min(0)) | (found[:, :2] > labelled[:, 2:].max(0))
            outside += beyond.any(1).sum()
        return outside / max(len(rows), 1)

    def further_warnings(self, baseline: Setting) -> Iterator[str]:
        if (earlier := _earlier_threshold(self.given)) is not None:
            yield (
                f"These predictions seem to have been through NMS already: hardly any overlap by more than "
                f"{earlier:g}, so higher thresholds cannot be judged. Export them without NMS."
            )
        if not OBJECTIVES[self.objective].thresholded and 0.05 < (lowest := self.given.scores.min()) <= 1:
            yield (f"No score is under {lowest:.2g}, which lowers AP. Export scores down to 0.001.")
        if (outside := self._share_outside(baseline)) > 0.2:
            yield (
                f"{outside:.0%} of the baseline's detections lie outside the labelled area, and count as "
                "wrong. If only a part of the scene is labelled, cut the predictions to it."
            )
        if self.evaluator.limit != COCO_LIMIT:
            yield (
                f"The truth is crowded, so AP counts {self.evaluator.limit:,} detections of a class "
                f"in an image, not COCO's {COCO_LIMIT}."
            )


def _earlier_threshold(given: DetectorOutput) -> float | None:
    """The lowest threshold at which NMS finds next to nothing to remove, if there is one.

    Not quite nothing: boxes clipped or rounded after NMS overlap a little more than they did.
    """
    if given.tiles is not None or given.models is not None:  # whose usual input that is
        return None
    lowest = None
    for percent in range(80, 25, -5):
        if len(given.run(Setting("nms", percent / 100))[0]) < 0.975 * len(given.scores):
            break
        lowest = percent / 100
    return lowest
