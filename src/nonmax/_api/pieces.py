"""Pieces of any shape: as polygons, which a tile's border can cut, and united."""

import numpy as np

from nonmax._api.contours import grown
from nonmax._api.convert import convert
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.boxes import outlines_of, union_of
from nonmax._core.kinds.kind import Given, as_objects
from nonmax._core.kinds.polygons import to_polygons
from nonmax._core.kinds.run_lengths import to_runs
from nonmax._core.outlines import Outlines, offsets, ranges
from nonmax._cpu.methods.hull import fit_rotated
from nonmax._cpu.shapes.polygons import Polygons


def as_polygons(
    given: Given, box_format: str, bounds: np.ndarray, rows: np.ndarray, pixels: np.ndarray | None
) -> Polygons:
    """By row, though only `rows` are filled in."""
    if box_format == "mask":
        outlines = _of_masks(given, bounds, rows)
    else:
        outlines = outlines_of(given[rows], box_format)
    if pixels is not None:
        outlines = grown(outlines, pixels[rows])
    some, areas, spans = to_polygons(outlines), np.zeros(len(bounds)), np.zeros((len(bounds), 2), np.int64)
    boxes = np.zeros_like(bounds)
    boxes[rows], areas[rows], spans[rows] = some.boxes, some.areas, some.spans
    return Polygons(bounds, boxes, areas, spans, some.xs, some.ys)


def _of_masks(masks: np.ndarray, bounds: np.ndarray, rows: np.ndarray) -> Outlines:
    """A rectangle for each run of pixels down a column."""
    if masks.ndim == 3:
        corners = bounds[rows].astype(np.int64)
        crops = [masks[row, y1:y2, x1:x2] for row, (x1, y1, x2, y2) in zip(rows, corners, strict=True)]
        runs, origins = to_runs(as_objects(crops)), corners[:, :2]
    else:
        runs, origins = to_runs(masks[rows]), np.zeros((len(rows), 2))
    chosen, _ = ranges(*runs.spans.T)
    owners = np.repeat(np.arange(len(rows)), runs.spans[:, 1] - runs.spans[:, 0])
    filled = runs.starts[chosen] < runs.stops[chosen]
    starts, stops = (ends[chosen[filled]].astype(np.int64) for ends in (runs.starts, runs.stops))
    owners = owners[filled]
    heights = runs.sizes[owners, 0]
    x, places = ranges(starts // heights, (stops - 1) // heights + 1)  # a run may go on into the next column
    starts, stops, owners, heights = (np.repeat(a, np.diff(places)) for a in (starts, stops, owners, heights))
    top, bottom = np.maximum(starts - x * heights, 0), np.minimum(stops - x * heights, heights)
    points = np.stack([x, top, x + 1, top, x + 1, bottom, x, bottom], axis=1, dtype=float).reshape(-1, 4, 2)
    points += origins[owners, None]
    shapes = offsets(np.bincount(owners, minlength=len(rows)))
    return Outlines(points.reshape(-1, 2), np.arange(len(x) + 1, dtype=np.int64) * 4, shapes)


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
    fit_rotated(corners, 4 * spans[several].astype(np.int64), boxes)
    shapes[several] = convert(boxes, "cxcywh_rad", box_format)
    return shapes
