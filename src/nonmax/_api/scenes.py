"""Reading each row's tile, and the scene that a group's tiles make up."""

from typing import NamedTuple

import numpy as np

from nonmax._core.arrays import ArrayLike
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import box_error, rewritten
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax._core.validation import read_reals
from nonmax._cpu.engine.checks import first_bad_box

SIDES = np.array([1.0, 1.0, -1.0, -1.0])  # times corners
ROUNDING = 1e-3  # of a tile's side: a border this close to the scene's edge is that edge


class Tiles(NamedTuple):
    """The distinct tiles of each group, the largest first."""

    codes: np.ndarray  # each row's tile. The other arrays are by tile
    borders: np.ndarray  # as sides: x1, y1, -x2, -y2
    inner: np.ndarray  # which of those are not the scene's edge
    scenes: np.ndarray  # codes from 0 up, rising
    starts: np.ndarray  # by scene: its first tile

    def lengths(self) -> np.ndarray:
        return -self.borders[:, 2:] - self.borders[:, :2]

    def least_in_scene(self, values: np.ndarray) -> np.ndarray:
        """For each tile, the least of the `values` of its scene's tiles."""
        return np.minimum.reduceat(values, self.starts)[self.scenes]


def read_tiles(tiles: ArrayLike, box_format: str, groups: np.ndarray, count: int) -> Tiles:
    tile_format, given = box_format if box_format in UPRIGHT else "xyxy", _read_rows(tiles, count)
    # Rows usually come tile by tile, so only the first of each run is looked at.
    edges = _run_edges(given, groups).nonzero()[0]
    firsts = edges[:-1]
    corners = rewritten(given[firsts], tile_format, "xyxy")
    if (bad := first_bad_box(corners)) >= 0:
        raise _tile_error(given, tile_format, int(firsts[bad]))
    names = groups[firsts] if len(groups) else np.zeros(len(firsts), np.int64)
    with np.errstate(all="ignore"):
        order = np.lexsort((*corners.T, -(corners[:, 2:] - corners[:, :2]).prod(axis=1), names))
        new, codes = _run_edges(corners[order], names[order])[:-1], np.empty(len(order), np.int64)
        codes[order], distinct = new.cumsum() - 1, order[new]
        if "wh" in tile_format:
            _refuse_corners(given[firsts[distinct]], box_format)
        _, starts, scenes = np.unique(names[distinct], return_index=True, return_inverse=True)
        borders = corners[distinct] * SIDES
        from_edge = borders - np.minimum.reduceat(borders, starts)[scenes]
        inner = np.greater(from_edge, ROUNDING * (-borders - borders[:, [2, 3, 0, 1]]), order="C")
    return Tiles(codes.repeat(edges[1:] - firsts), borders, inner, scenes, starts)


def _read_rows(tiles: ArrayLike, count: int) -> np.ndarray:
    given = read_reals(tiles, "tiles")
    if given.shape == (count, 4) or given.size == count == 0:
        return given.reshape(count, 4)
    hint = ": with the number of each box's tile, pass grid[numbers]" if given.shape == (count,) else ""
    raise InputError(
        Argument("tiles"), f"must have shape ({count}, 4), each box's own tile, not {given.shape}{hint}"
    )


def _run_edges(tiles: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(N + 1,): which rows have another tile or group than the row before, and the end."""
    edges = np.ones(len(tiles) + 1, bool)
    edges[1:-1] = (tiles[1:] != tiles[:-1]).view(np.uint32)[:, 0] != 0
    if len(groups):
        edges[1:-1] |= groups[1:] != groups[:-1]
    return edges


def _tile_error(given: np.ndarray, tile_format: str, row: int) -> InputError:
    if "wh" in tile_format or not np.isfinite(given[row]).all():
        return box_error(given, tile_format, row, "tiles")
    rule = f": each is its lower corner, then its higher one, not {given[row].tolist()}"
    return InputError(Argument("tiles"), "has x2 < x1 or y2 < y1", Row(row), rule)


def _refuse_corners(distinct: np.ndarray, box_format: str) -> None:
    """Read with sizes, a grid of corners has tiles that grow with their distance from the origin."""
    sizes = distinct[:, 2:] - distinct[:, :2]
    away = sizes[distinct[:, :2].any(axis=1)]
    is_grid = len(away) and away.min() > 0 and (away == away[0]).all()
    if is_grid and len(np.unique(distinct[(sizes == away[0]).all(axis=1)], axis=0)) > 1:
        raise InputError(
            Argument("tiles"),
            "holds corners, as from tile_grid, but must be in the boxes'",
            Option("box_format", box_format),
            f": pass convert(tiles, 'xyxy', {box_format!r})",
        )
