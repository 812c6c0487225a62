"""What a sweep found, as objects, a table, a dictionary and a chart."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from PIL import Image


class Objective(NamedTuple):
    figure: str  # of a `Trial`
    title: str
    thresholded: bool = False  # measured at a score threshold
    sign: int = 1  # -1: lower is better


OBJECTIVES = {
    "map": Objective("map", "mAP"),
    "ap50": Objective("ap50", "AP50"),
    "f1": Objective("f1", "F1", True),
    "count": Objective("count_error", "count error", True, -1),
}


@dataclass(frozen=True)
class Trial:
    """One setting and how it did.

    Attributes:
        method: As in the `methods` of `tune`.
        parameter: "iou_threshold", "threshold" or "sigma".
        value: The parameter's value.
        map: COCO's average precision, over IoU 0.5 to 0.95.
        ap50: Average precision at IoU 0.5.
        f1: The best F1 at IoU 0.5, over all classes together.
        score_threshold: The score threshold that gives that F1; with the objective "count", the least error.
        detections: How many detections were scored for AP.
        call: The line of Python that applies the setting to one image.
        count_error: With the objective "count": by how much the count of each class in each image or block
            is off, summed, as a share of the labelled objects.
        count: With that objective: how many objects it counts.
        model: The model whose boxes alone were taken, or None for all.
        weights, conf_type: For "fuse", with the models in the order of `call`.
    """

    method: str
    parameter: str
    value: float
    map: float
    ap50: float
    f1: float
    score_threshold: float
    detections: int
    call: str
    count_error: float | None = None
    count: int | None = None
    model: Any = None
    weights: list[int] | None = None
    conf_type: str | None = None

    @property
    def setting(self) -> str:
        return f"{self.method} at {self.parameter} {self.value:g}" + (
            f" ({self._rest})" if self._rest else ""
        )

    @property
    def _rest(self) -> str:
        if self.weights:
            return f"weights {':'.join(map(str, self.weights))}, {self.conf_type}"
        name = str(self.model)
        return "" if self.model is None else f"{name if name.isprintable() else repr(name)} alone"

    def merit(self, objective: str) -> float:
        """The objective's figure, negated if lower is better."""
        return OBJECTIVES[objective].sign * getattr(self, OBJECTIVES[objective].figure)


