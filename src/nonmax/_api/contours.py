"""Shapes that run through the centres of their outermost pixels, as OpenCV's contours and their bounds do.

They stop a pixel short of a seam. So they are grown to the pixels' edges before they are compared.
"""

from typing import Any

import numpy as np

from nonmax._api.scenes import Tiles
from nonmax._core.boxes import outlines_of
from nonmax._core.kinds.kind import Given
from nonmax._core.kinds.polygons import shapely_io
from nonmax._core.outlines import Outlines

FEWEST_PIXELS = 16  # along a tile's side
HALF = 0.501  # of a pixel: a little over, so that rounding leaves no slit


def pixel_steps(
    given: Given, box_format: str, rows: np.ndarray, tiles: Tiles, gaps: np.ndarray
) -> np.ndarray | None:
    """By row: the x and y from one pixel to the next if its scene has such shapes, else 0. None if none has.

    `gaps` says how near the shapes come to each border of each tile. In such a scene they reach a tile's
    first row or column, but come no nearer to the opposite border than one pixel. That is 1, or else the
    shortest step of an outline.
    """
    if len(tiles.starts) == 1 and gaps[:, 2].min() <= 0:  # the usual case
        return None
    left, top, right, bottom = tiles.least_in_scene(gaps).T
    sizes = np.minimum(right, np.maximum(top, bottom))
    likely = (sizes > 0) & (np.minimum(left, np.minimum(top, bottom)) < sizes / 2)
    likely &= sizes <= tiles.least_in_scene(tiles.lengths().min(axis=1)) / FEWEST_PIXELS
    is_pixel = sizes == 1
    if box_format == "polygon" and (likely & ~is_pixel).any():
        steps = np.full(len(sizes), np.inf)
        np.minimum.at(steps, tiles.codes[rows], _shortest_steps(outlines_of(given[rows], "polygon")))
        is_pixel |= np.isclose(tiles.least_in_scene(steps), sizes, rtol=0.01, atol=0)
    if not (likely & is_pixel).any():
        return None
    sizes = np.where(likely & is_pixel, sizes, 0)
    return np.column_stack([sizes, np.where(bottom < sizes / 2, -sizes, sizes)])[tiles.codes]  # y may be up


def _shortest_steps(outlines: Outlines) -> np.ndarray:
    """Of each shape: the least that x or y changes by from one vertex to the next."""
    steps = abs(np.diff(outlines.points, axis=0, append=outlines.points[:1]))
    steps[outlines.rings[1:] - 1] = 0
    steps = np.where(steps > 0, steps, np.inf).min(axis=1)
    return np.minimum.reduceat(steps, outlines.rings[outlines.shapes[:-1]])


def grown_bounds(bounds: np.ndarray, steps: np.ndarray) -> np.ndarray:
    return bounds + np.hstack([np.minimum(steps, 0), np.maximum(steps, 0)])


def grown(outlines: Outlines, steps: np.ndarray) -> Outlines:
    """Each takes in the rest of its pixels."""
    geometries = shapely_io()
    shapes, some = geometries.from_outlines(outlines), steps[:, 0] > 0
    shapes[some] = geometries.dilated(shapes[some], steps[some, 0] * HALF)
    out: Outlines = geometries.to_outlines(shapes)
    out.points += steps.repeat(np.diff(out.rings[out.shapes]), axis=0) / 2
    return out


def without_slits(unions: np.ndarray, sizes: np.ndarray) -> Any:
    """Each seam leaves one between an object's pieces, a pixel wide."""
    return shapely_io().closed(unions, sizes * HALF)
