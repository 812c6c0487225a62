"""Pieces of any shape: as polygons, which a tile's border can cut, and united."""

import numpy as np

from nonmax._api.contours import grown, grown_bounds
from nonmax._api.convert import convert
from nonmax._api.tiled_masks import outlines_of_masks
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.boxes import outlines_of, union_of
from nonmax._core.kinds.kind import Given
from nonmax._core.kinds.polygons import to_polygons
from nonmax._cpu.methods.hull import fit_rotated
from nonmax._cpu.shapes.polygons import Polygons


def as_polygons(
    given: Given, box_format: str, bounds: np.ndarray, rows: np.ndarray, pixels: np.ndarray | None
) -> Polygons:
    """By row, though only `rows` are filled in."""
    if box_format == "mask":
        outlines = outlines_of_masks(given, bounds, rows)
    elif pixels is None:
        outlines = outlines_of(given[rows], box_format)
    else:
        outlines, bounds = grown(given[rows], box_format, pixels[rows]), grown_bounds(bounds, pixels)
    some, areas, spans = to_polygons(outlines), np.zeros(len(bounds)), np.zeros((len(bounds), 2), np.int64)
    boxes = np.zeros_like(bounds)
    boxes[rows], areas[rows], spans[rows] = some.boxes, some.areas, some.spans
    return Polygons(bounds, boxes, areas, spans, some.xs, some.ys)


def united(given: Given, box_format: str, seeds: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """As `union_of`. But a rotated box is the smallest around its pieces, whose own angles say little."""
    if BOX_FORMATS[box_format].shape not in ("rotated", "quad"):
        return union_of(given, box_format, seeds, kept)
    rows = np.flatnonzero(seeds >= 0)
    rows = rows[seeds[rows].argsort(kind="stable")]
    spans = np.column_stack([seeds[rows].searchsorted(kept, side) for side in ("left", "right")])
    several, shapes = spans[:, 1] - spans[:, 0] > 1, given[kept]
    boxes = convert(shapes[several].astype(np.float64), box_format, "cxcywh_rad")
    corners = outlines_of(given[rows].astype(np.float64), box_format).points
    fit_rotated(corners, 4 * spans[several].astype(np.int64), boxes, 1e-9)
    shapes[several] = convert(boxes, "cxcywh_rad", box_format)
    return shapes
