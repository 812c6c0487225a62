"""Polygons in three flat arrays, with no Python object for each."""

from itertools import pairwise

import numpy as np


class Outlines:
    """Shapes made of rings, which may be closed or not and wind either way. They fill by the even-odd rule.

    Attributes:
        points: (P, 2) float32 or float64.
        rings: (R + 1,) int64: where each ring starts in `points`, then P.
        shapes: (N + 1,) int64: where each shape starts in `rings`, then R.
    """

    __slots__ = "points", "rings", "shapes"

    def __init__(self, points: np.ndarray, rings: np.ndarray, shapes: np.ndarray) -> None:
        self.points, self.rings, self.shapes = points, rings, shapes

    @classmethod
    def of_rings(cls, points: np.ndarray, sizes: np.ndarray | list[int]) -> "Outlines":
        """A ring for each shape, with so many points."""
        return cls(points, offsets(sizes), np.arange(len(sizes) + 1, dtype=np.int64))

    @classmethod
    def of_array(cls, polygons: np.ndarray) -> "Outlines":
        """From (N, V, 2)."""
        shapes = np.arange(len(polygons) + 1, dtype=np.int64)
        return cls(polygons.reshape(-1, 2), shapes * polygons.shape[1], shapes)

    def __len__(self) -> int:
        return len(self.shapes) - 1

    def __getitem__(self, rows: slice | np.ndarray) -> "Outlines":
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(len(self))
            shapes = self.shapes[start : max(start, stop) + 1]
            rings = self.rings[shapes[0] : shapes[-1] + 1]
            return Outlines(self.points[rings[0] : rings[-1]], rings - rings[0], shapes - shapes[0])
        chosen, shapes = ranges(self.shapes[:-1][rows], self.shapes[1:][rows])
        points, rings = ranges(self.rings[chosen], self.rings[chosen + 1])
        return Outlines(self.points.take(points, axis=0), rings, shapes)

    def __add__(self, other: "Outlines") -> "Outlines":
        return Outlines(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.rings[:-1], other.rings + self.rings[-1]]),
            np.concatenate([self.shapes[:-1], other.shapes + self.shapes[-1]]),
        )

    def rings_of(self, row: int) -> list[np.ndarray]:
        starts = self.rings[self.shapes[row] : self.shapes[row + 1] + 1]
        return [self.points[start:stop] for start, stop in pairwise(starts.tolist())]


def offsets(sizes: np.ndarray | list[int]) -> np.ndarray:
    """Where each of so many items starts if they are laid end to end, and then their total."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers from each start up to its stop, end to end, and their `offsets`."""
    places = offsets(stops - starts)
    return np.arange(places[-1]) + np.repeat(starts - places[:-1], stops - starts), places
