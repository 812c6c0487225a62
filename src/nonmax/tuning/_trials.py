"""Running one setting on a detector's output, and the line of Python that does the same."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nonmax._api.methods import TUNED
from nonmax._core.labels import factorize


class Setting(NamedTuple):
    method: str
    value: float
    model: int | None = None  # whose boxes alone are taken
    weights: tuple[int, ...] | None = None
    conf_type: str | None = None

    @property
    def parameter(self) -> str:
        """The option that `value` is for."""
        return "sigma" if "sigma" in TUNED[self.method].takes else TUNED[self.method].threshold


def is_filtered_after(name: str) -> bool:
    """Whether the score threshold is for a method's results, whose scores weigh what the rows' could not."""
    return bool(TUNED[name].needs and TUNED[name].changes)


class Labels(NamedTuple):
    """Each row's class, image or model, as a position in `names`."""

    codes: np.ndarray
    names: list[Any]
    aliases: tuple[list[Any], ...] = ()  # other names for the same: file names beside ids


def labels_of(value: Any, argument: str, count: int) -> Labels:
    """Without a value, all rows have the one label None."""
    if value is None:
        return Labels(np.zeros(count, np.int64), [None])
    return Labels(*factorize(value, argument, count))


@dataclass(frozen=True)
class DetectorOutput:
    """From before suppression."""

    boxes: Any
    scores: np.ndarray
    box_format: str
    images: Labels
    classes: Labels | None
    models: Labels | None
    tiles: np.ndarray | None

    def run(
        self, setting: Setting, score_threshold: float | None = None, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, Any, np.ndarray]:
        """The input row, box and score of each detection, from all rows or from `rows`."""
        method, options = TUNED[setting.method], self.options(setting, score_threshold)
        if setting.model is not None and self.models is not None:
            rows = np.flatnonzero(self.models.codes == setting.model)
        columns = {"groups": self.images.codes, "classes": self.classes and self.classes.codes}
        columns["tiles"] = self.tiles if method.needs == "tiles" else None
        columns["models"] = self.models.codes if self.models and method.needs == "models" else None
        taken = slice(None) if rows is None else rows
        options |= {name: column[taken] for name, column in columns.items() if column is not None}
        kept, boxes, scores = method.run(
            self.boxes[taken], self.scores[taken], box_format=self.box_format, **options
        )
        kept = kept if rows is None else rows[kept]
        return (
            kept,
            self.boxes[kept] if boxes is None else boxes,
            self.scores[kept] if scores is None else scores,
        )

    def options(self, setting: Setting, score_threshold: float | None) -> dict[str, Any]:
        options = {
            setting.parameter: setting.value,
            "weights": setting.weights,
            "conf_type": setting.conf_type,
            "score_threshold": score_threshold,
        }
        return {name: value for name, value in options.items() if value is not None}

    def call(self, setting: Setting, score_threshold: float | None) -> str:
        """For one image."""
        method, models = TUNED[setting.method], self.models.names if self.models else []
        last = ""
        if score_threshold is not None and is_filtered_after(setting.method):
            last, score_threshold = f"; detections = detections[detections.scores >= {score_threshold}]", None
        options = dict(method.fixed) | self.options(setting, score_threshold)
        if setting.weights:
            options["weights"] = dict(zip(models, setting.weights, strict=True))
        if self.box_format != "xyxy":
            options["box_format"] = self.box_format
        arguments = [f"{method.needs}={method.needs}"] if method.needs else []
        arguments += [f"{keyword}={_literal(value)}" for keyword, value in options.items()]
        if self.classes is not None and not method.class_agnostic:
            arguments.append("classes=classes")
        target = ("keep", "keep, new_scores", "detections")[len(method.changes)]
        if setting.model is not None:
            last = f"  # on model {_literal(models[setting.model])} alone"
        return f"{target} = nonmax.{method.function}(boxes, scores, {', '.join(arguments)}){last}"


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {item}" for key, item in value.items()) + "}"
    is_text = isinstance(value, str) and value.isprintable()
    return json.dumps(value, ensure_ascii=False) if is_text else repr(value)
