"""The tiles of each scene, and how near its shapes come to their borders.

Here a box is its four sides: x1, y1, -x2 and -y2. Whichever the side, lower is then further out.
"""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, routine
from nonmax._cpu.compiler.intrinsics import allocate, maximum, minimum
from nonmax._cpu.compiler.types import ArrayOf, Bools, DoubleTable, Integers, Rows
from nonmax._cpu.engine.rank import rank, segments
from nonmax._cpu.shapes.upright import box_area, box_at

ROUNDING = 1e-3  # of a tile's side: a border this close to the scene's edge is that edge
FEWEST_PIXELS = 16  # along a tile's side


class Tiles(NamedTuple):
    """The distinct tiles of each group, the largest first."""

    codes: Integers  # each row's tile. The other arrays are by tile
    borders: DoubleTable  # as sides
    inner: Annotated[np.ndarray, ArrayOf(2, "?")]  # which of those are not the scene's edge
    scenes: Integers  # codes from 0 up, rising
    has_whole_image: Bools  # is one of its scene's tiles all of that scene?


@kernel
def distinct_tiles(corners: DoubleTable, groups: Integers) -> tuple[np.ndarray, ...]:
    """The fields of `Tiles`, from each row's tile."""
    firsts = _first_rows(corners, groups)
    codes, borders = np.full(len(corners), -1, np.int64), np.empty((len(firsts), 4))
    scenes, count, before = np.empty(len(firsts), np.int64), 0, firsts.dtype.type(0)
    rows, _, edges = segments(groups, firsts)
    for scene in range(len(edges) - 1):
        for at in range(edges[scene], edges[scene + 1]):
            row = rows[at]
            if count == 0 or not _same_tile(corners, groups, row, before):
                for side in range(4):
                    borders[count, side] = side_at(corners, row, side)
                scenes[count], count = scene, count + 1
            codes[row], before = count - 1, row
    for row in range(len(codes)):
        if codes[row] < 0:
            codes[row] = codes[row - 1]
    inner, has_whole_image = _inner_borders(borders[:count], scenes[:count], len(edges) - 1)
    return codes, borders[:count], inner, scenes[:count], has_whole_image


@routine
def _first_rows(corners: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Rows usually come tile by tile, so only the first of each run is sorted: by area, then by place."""
    rows, keys, count = allocate(len(corners), np.uint32), allocate(len(corners), np.float64), 0
    for row in range(len(corners)):
        if row == 0 or not _same_tile(corners, groups, row, row - 1):
            rows[count], count = row, count + 1
    for column in range(5):
        for row in rows[:count]:
            keys[row] = -corners[row, column] if column < 4 else box_area(box_at(corners, row))
        rank(keys, rows[:count])
    return rows[:count]


@inline
def _same_tile(corners: np.ndarray, groups: np.ndarray, a: int, b: int) -> bool:
    return box_at(corners, a) == box_at(corners, b) and (len(groups) == 0 or groups[a] == groups[b])


@routine
def _inner_borders(borders: np.ndarray, scenes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    edges, whole = np.full((count, 4), np.inf), np.zeros(count, np.bool_)
    inner = np.empty(borders.shape, np.bool_)
    for tile in range(len(borders)):
        for side in range(4):
            edges[scenes[tile], side] = minimum(edges[scenes[tile], side], borders[tile, side])
    for tile in range(len(borders)):
        for side in range(4):
            from_edge = borders[tile, side] - edges[scenes[tile], side]
            inner[tile, side] = from_edge > ROUNDING * length_at(borders[tile], side)
        whole[scenes[tile]] |= not inner[tile].any()
    return inner, whole[scenes]


@kernel
def shortfalls(corners: DoubleTable, rows: Rows, tiles: Tiles, any_size: bool) -> np.ndarray | None:
    """By scene: the x and y by which its boxes stop short of one border, if they reach the opposite one.

    That may be a pixel. It is 0 if it is too large for one, or not 1 unless `any_size`. None if all are 0.
    """
    count = tiles.scenes[-1] + 1 if len(rows) else 0
    gaps, largest, steps = np.full((count, 4), np.inf), np.full(count, np.inf), np.zeros((count, 2))
    for row in rows:
        borders, scene = tiles.borders[tiles.codes[row]], tiles.scenes[tiles.codes[row]]
        for side in range(4):
            gaps[scene, side] = minimum(gaps[scene, side], side_at(corners, row, side) - borders[side])
            largest[scene] = minimum(largest[scene], length_at(borders, side) / FEWEST_PIXELS)
    for scene in range(count):
        left, top, right, bottom = box_at(gaps, scene)
        size = minimum(right, maximum(top, bottom))
        reaches = minimum(left, minimum(top, bottom)) < size / 2
        if reaches and 0 < size <= largest[scene] and (any_size or size == 1):
            steps[scene, 0], steps[scene, 1] = size, -size if bottom < size / 2 else size  # y may point up
    return steps if steps.any() else None


@inline
def side_at(corners: np.ndarray, row: int, side: int) -> float:
    return corners[row, side] if side < 2 else -corners[row, side]


@inline
def length_at(sides: np.ndarray, side: int) -> float:
    """From this side to the opposite one."""
    return -sides[side] - sides[side ^ 2]
