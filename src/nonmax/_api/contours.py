"""Shapes that run through the centres of their outermost pixels, as OpenCV's contours and their boxes do.

They stop a pixel short of a seam. So they are grown to the pixels' edges before they are compared.
"""

import numpy as np

from nonmax._api.convert import convert
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import outlines_of
from nonmax._core.kinds.kind import Given
from nonmax._core.kinds.polygons import shapely_io
from nonmax._core.outlines import Outlines
from nonmax._cpu.methods.scenes import Tiles, shortfalls

HALF = 0.501  # of a pixel: a little over, so that rounding leaves no slit
DECIMALS = 2  # of a pixel, to which a box fitted in float32 is right


def pixel_steps(
    given: Given, box_format: str, bounds: np.ndarray, rows: np.ndarray, tiles: Tiles
) -> np.ndarray | None:
    """By row: the x and y from one pixel to the next if its scene has such shapes, else 0. None if none has.

    In such a scene the shapes reach a tile's first row or column, but come no nearer to the opposite border
    than one pixel. That is 1, or else the shortest step of an outline.
    """
    if box_format == "mask":
        return None
    if box_format not in UPRIGHT and box_format != "polygon":
        bounds = _of_rotated(given, box_format, bounds)
    if (steps := shortfalls(bounds, rows, tiles, box_format == "polygon")) is None:
        return None
    scenes, sizes = tiles.scenes[tiles.codes], steps[:, 0]
    if not np.isin(sizes, (0, 1)).all():
        shortest = np.full(len(sizes), np.inf)
        np.minimum.at(shortest, scenes[rows], _shortest_steps(outlines_of(given[rows], "polygon")))
        steps[(sizes != 1) & ~np.isclose(shortest, sizes, rtol=0.01, atol=0)] = 0
    return steps[scenes] if steps.any() else None


def _of_rotated(given: Given, box_format: str, bounds: np.ndarray) -> np.ndarray:
    """A slanting box sticks out past its contour, so only the others show how far contours go."""
    corners = outlines_of(given, box_format).points.reshape(-1, 4, 2)
    with np.errstate(all="ignore"):
        slants = abs(np.diff(corners, axis=1)).min(axis=2).round(DECIMALS).any(axis=1)
        return np.where(slants[:, None] & (np.arange(4) >= 2), -np.inf, bounds.round(DECIMALS))


def _shortest_steps(outlines: Outlines) -> np.ndarray:
    """Of each shape: the least that x or y changes by from one vertex to the next."""
    steps = abs(np.diff(outlines.points, axis=0, append=outlines.points[:1]))
    steps[outlines.rings[1:] - 1] = 0
    steps = np.where(steps > 0, steps, np.inf).min(axis=1)
    return np.minimum.reduceat(steps, outlines.rings[outlines.shapes[:-1]])


def grown_bounds(bounds: np.ndarray, steps: np.ndarray | None) -> np.ndarray:
    return bounds if steps is None else bounds + np.hstack([np.minimum(steps, 0), np.maximum(steps, 0)])


def grown(given: Given, box_format: str, steps: np.ndarray) -> Outlines:
    """Each takes in the rest of its pixels."""
    if box_format != "polygon":
        boxes = convert(given.astype(np.float64), box_format, "cxcywh_rad")
        boxes[:, :4] += np.hstack([steps / 2, abs(steps)])
        return outlines_of(boxes, "cxcywh_rad")
    geometries = shapely_io()
    shapes, some = geometries.from_outlines(outlines_of(given, box_format)), steps[:, 0] > 0
    shapes[some] = geometries.dilated(shapes[some], steps[some, 0] * HALF)
    out: Outlines = geometries.to_outlines(shapes)
    out.points += steps.repeat(np.diff(out.rings[out.shapes]), axis=0) / 2
    return out


def without_slits(unions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each seam leaves one between an object's pieces, a pixel wide."""
    return shapely_io().closed(unions, sizes * HALF)
