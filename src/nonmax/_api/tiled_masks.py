"""Masks that were found in tiles: moved into their scene, and as outlines, which a border can cut."""

from collections.abc import Mapping

import numpy as np

from nonmax._api.scenes import SIDES, read_tiles
from nonmax._core.arrays import ArrayLike
from nonmax._core.boxes import bounds_of, read_boxes
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.kinds.kind import Given, as_objects
from nonmax._core.kinds.run_lengths import to_runs, union
from nonmax._core.labels import NO_LABELS, read_labels
from nonmax._core.outlines import Outlines, offsets, ranges
from nonmax._cpu.shapes.runs import MOST_PIXELS, Runs

TEXT = {"counts": ""}  # how moved pixels are written


def read_in_scene(
    boxes: ArrayLike, box_format: str, tiles: ArrayLike | None, groups: ArrayLike | None
) -> Given:
    """As `read_boxes`. But a mask of its tile's size becomes run lengths of the scene's size."""
    given = read_boxes(boxes, box_format)
    return given if box_format != "mask" or tiles is None else _moved(given, tiles, groups)


def _moved(given: np.ndarray, tile_rows: ArrayLike, groups: ArrayLike | None) -> np.ndarray:
    """Such a mask is in its tile's own pixels: in the scene's, it could not hold a tile off the origin."""
    count, dense = len(given), given.ndim == 3
    labels = NO_LABELS if groups is None else read_labels(groups, "groups", count)
    tiles = read_tiles(tile_rows, "mask", labels, count)
    corners, scenes = (tiles.borders * SIDES)[tiles.codes], tiles.scenes[tiles.codes]
    sizes = np.tile(given.shape[1:], (count, 1)) if dense else to_runs(given).sizes
    local = (corners[:, 2:] - corners[:, :2] == sizes[:, ::-1]).all(axis=1)
    if not corners[local, :2].any():
        return given
    bounds = bounds_of(given, "mask")
    rows = np.flatnonzero(local & np.isfinite(bounds).all(axis=1))  # the rest are refused by their row later
    of_scenes = np.zeros((scenes.max() + 1, 2))
    np.maximum.at(of_scenes, scenes, np.where(local[:, None], corners[:, :1:-1], sizes))
    origins, sizes = corners[rows, :2], of_scenes[scenes[rows]]
    if (bad := ((origins < 0) | (origins % 1 != 0)).any(axis=1) | (sizes.prod(axis=1) >= MOST_PIXELS)).any():
        rule = ": a mask of its tile's size needs a tile in whole pixels of the scene, from 0 up"
        raise InputError(Argument("tiles"), f"has {corners[rows[bad][0]].tolist()}", Row(rows[bad][0]), rule)
    return pasted(given, bounds, rows, origins, sizes)


def pasted(
    given: np.ndarray, bounds: np.ndarray, rows: np.ndarray, origins: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The masks, with each of `rows` at its x and y in run lengths of its height and width."""
    owners, x, top, bottom = _columns(given, bounds, rows)
    shifts = (x + origins[owners, 0]) * sizes[owners, 0] + origins[owners, 1]
    edges = offsets(np.bincount(owners, minlength=len(rows)))
    spans, unused = np.column_stack([edges[:-1], edges[1:]]), np.empty(0)
    runs = Runs(unused, unused, sizes.astype(np.int64), spans, top + shifts, bottom + shifts)
    moved = as_objects(given)
    for place, row in enumerate(rows):
        moved[row] = union(runs, np.array([place]), given[row] if isinstance(given[row], Mapping) else TEXT)
    return moved


def outlines_of_masks(masks: np.ndarray, bounds: np.ndarray, rows: np.ndarray) -> Outlines:
    """A rectangle for each run of pixels down a column."""
    owners, x, top, bottom = _columns(masks, bounds, rows)
    points = np.stack([x, top, x + 1, top, x + 1, bottom, x, bottom], axis=1, dtype=float).reshape(-1, 2)
    shapes = offsets(np.bincount(owners, minlength=len(rows)))
    return Outlines(points, np.arange(len(x) + 1, dtype=np.int64) * 4, shapes)


def _columns(masks: np.ndarray, bounds: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each run of pixels down a column: its mask's place in `rows`, its x, top and bottom."""
    if masks.ndim == 3:
        corners = bounds[rows].astype(np.int64)
        crops = [masks[row, y1:y2, x1:x2] for row, (x1, y1, x2, y2) in zip(rows, corners, strict=True)]
        runs = to_runs(as_objects(crops))
    else:
        runs, corners = to_runs(masks[rows]), np.zeros((len(rows), 2), np.int64)
    chosen, _ = ranges(*runs.spans.T)
    owners = np.repeat(np.arange(len(rows)), runs.spans[:, 1] - runs.spans[:, 0])
    filled = runs.starts[chosen] < runs.stops[chosen]
    starts, stops = (ends[chosen[filled]].astype(np.int64) for ends in (runs.starts, runs.stops))
    owners = owners[filled]
    heights = runs.sizes[owners, 0]
    x, places = ranges(starts // heights, (stops - 1) // heights + 1)  # a run may go on into the next column
    starts, stops, owners, heights = (np.repeat(a, np.diff(places)) for a in (starts, stops, owners, heights))
    top, bottom = np.maximum(starts - x * heights, 0), np.minimum(stops - x * heights, heights)
    return owners, x + corners[owners, 0], top + corners[owners, 1], bottom + corners[owners, 1]