@dataclass(frozen=True, repr=False)
class Tuning:
    """The result of `tune`. It prints as a table, a verdict and the call to paste.

    Attributes:
        trials: Every setting that was tried.
        baseline: Plain NMS at the baseline threshold; of several models, on the best one alone.
        best: The trial that does best on the objective; the baseline if none does better.
        objective: "map", "ap50", "f1" or "count".
        noise: Half the width of a 95% interval for `gain`, or None with too few labels to tell.
        images: How many images were scored.
        warnings: What may make the figures mislead.
        blocks: Into how many blocks the images were cut, if they were too few to give the noise.
        objects: How many objects the truth has.
    """

    trials: list[Trial]
    baseline: Trial
    best: Trial
    objective: str
    noise: float | None
    images: int
    warnings: list[str]
    blocks: int | None = None
    objects: int = 0

    @property
    def gain(self) -> float:
        """How much better the objective is for `best` than for `baseline`."""
        return self.best.merit(self.objective) - self.baseline.merit(self.objective)

    @property
    def within_noise(self) -> bool:
        """Whether the gain could be down to the choice of images."""
        return self.noise is None or self.gain <= self.noise

    @property
    def recommended(self) -> Trial:
        """`best`, or `baseline` if the gain is within the noise."""
        return self.baseline if self.within_noise else self.best

    def verdict(self) -> str:
        _, name, _, sign = OBJECTIVES[self.objective]
        if self.best is self.baseline:
            return f"Nothing beats the baseline, {self.baseline.setting}, on {name}."
        side = "above" if sign > 0 else "below"
        gain = f"Best {name}: {self.best.setting}, {self.gain:.4f} {side} the baseline."
        if self.noise is None:
            return f"{gain}\nToo few labels to tell that from noise: keep the baseline."
        samples = f"{self.images:,} image{'s' * (self.images > 1)}"
        samples = f"{self.blocks} blocks of {samples}" if self.blocks else samples
        noise = f"the noise of {samples} (±{self.noise:.4f} at 95%)"
        if self.within_noise:
            return f"{gain}\nThat is within {noise}: keep the baseline."
        return f"{gain}\nThat is more than {noise}."

    def table(self) -> str:
        """Every threshold of plain NMS, and the best setting of each model alone and of each other method."""
        counts = self.objective == "count"
        figures = f"{'count error':>13}" * counts + f"{'at score':>10}"
        last = f"count of {self.objects:,}" if counts else "boxes"
        lines = [f"{'method':<16}{'setting':<20}{'mAP':>7}{'AP50':>8}{'best F1':>9}{figures}  {last:>9}"]
        for trial in self._shown():
            marks = [trial._rest, *(mark for mark in ("baseline", "best") if trial is getattr(self, mark))]
            figures = (f"{trial.count_error:13.4f}" if counts else "") + f"{trial.score_threshold:10.3f}"
            setting, found = f"{trial.parameter} {trial.value:g}", trial.count if counts else trial.detections
            lines.append(
                f"{trial.method:<16}{setting:<20}{trial.map:7.4f}{trial.ap50:8.4f}"
                f"{trial.f1:9.4f}{figures}  {found:{max(len(last), 9)},}  "
                f"{', '.join(filter(None, marks))}".rstrip()
            )
        return "\n".join(lines)

    def _by_method(self) -> dict[tuple[str, Any], list[Trial]]:
        """The trials of each method and model."""
        by_method: dict[tuple[str, Any], list[Trial]] = {}
        for trial in self.trials:
            by_method.setdefault((trial.method, trial.model), []).append(trial)
        return by_method

    def _best_of(self, trials: list[Trial]) -> Trial:
        return max(trials, key=lambda trial: (trial.merit(self.objective), trial is self.best))

    def _shown(self) -> Iterator[Trial]:
        for method, trials in self._by_method().items():
            plain = method == ("nms", None) and self.baseline.model is None
            shown = [self.baseline, self._best_of(trials)]
            if equal := [
                trial for trial in trials if trial.conf_type == "avg" and set(trial.weights or []) == {1}
            ]:
                shown.append(self._best_of(equal))  # to see what the search was worth
            yield from (trial for trial in trials if plain or trial in shown)

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for `json.dumps`."""
        derived = {
            "gain": self.gain,
            "within_noise": self.within_noise,
            "recommended": asdict(self.recommended),
        }
        return asdict(self) | derived

    def plot(self) -> "Image.Image":
        """A chart of mAP, AP50 and F1 for every trial; for fusion, for those with its best options."""
        from nonmax.plot._chart import Panel, chart  # Matplotlib's figures are slow to import

        lines = {}
        for (method, model), trials in self._by_method().items():
            rest = self._best_of(trials)._rest
            label = rest if model is not None else method + " (sigma)" * (trials[0].parameter == "sigma")
            lines[label] = [trial for trial in trials if trial._rest == rest]
        panels = {}
        for key in dict.fromkeys(["map", "ap50", "f1", self.objective]):
            figure, title, _, sign = OBJECTIVES[key]
            curves = {label: [(t.value, getattr(t, figure)) for t in line] for label, line in lines.items()}
            best = (self.best.value, getattr(self.best, figure)) if key == self.objective else None
            panels[title] = Panel(curves, getattr(self.baseline, figure), sign < 0, best, self.noise)
        return chart(panels, *self.verdict().split("\n"))

    def __repr__(self) -> str:
        warnings = "\n".join(f"Warning: {warning}" for warning in self.warnings)
        return "\n\n".join(filter(None, [self.table(), warnings, self.verdict(), self.recommended.call]))
