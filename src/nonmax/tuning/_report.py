"""What a sweep found, as objects, a table, a dictionary and a chart."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from nonmax._core.extras import needs_extra

if TYPE_CHECKING:
    from PIL import Image

OBJECTIVES = {"map": "mAP", "ap50": "AP50", "f1": "F1"}


@dataclass(frozen=True)
class Trial:
    """One setting and how it did.

    Attributes:
        method: As in the `methods` of `tune`.
        parameter: "iou_threshold" or "sigma".
        value: The parameter's value.
        map: COCO's average precision, over IoU 0.5 to 0.95.
        ap50: Average precision at IoU 0.5.
        f1: The best F1 at IoU 0.5, over all classes together.
        score_threshold: The score threshold that gives that F1.
        detections: How many detections were scored for AP.
        call: The line of Python that applies the setting to one image.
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

    @property
    def setting(self) -> str:
        return f"{self.method} at {self.parameter} {self.value:g}"


@dataclass(frozen=True, repr=False)
class Tuning:
    """The result of `tune`. It prints as a table, a verdict and the call to paste.

    Attributes:
        trials: Every setting that was tried.
        baseline: Plain NMS at the baseline threshold.
        best: The trial with the highest objective; the baseline if none is higher.
        objective: "map", "ap50" or "f1".
        noise: Half the width of a 95% interval for `gain`, or None with too few images to tell.
        images: How many images the truth has.
        warnings: What may make the figures mislead.
    """

    trials: list[Trial]
    baseline: Trial
    best: Trial
    objective: str
    noise: float | None
    images: int
    warnings: list[str]

    @property
    def gain(self) -> float:
        """How much higher the objective is for `best` than for `baseline`."""
        return getattr(self.best, self.objective) - getattr(self.baseline, self.objective)

    @property
    def within_noise(self) -> bool:
        """Whether the gain could be down to the choice of images."""
        return self.noise is None or self.gain <= self.noise

    @property
    def recommended(self) -> Trial:
        """`best`, or `baseline` if the gain is within the noise."""
        return self.baseline if self.within_noise else self.best

    def verdict(self) -> str:
        name = OBJECTIVES[self.objective]
        if self.best is self.baseline:
            return f"Nothing beats the baseline, {self.baseline.setting}, on {name}."
        gain = f"Best {name}: {self.best.setting}, {self.gain:.4f} above the baseline."
        if self.noise is None:
            return f"{gain}\nToo few labelled images to tell that from noise: keep the baseline."
        noise = f"the noise of {self.images:,} images (±{self.noise:.4f} at 95%)"
        if self.within_noise:
            return f"{gain}\nThat is within {noise}: keep the baseline."
        return f"{gain}\nThat is more than {noise}."

    def table(self) -> str:
        """Every threshold of plain NMS, and the best setting of each other method."""
        lines = [
            f"{'method':<16}{'setting':<20}{'mAP':>7}{'AP50':>8}{'best F1':>9}{'at score':>10}{'boxes':>11}"
        ]
        for method in dict.fromkeys(trial.method for trial in self.trials):
            trials = [trial for trial in self.trials if trial.method == method]
            for trial in (
                trials if method == "nms" else [max(trials, key=lambda t: getattr(t, self.objective))]
            ):
                marks = ", ".join(mark for mark in ("baseline", "best") if trial is getattr(self, mark))
                lines.append(
                    f"{method:<16}{f'{trial.parameter} {trial.value:g}':<20}{trial.map:7.4f}{trial.ap50:8.4f}"
                    f"{trial.f1:9.4f}{trial.score_threshold:10.3f}{trial.detections:11,}  {marks}".rstrip()
                )
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for `json.dumps`."""
        derived = {
            "gain": self.gain,
            "within_noise": self.within_noise,
            "recommended": asdict(self.recommended),
        }
        return asdict(self) | derived

    def plot(self) -> "Image.Image":
        """A chart of mAP, AP50 and F1 for every trial."""
        with needs_extra("tune"):
            from nonmax.plot._chart import Curve, chart

        panels = {}
        for key, name in OBJECTIVES.items():
            curves: dict[str, Curve] = {}
            for trial in self.trials:
                label = f"{trial.method} (sigma)" if trial.parameter == "sigma" else trial.method
                curves.setdefault(label, []).append((trial.value, getattr(trial, key)))
            panels[name] = curves, getattr(self.baseline, key)
        best = self.best.value, getattr(self.best, self.objective)
        return chart(panels, OBJECTIVES[self.objective], best, self.noise, *self.verdict().split("\n"))

    def __repr__(self) -> str:
        warnings = "\n".join(f"Warning: {warning}" for warning in self.warnings)
        return "\n\n".join(filter(None, [self.table(), warnings, self.verdict(), self.recommended.call]))
