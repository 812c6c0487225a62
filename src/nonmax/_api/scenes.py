"""Reading each row's tile."""

import numpy as np

from nonmax._core.arrays import ArrayLike
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import box_error, rewritten
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax._core.validation import read_reals
from nonmax._cpu.engine.checks import first_bad_box
from nonmax._cpu.methods.scenes import Tiles, distinct_tiles

SIDES = np.array([1.0, 1.0, -1.0, -1.0])  # times corners, or the other way


def read_tiles(tiles: ArrayLike, box_format: str, groups: np.ndarray, count: int) -> Tiles:
    tile_format, given = box_format if box_format in UPRIGHT else "xyxy", read_tile_rows(tiles, count)
    corners = rewritten(given, tile_format, "xyxy")
    if (row := first_bad_box(corners)) >= 0:
        raise _tile_error(given, tile_format, row)
    distinct = Tiles(*distinct_tiles(corners, groups))
    if "wh" in tile_format:
        _refuse_corners(rewritten(distinct.borders * SIDES, "xyxy", tile_format), box_format)
    return distinct


def read_tile_rows(tiles: ArrayLike, count: int) -> np.ndarray:
    given = read_reals(tiles, "tiles")
    if given.shape == (count, 4) or given.size == count == 0:
        return given.reshape(count, 4)
    hint = ": with the number of each box's tile, pass grid[numbers]" if given.shape == (count,) else ""
    raise InputError(
        Argument("tiles"), f"must have shape ({count}, 4), each box's own tile, not {given.shape}{hint}"
    )


def _tile_error(given: np.ndarray, tile_format: str, row: int) -> InputError:
    if "wh" in tile_format or not np.isfinite(given[row]).all():
        return box_error(given, tile_format, row, "tiles")
    rule = f": each is its lower corner, then its higher one, not {given[row].tolist()}"
    return InputError(Argument("tiles"), "has x2 < x1 or y2 < y1", Row(row), rule)


def _refuse_corners(distinct: np.ndarray, box_format: str) -> None:
    """Read with sizes, a grid of corners has tiles that grow with their distance from the origin."""
    with np.errstate(all="ignore"):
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
