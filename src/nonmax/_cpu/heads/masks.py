"""Instance masks from prototypes. Only the pixels inside each box are ever worked out."""

from typing import Annotated

import numpy as np

from nonmax._cpu.compiler import kernel, loop, routine
from nonmax._cpu.compiler.intrinsics import LANES, cast, load, maximum, minimum, repeat, total
from nonmax._cpu.compiler.types import ArrayOf
from nonmax._cpu.heads.views import Raw, ResultTable, TensorView, locate, widen

Taps = tuple[np.ndarray, np.ndarray]  # for each pixel, the prototype pixel before it, and how far past it is


@kernel
def paint(
    data: Raw,
    view: TensorView,
    image: int,
    columns: int,
    to_prototype: tuple[float, float, float, float],
    coefficients: ResultTable,
    windows: Annotated[np.ndarray, ArrayOf(2, "i8")],
    origin: tuple[int, int],
    masks: Annotated[np.ndarray, ArrayOf(3, "u1")],
) -> None:
    """Set the pixels of the blank `masks` where the blend of prototypes, enlarged bilinearly, is positive.

    The prototypes are the channels of the view, `columns` wide. `to_prototype` is the gain in x and in y,
    then the shift in each, that take a point of the photo to one of a prototype. The masks begin at the
    photo's x and y of `origin`, and each is painted only between the corners of its window.
    """
    rows, (gain_x, gain_y, shift_x, shift_y) = view.cells // columns, to_prototype
    height, width = masks.shape[1:]
    across = _taps(origin[0], width, gain_x, shift_x, columns)
    down = _taps(origin[1], height, gain_y, shift_y, rows)
    line, wide = np.zeros(columns + 1, np.float32), np.zeros((rows + 1, width), np.float32)
    for k in range(len(masks)):
        left, right = windows[k, 0] - origin[0], windows[k, 2] - origin[0]
        top, bottom = windows[k, 1] - origin[1], windows[k, 3] - origin[1]
        if left < right and top < bottom:
            first, stop = across[0][left], minimum(across[0][right - 1] + 2, columns)
            for row in range(down[0][top], minimum(down[0][bottom - 1] + 2, rows)):
                start = locate(view, image, row * columns + first)[0]
                if view.planar:
                    _blend_planes(data, view, start, coefficients[k], line[first:stop])
                else:
                    _blend_pixels(data, view, start, coefficients[k], line[first:stop])
                _stretch(line, across, left, wide[row, left:right])
            for y in range(top, bottom):
                above, under = wide[down[0][y], left:right], wide[down[0][y] + 1, left:right]
                _threshold(above, under, down[1][y], masks[k, y, left:right])


@routine
def _taps(first: int, count: int, gain: float, shift: float, size: int) -> Taps:
    before, past = np.empty(count, np.int64), np.empty(count, np.float32)
    for pixel in range(count):
        at = minimum(maximum((first + pixel + 0.5) * gain + shift - 0.5, 0.0), size - 1.0)
        before[pixel], past[pixel] = int(at), at - int(at)
    return before, past


@loop
def _blend_planes(
    data: np.ndarray, view: TensorView, start: int, coefficients: np.ndarray, line: np.ndarray
) -> None:
    for x in range(len(line)):
        line[x] = 0
    for channel in range(view.channels):
        weight, plane = np.float32(coefficients[channel]), data[start + channel * view.cells :]
        for x in range(len(line)):
            line[x] += weight * widen(plane[x], view, np.float32)


@loop
def _blend_pixels(
    data: np.ndarray, view: TensorView, start: int, coefficients: np.ndarray, line: np.ndarray
) -> None:
    whole = view.channels - view.channels % LANES
    for x in range(len(line)):
        at, sums = start + x * view.channels, repeat(np.float32(0))
        for first in range(0, whole, LANES):
            weights = cast(load(coefficients, first), np.float32)
            sums = sums + weights * widen(load(data, at + first), view, np.float32)
        line[x] = total(sums)
        for channel in range(whole, view.channels):
            line[x] += np.float32(coefficients[channel]) * widen(data[at + channel], view, np.float32)


@loop
def _stretch(line: np.ndarray, across: Taps, left: int, out: np.ndarray) -> None:
    before, past = across[0][left:], across[1][left:]
    for x in range(len(out)):
        a, b = line[np.uint64(before[x])], line[np.uint64(before[x] + 1)]
        out[x] = a + (b - a) * past[x]


@loop
def _threshold(above: np.ndarray, under: np.ndarray, past: float, out: np.ndarray) -> None:
    for x in range(len(out)):
        out[x] = above[x] + (under[x] - above[x]) * past > 0
