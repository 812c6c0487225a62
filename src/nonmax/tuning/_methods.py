"""The methods that `tune` compares. What it runs and the call it prints come from one description."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import nonmax


@dataclass(frozen=True)
class Candidates:
    """A detector's output before suppression. Classes and groups are positions in their lists of labels."""

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray | None
    groups: np.ndarray
    box_format: str
    class_labels: list[Any]
    group_labels: list[Any]


@dataclass(frozen=True)
class Method:
    function: str
    options: dict[str, str] = field(default_factory=dict)
    parameter: str = "iou_threshold"
    class_agnostic: bool = False

    def arguments(self, value: float, score_threshold: float | None) -> dict[str, Any]:
        floor = {} if score_threshold is None else {"score_threshold": score_threshold}
        return {**self.options, self.parameter: value, **floor}

    def run(
        self, given: Candidates, value: float, score_threshold: float | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The input row, box and score of each detection."""
        result = getattr(nonmax, self.function)(
            given.boxes,
            given.scores,
            classes=None if self.class_agnostic else given.classes,
            groups=given.groups,
            box_format=given.box_format,
            **self.arguments(value, score_threshold),
        )
        if self.function == "merge":
            return result.indices, result.boxes, result.scores
        rows, scores = result if self.function == "soft_nms" else (result, given.scores[result])
        return rows, given.boxes[rows], scores

    def call(self, given: Candidates, value: float, score_threshold: float | None) -> str:
        """The line of Python that does the same for one image."""
        arguments = [f"{name}={option!r}" for name, option in self.arguments(value, score_threshold).items()]
        if given.classes is not None and not self.class_agnostic:
            arguments.append("classes=classes")
        if given.box_format != "xyxy":
            arguments.append(f"box_format={given.box_format!r}")
        target = {"nms": "keep", "soft_nms": "keep, new_scores", "merge": "detections"}[self.function]
        return f"{target} = nonmax.{self.function}(boxes, scores, {', '.join(arguments)})".replace("'", '"')


METHODS = {
    "nms": Method("nms"),
    "agnostic": Method("nms", class_agnostic=True),
    "diou": Method("nms", {"metric": "diou"}),
    "ios": Method("nms", {"metric": "ios"}),
    "soft-linear": Method("soft_nms", {"method": "linear"}),
    "soft": Method("soft_nms", {"method": "gaussian"}, "sigma"),
    "soft-matrix": Method("soft_nms", {"method": "matrix"}, "sigma"),
    "merge-weighted": Method("merge", {"method": "weighted"}),
}
