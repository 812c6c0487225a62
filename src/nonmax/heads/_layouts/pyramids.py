"""The grids of cells that a detector's anchors lie on, one for each stride."""

from functools import lru_cache
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.errors import Argument, InputError
from nonmax.heads._layouts.options import Size, read_positives

USUAL_STRIDES = (8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32)  # the plain models, P6 and P2
MOST_OBLONG = 8  # the ratio of the sides of an input


class Pyramid(NamedTuple):
    """Anchors are counted by level, then by their place in a cell, then row by row."""

    size: Size
    strides: tuple[int, ...]
    per_cell: int = 1

    @property
    def grids(self) -> list[Size]:
        return [(-(-self.size[0] // stride), -(-self.size[1] // stride)) for stride in self.strides]

    @property
    def anchors(self) -> int:
        return self.per_cell * sum(rows * columns for rows, columns in self.grids)

    def centres(self, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 2) centres of the anchors' cells in pixels, and their (N, 1) strides."""
        rows, columns = np.array(self.grids).T
        ends = np.cumsum(rows * columns * self.per_cell)
        level = ends.searchsorted(anchors, "right")
        y, x = np.divmod((anchors - ends[level]) % (rows * columns)[level], columns[level])
        strides = np.array(self.strides)[level, None]
        return (np.array([x, y]).T + 0.5) * strides, strides


def read_strides(value: Any) -> tuple[int, ...]:
    strides = read_positives(value, "strides")
    if strides.ndim != 1 or (strides % 1).any():
        raise InputError(Argument("strides"), f"must be whole numbers, such as (8, 16, 32), not {value!r}")
    return tuple(sorted(map(int, strides)))


def pyramids_at(size: Size, strides: tuple[int, ...] | None, per_cell: int = 1) -> list[Pyramid]:
    """Those of an input size: with the strides given, or else with each of the usual ones."""
    return [Pyramid(size, each, per_cell) for each in ([strides] if strides else USUAL_STRIDES)]


@lru_cache(maxsize=16)
def pyramids_of(anchors: int, per_cell: int = 1) -> list[Pyramid]:
    """Every usual one with so many anchors, the squarest first."""
    found = []
    for strides in USUAL_STRIDES:
        top = strides[-1]
        cells, rest = divmod(anchors, Pyramid((top, top), strides, per_cell).anchors)
        for rows in range(isqrt(cells), 0, -1) if rest == 0 else ():
            if cells % rows == 0 and cells // rows <= MOST_OBLONG * rows:
                size = rows * top, cells // rows * top
                found += [Pyramid(each, strides, per_cell) for each in dict.fromkeys([size, size[::-1]])]
    return found


def square_input(anchors: int) -> int | None:
    """The side of the square input that has so many anchors, one a cell."""
    return next((height for (height, width), _, _ in pyramids_of(anchors) if height == width), None)


def cell_table(
    rows: int, columns: int, step: Any, size: Any, reach: float = 1.0, start: float = 0.0
) -> np.ndarray:
    """The table of `Cells` for a grid, row by row. A centre ranges over `reach` cells, around `start`."""
    table = np.empty((rows * columns, 6))
    table[:, :2] = (np.indices((rows, columns)).reshape(2, -1)[::-1].T + start - (reach - 1) / 2) * step
    table[:, 2:4], table[:, 4:] = np.multiply(step, reach), size
    return table
