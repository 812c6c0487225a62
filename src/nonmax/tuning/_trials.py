"""Running one setting on a detector's output, and the line of Python that does the same."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nonmax._api.methods import TUNED


@dataclass(frozen=True)
class DetectorOutput:
    """From before suppression. Classes and groups are positions in their lists of labels."""

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray | None
    groups: np.ndarray
    box_format: str
    class_labels: list[Any]
    group_labels: list[Any]

    def run(self, name: str, value: float, score_threshold: float | None = None) -> tuple[np.ndarray, ...]:
        """The input row, box and score of each detection."""
        options = _arguments(name, value, score_threshold) | {"classes": self.classes, "groups": self.groups}
        rows, boxes, scores = TUNED[name].run(self.boxes, self.scores, box_format=self.box_format, **options)
        return (
            rows,
            self.boxes[rows] if boxes is None else boxes,
            self.scores[rows] if scores is None else scores,
        )

    def call(self, name: str, value: float, score_threshold: float | None) -> str:
        """For one image."""
        method, given = TUNED[name], _arguments(name, value, score_threshold)
        arguments = [f"{keyword}={option!r}" for keyword, option in (*method.fixed, *given.items())]
        if self.classes is not None and not method.class_agnostic:
            arguments.append("classes=classes")
        if self.box_format != "xyxy":
            arguments.append(f"box_format={self.box_format!r}")
        target = ("keep", "keep, new_scores", "detections")[len(method.changes)]
        return f"{target} = nonmax.{method.function}(boxes, scores, {', '.join(arguments)})".replace("'", '"')


def parameter_of(name: str) -> str:
    """The option that is swept."""
    return "sigma" if "sigma" in TUNED[name].takes else TUNED[name].threshold


def _arguments(name: str, value: float, score_threshold: float | None) -> dict[str, Any]:
    return {parameter_of(name): value} | (
        {} if score_threshold is None else {"score_threshold": score_threshold}
    )
