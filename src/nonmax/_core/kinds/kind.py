"""What every kind of shape provides."""

from typing import Any, TypeAlias

import numpy as np

from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import Part
from nonmax._core.outlines import Outlines
from nonmax._cpu.shapes import Geometry

# The caller's shapes once read: an array with a row for each, or `Outlines`. It has a length, takes an index
# of rows, and can be read again.
Given: TypeAlias = Any
Fault: TypeAlias = tuple[str, list[Part]]  # what a row has, and what follows its number in the message


class Kind:
    """The shapes of one box format."""

    metrics: tuple[str, ...] = ("iou", "ios")
    may_slant = False  # whether bounds along other axes could be far tighter

    def __init__(self, box_format: str) -> None:
        self.box_format = box_format
        _, self.columns, self.quarter_turn = BOX_FORMATS[box_format]

    def read(self, value: Any, name: str) -> Given:
        """Refuses what is not such shapes at all, but not a bad row."""
        raise NotImplementedError

    def shapes(self, given: Given, metric: str = "iou") -> Geometry:
        """For the engine. The bounds of a shape that is at fault come out inverted or not finite."""
        raise NotImplementedError

    def fault(self, given: Given, row: int) -> Fault:
        raise NotImplementedError

    def check_together(
        self, given: Given, shapes: Any, rows: np.ndarray, groups: np.ndarray, name: str
    ) -> None:
        """Refuse `rows` that are sound one by one, but not as a whole or within one of the `groups`."""

    def joined(self, first: Given, second: Given) -> Given:
        return np.concatenate([first, second])

    def bounds(self, given: Given) -> np.ndarray:
        """As those of `shapes`, but always along x and y."""
        return self.shapes(given).bounds

    def outlines(self, given: Given) -> Outlines:
        raise NotImplementedError

    def union(self, given: Given, seeds: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """For each of the rows `kept`, the least shape that covers the rows whose seed it is."""
        raise NotImplementedError


def members_of(seeds: np.ndarray, kept: np.ndarray) -> list[np.ndarray]:
    """For each of the rows `kept`, the rows whose seed it is."""
    rows = seeds.argsort(kind="stable")
    starts, stops = (seeds[rows].searchsorted(kept, side).tolist() for side in ("left", "right"))
    return [rows[start:stop] for start, stop in zip(starts, stops, strict=True)]


def as_objects(items: Any) -> np.ndarray:
    """A sequence as an array with one axis, whatever its items are."""
    return np.fromiter(items, object, len(items))
