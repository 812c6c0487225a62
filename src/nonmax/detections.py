"""The result of every function that makes boxes rather than choosing among them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Generic

import numpy as np

from nonmax._core.arrays import Array, like, to_numpy


@dataclass(frozen=True, eq=False)
class Detections(Generic[Array]):
    """K detections, best first. The arrays are NumPy or torch, as the input was.

    Attributes:
        boxes: (K, 4), or as many columns as the box format has.
        scores: (K,).
        classes: (K,), or None if the input had none.
        indices: (K,) the input row or anchor behind each; of a merge, its best member.
        groups: (K,), or None if the input had none.
        assignment: (N,) from `merge` and `fuse`: the detection that each input row went into, or -1.
        extras: (K, E) from `postprocess`: the head's extra channels, untouched.
        keypoints: (K, P, 2 or 3) from `postprocess`.
        masks: (K, H, W) booleans from `postprocess`.
    """

    boxes: Array
    scores: Array
    classes: Array | None
    indices: Array
    groups: Array | None = None
    assignment: Array | None = None
    extras: Array | None = None
    keypoints: Array | None = None
    masks: Array | None = None

    def __len__(self) -> int:
        return len(self.scores)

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
