"""The result of every function that makes boxes rather than choosing among them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Generic

import numpy as np

from nonmax._core.arrays import Array, like, to_numpy


@dataclass(frozen=True, eq=False, init=False)
class Detections(Generic[Array]):
    """K detections, best first. The arrays are NumPy or torch, as the input was.

    A slice, a mask or row numbers choose among them, in every field at once. One number, or a step of
    iteration, gives a `Detections` of length 1.

    Attributes:
        boxes: (K, 4), or as many columns as the box format has.
        scores: (K,).
        classes: (K,), or None if the input had none.
        indices: (K,) the input row or anchor behind each; of a merge, its best member.
        groups: (K,), or None if the input had none.
        assignment: (N,) from `merge`, `fuse` and `join_tiles`: the detection that each row went into, or -1.
        extras: (K, E) from `postprocess`: the head's extra channels, untouched.
        keypoints: (K, P, 2 or 3) from `postprocess`.
        masks: From `postprocess`: (K, H, W) booleans, or a list of K COCO run-length dicts.

    Examples:
        >>> found = Detections(np.zeros((3, 4)), np.array([0.9, 0.6, 0.3]), None, np.array([7, 2, 5]))
        >>> found[found.scores > 0.5].indices
        array([7, 2])
    """

    boxes: Array
    scores: Array
    classes: Array | None
    indices: Array
    groups: Array | None = None
    assignment: Array | None = None
    extras: Array | None = None
    keypoints: Array | None = None
    masks: Any = None

    def __init__(
        self,
        boxes: Array,
        scores: Array,
        classes: Array | None,
        indices: Array,
        groups: Array | None = None,
        assignment: Array | None = None,
        extras: Array | None = None,
        keypoints: Array | None = None,
        masks: Any = None,
    ) -> None:
        own = self.__dict__  # three times as quick as what a frozen dataclass generates
        own["boxes"], own["scores"], own["classes"] = boxes, scores, classes
        own["indices"], own["groups"], own["assignment"] = indices, groups, assignment
        own["extras"], own["keypoints"], own["masks"] = extras, keypoints, masks

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> "Iterator[Detections[Array]]":
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> "Detections[Array]":
        rows = _rows(index, len(self))
        chosen = {field.name: getattr(self, field.name) for field in fields(self)}
        assignment = chosen.pop("assignment")
        return Detections(
            **{name: _take(column, rows) for name, column in chosen.items()},
            assignment=None if assignment is None else _reassigned(assignment, rows, len(self)),
        )

    @property
    def members(self) -> list[Array]:
        """For each detection, the input rows that went into it, in input order."""
        if self.assignment is None:
            return list(self.indices[:, None])
        assignment = to_numpy(self.assignment, "assignment")
        rows = assignment.argsort(kind="stable")
        edges = assignment[rows].searchsorted(np.arange(len(self) + 1)).tolist()
        members = like(self.assignment, rows)
        return [members[start:stop] for start, stop in pairwise(edges)]


def _rows(index: Any, count: int) -> Any:
    """A rising slice where one will do, since it copies nothing, and else row numbers."""
    if isinstance(index, slice):
        return index if (index.step or 1) > 0 else np.arange(count)[index].copy()
    given = to_numpy(index, "index")
    if isinstance(index, tuple) or given.ndim > 1 or (given.size and given.dtype.kind not in "biu"):
        raise TypeError(f"Detections take a row number, a slice, a mask or row numbers, not {index!r}")
    if given.ndim == 0:
        row = range(count)[given]
        return slice(row, row + 1)
    return np.arange(count)[given if given.size or given.dtype == bool else given.astype(int)]


def _take(column: Any, rows: Any) -> Any:
    if isinstance(column, list) and not isinstance(rows, slice):
        return [column[row] for row in rows.tolist()]
    return None if column is None else column[rows]


def _reassigned(assignment: Any, rows: Any, count: int) -> Any:
    """The members of a detection that is left out now belong to none."""
    rows, places = np.arange(count)[rows], np.full(count + 1, -1, np.int64)
    places[rows] = np.arange(len(rows))
    if np.count_nonzero(places >= 0) < len(rows):
        raise IndexError("a merged detection cannot be chosen twice: each input row belongs to only one")
    return like(assignment, places[to_numpy(assignment, "assignment")])
