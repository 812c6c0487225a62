"""What the engine asks of a kind of shape, and the two simplest kinds.

A kind is a NamedTuple of arrays with the field `bounds`, (N, 4) upright boxes around its shapes, and the
methods `coverage` and `overlap`. A shape whose bounds have no area overlaps nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmax._cpu.jit import method
from nonmax._cpu.overlap import box_at, box_overlap

Shapes = Any


@method
def coverage(shapes: Shapes, row: int) -> float:
    """The share of its bounds that the shape covers."""
    raise NotImplementedError


@method
def overlap(shapes: Shapes, better: int, worse: int, metric: int) -> float:
    """The exact overlap of two rows, the higher-ranked one first."""
    raise NotImplementedError


class Upright(NamedTuple):
    bounds: np.ndarray

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        return box_overlap(box_at(self.bounds, better), box_at(self.bounds, worse), metric)


class Tabulated(NamedTuple):
    """Items whose overlaps the caller worked out. All have the same bounds, so each pair is looked up."""

    bounds: np.ndarray
    overlaps: np.ndarray

    def coverage(self, row: int) -> float:
        return 1.0

    def overlap(self, better: int, worse: int, metric: int) -> float:
        return self.overlaps[better, worse]
