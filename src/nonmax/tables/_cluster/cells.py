"""Dividing boxes among cells: a k-d tree over (image, x, y), grown on a sample.

An image is a point on the first axis, its hash, so a cut there parts whole images. A cut in x or y
parts a scene, and a box that it touches goes to both sides.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nonmax._core.box_formats import BOX_FORMATS
from nonmax.tables._predictions import Predictions

IMAGE, X, Y = range(3)
CUT = [name for name in BOX_FORMATS if name != "mask"]  # the formats whose scenes may be cut
SPATIAL_COST = 1.1  # a cut in space leaves work at its border, so it must balance this much better


class Extents(NamedTuple):
    """For each axis, where each box starts and where it ends."""

    low: tuple[np.ndarray, ...]
    high: tuple[np.ndarray, ...]

    def sides(self, axis: int, cut: float, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that reach below the cut, and those that reach it. A bad box too lands on a side."""
        below = self.low[axis][rows] < cut
        return rows.compress(below), rows.compress(~below | (self.high[axis][rows] >= cut))


def extents_of(images: np.ndarray, predictions: Predictions, rows: np.ndarray | slice) -> Extents:
    """`predictions` has the shapes of `rows`. The other rows, and masks and the like, reach across no cut."""
    bounds = np.zeros((4, len(images)))
    if predictions.box_format in CUT:
        bounds[:, rows] = predictions.bounds.T
    x1, y1, x2, y2 = bounds
    return Extents((images, x1, y1), (images, x2, y2))


@dataclass(frozen=True)
class Cell:
    """The region from `low` up to but not including `high`. Unless it is a leaf, it has two halves."""

    low: tuple[float, ...] = (-np.inf,) * 3
    high: tuple[float, ...] = (np.inf,) * 3
    axis: int = IMAGE
    cut: float = np.nan
    halves: tuple["Cell", ...] = ()

    @property
    def has_borders(self) -> bool:
        """Whether boxes outside it may overlap boxes inside."""
        return bool(np.isfinite(self.low[X:] + self.high[X:]).any())

    def crossed_by(self, extents: Extents) -> np.ndarray:
        """Which boxes another cell has too."""
        (_, x1, y1), (_, x2, y2) = extents
        return (x1 < self.low[X]) | (y1 < self.low[Y]) | (x2 >= self.high[X]) | (y2 >= self.high[Y])

    def leaves(self) -> int:
        return sum(half.leaves() for half in self.halves) or 1

    def share_out(self, extents: Extents, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The rows of each leaf in turn."""
        if not self.halves:
            yield rows
            return
        for half, side in zip(self.halves, extents.sides(self.axis, self.cut, rows), strict=True):
            yield from half.share_out(extents, side)


def divide(sample: Extents, weights: np.ndarray, leaves: int, axes: list[int]) -> Cell:
    """At most `leaves` cells with about equal shares of the sample's weight."""

    def grow(cell: Cell, rows: np.ndarray, leaves: int) -> Cell:
        total = weights[rows].sum()
        if leaves < 2 or len(rows) < 2:
            return cell
        share, options = (leaves // 2) / leaves, []
        for axis in axes:
            for cut in _cuts(sample.low[axis][rows] / 2 + sample.high[axis][rows] / 2, weights[rows], share):
                below, above = (weights[side].sum() / total for side in sample.sides(axis, cut, rows))
                divides = max(below, above) < 1 and below + above < 1.5  # a pile cannot be cut
                if divides and cell.low[axis] < cut < cell.high[axis]:
                    load = max(below / share, above / (1 - share)) * (SPATIAL_COST if axis else 1)
                    options.append((load, axis, cut, below / (below + above)))
        if not options:
            return cell
        _, axis, cut, achieved = min(options)
        first = min(max(round(leaves * achieved), 1), leaves - 1)
        below, above = sample.sides(axis, cut, rows)
        lower = grow(Cell(cell.low, _with(cell.high, axis, cut)), below, first)
        upper = grow(Cell(_with(cell.low, axis, cut), cell.high), above, leaves - first)
        return Cell(cell.low, cell.high, axis, cut, (lower, upper))

    return grow(Cell(), np.flatnonzero(np.isfinite(sample).all(axis=(0, 1))), leaves)


def _cuts(centres: np.ndarray, weights: np.ndarray, share: float) -> tuple[float, float]:
    """Just below and just above the centre that has `share` of the weight before it."""
    order = centres.argsort()
    before = weights[order].cumsum()
    middle = centres[order[before.searchsorted(share * before[-1])]]
    return float(middle), float(np.nextafter(middle, np.inf))


def _with(point: tuple[float, ...], axis: int, value: float) -> tuple[float, ...]:
    return (*point[:axis], value, *point[axis + 1 :])
