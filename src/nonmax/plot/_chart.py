"""The chart of a sweep: a panel for each figure, a curve for each method."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from nonmax.plot._canvas import BLANK, GAP, GRID, INK, MUTED, PALETTE, PAPER, captioned, montage


class Panel(NamedTuple):
    curves: dict[str, list[tuple[float, float]]]
    baseline: float
    lower_is_better: bool
    best: tuple[float, float] | None  # only the panel of the objective has it, and shows the noise
    noise: float | None


def chart(panels: dict[str, Panel], title: str, note: str = "") -> Image.Image:
    figure = Figure(figsize=(13, 4.6), dpi=100, facecolor=PAPER, layout="constrained")
    for axes, (name, panel) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        _panel(axes, name, panel)
        if panel.best:
            if panel.noise:
                band = panel.baseline - panel.noise, panel.baseline + panel.noise
                axes.axhspan(*band, color=INK, alpha=0.1, linewidth=0, label=" noise")
            axes.plot(*panel.best, "o", markersize=13, fillstyle="none", color=INK, label=" best")
            legend = axes.get_legend_handles_labels()
    figure.legend(*legend, loc="outside right center", frameon=False, labelcolor=INK)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    return montage([[captioned(picture, title, note)]], margin=GAP)


def _panel(axes: Axes, name: str, panel: Panel) -> None:
    curves, baseline, lower_is_better, *_ = panel
    for number, (label, points) in enumerate(curves.items()):
        first = number == 0
        colour = PALETTE[number % len(PALETTE)]
        axes.plot(
            *np.transpose(points),
            ".-" if number < len(PALETTE) else "x:",
            color=colour,
            linewidth=2.6 if first else 1.3,
            label=" " + label.replace("$", r"\$"),  # a model's name is neither hidden, as "_a" is, nor TeX
            zorder=2 + first,
        )
    axes.axhline(baseline, color=MUTED, linestyle="--", linewidth=1, label=" baseline")
    # The settings worth comparing lie close together; the hopeless ones may run off the panel.
    values = [value for points in curves.values() for _, value in points]
    bottom, top = min(values), max(values)
    if lower_is_better:
        top = max(baseline, min(top, 1.5 * bottom + 0.05))
    else:
        bottom = min(baseline, max(bottom, 0.9 * top))
    margin = max(top - bottom, 0.01) / 12
    axes.set(ylim=(bottom - margin, top + margin), facecolor=BLANK)
    axes.set_title(name, color=INK, loc="left", fontweight="bold")
    axes.set_xlabel("IoU threshold or sigma", color=MUTED)
    axes.tick_params(colors=MUTED, length=0)
    axes.grid(color=GRID)
    axes.spines[:].set_visible(False)
