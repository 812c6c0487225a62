"""Bounds along the shapes' own direction. Upright bounds of long, thin, slanting shapes would all overlap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nonmax._core.outlines import Outlines
from nonmax._core.threads import slices
from nonmax._cpu.shapes import mean_coverage

SAMPLE = 64
THIN = 1 / 16  # of their bounds: what shapes cover that are worth turning
AT_ONCE = 1 << 14  # shapes


def tightened(shapes: Any, given: Any, outlines: Callable[[Any], Outlines]) -> Any:
    """The shapes with their bounds in a turned frame, if they are thin and most lie along its axes."""
    if not mean_coverage(shapes, step := len(given) // SAMPLE + 1) < THIN:
        return shapes
    with np.errstate(all="ignore"):
        present = ((areas := _areas(shapes.bounds)) > 0) & (areas < np.inf)
        rows = np.flatnonzero(present)
        sample = outlines(given[rows[::step]])
        turn = _direction(sample).conjugate()
        if not np.median(_areas(_bounds(sample, turn)) / areas[rows[::step]]) < 0.5:
            return shapes
        turned = np.concatenate(
            [_bounds(outlines(given[rows[part]]), turn) for part in slices(len(rows), AT_ONCE)]
        )
    if not np.isfinite(turned).all():
        return shapes
    bounds = shapes.bounds.copy()
    bounds[rows] = turned
    return shapes._replace(bounds=bounds)


def _areas(bounds: np.ndarray) -> np.ndarray:
    return (bounds[:, 2] - bounds[:, 0]) * (bounds[:, 3] - bounds[:, 1])


def _complex(points: np.ndarray) -> np.ndarray:
    return points.astype(np.float64, order="C").view(np.complex128)[:, 0]


def _direction(outlines: Outlines) -> complex:
    """The median of the shapes' long axes, within a quarter turn. A few that lie otherwise do not move it."""
    points, starts = _complex(outlines.points), outlines.rings[outlines.shapes]
    spokes = points - np.repeat(points[starts[:-1]], np.diff(starts))
    angles = np.angle(np.add.reduceat(spokes**2, starts[:-1])) / 2 % (np.pi / 2)
    return np.exp(1j * np.sort(angles)[len(angles) // 2])


def _bounds(outlines: Outlines, turn: complex) -> np.ndarray:
    points = (_complex(outlines.points) * turn).view(np.float64).reshape(-1, 2)
    starts = outlines.rings[outlines.shapes[:-1]]
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    rounding = (abs(low) + abs(high)).sum(axis=1, keepdims=True) * 2.0**-48
    return np.hstack([low - rounding, high + rounding])
