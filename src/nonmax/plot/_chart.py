"""The chart of a sweep: a panel for each figure, a curve for each method."""

from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from nonmax.plot._canvas import BLANK, GAP, GRID, INK, MUTED, PALETTE, PAPER, captioned, montage

Curve: TypeAlias = list[tuple[float, float]]


def chart(
    panels: dict[str, tuple[dict[str, Curve], float]],
    objective: str,
    best: tuple[float, float],
    noise: float | None,
    title: str,
    note: str = "",
) -> Image.Image:
    """Each panel has its curves and its baseline. That of the objective also shows the best and the noise."""
    figure = Figure(figsize=(13, 4.6), dpi=100, facecolor=PAPER, layout="constrained")
    for axes, (name, (curves, baseline)) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        _panel(axes, name, curves, baseline)
        if name == objective:
            if noise:
                axes.axhspan(
                    baseline - noise, baseline + noise, color=INK, alpha=0.1, linewidth=0, label="noise"
                )
            axes.plot(*best, "o", markersize=13, markerfacecolor="none", markeredgecolor=INK, label="best")
            legend = axes.get_legend_handles_labels()
    figure.legend(*legend, loc="outside right center", frameon=False, labelcolor=INK)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    return montage([[captioned(picture, title, note)]], margin=GAP)


def _panel(axes: Axes, name: str, curves: dict[str, Curve], baseline: float) -> None:
    for number, (label, points) in enumerate(curves.items()):
        first = number == 0
        colour = PALETTE[number % len(PALETTE)]
        axes.plot(
            *np.transpose(points),
            ".-",
            color=colour,
            linewidth=2.6 if first else 1.3,
            label=label,
            zorder=2 + first,
        )
    axes.axhline(baseline, color=MUTED, linestyle="--", linewidth=1, label="baseline")
    # The settings worth comparing lie close together; the hopeless ones may run off the bottom.
    values = [value for points in curves.values() for _, value in points]
    top = max(values)
    bottom = min(baseline, max(min(values), 0.9 * top))
    margin = max(top - bottom, 0.01) / 12
    axes.set(ylim=(bottom - margin, top + margin), facecolor=BLANK)
    axes.set_title(name, color=INK, loc="left", fontweight="bold")
    axes.set_xlabel("IoU threshold or sigma", color=MUTED)
    axes.tick_params(colors=MUTED, length=0)
    axes.grid(color=GRID)
    axes.spines[:].set_visible(False)
