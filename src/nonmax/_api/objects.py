"""The rows of a tiled scene, grouped into objects: what `stitch`, `join_tiles` and `explain` share."""

from typing import NamedTuple

import numpy as np

from nonmax._api.contours import grown_bounds, pixel_steps
from nonmax._api.pieces import as_polygons
from nonmax._api.scenes import SIDES, read_tiles
from nonmax._core.arrays import ArrayLike
from nonmax._core.batches import map_batches
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import bounds_of
from nonmax._core.candidates import Candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import UNRECORDED, hard_nms
from nonmax._core.kinds.kind import Given
from nonmax._core.labels import join_labels
from nonmax._core.validation import NO_LIMIT
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.rank import group_by_label
from nonmax._cpu.methods.outline_views import OutlineViews
from nonmax._cpu.methods.scenes import Tiles
from nonmax._cpu.methods.tiles import Choices, choose, link, matches
from nonmax._cpu.methods.views import Views, find_cuts
from nonmax._cpu.shapes.upright import OTHER


class Objects(NamedTuple):
    views: np.ndarray  # the rows that NMS within each tile keeps, best first
    choices: Choices
    pairs: np.ndarray  # from `matches`
    joined: np.ndarray  # which of those were
    pixels: np.ndarray | None  # from `pixel_steps`


def find_objects(
    found: Candidates,
    given: Given,
    tile_rows: ArrayLike,
    threshold: float,
    box_format: str,
    suppressors: np.ndarray = UNRECORDED,
) -> Objects:
    """`suppressors` is as for `hard_nms`. With it, the rows removed within a tile have a `best` too."""
    scores, labels = found.scores.astype(np.float64), found.labels
    tiles = read_tiles(tile_rows, box_format, found.groups, len(scores))
    by_tile = found._replace(labels=join_labels(found.classes, tiles.codes), limit=NO_LIMIT)
    kept = hard_nms(by_tile, threshold, suppressors)
    rows, rule = kept.astype(np.uint32), Rule(threshold, OTHER, False)
    # Tile by tile, for the cache; and the largest first, whose views may each match a great many pieces.
    in_turn = group_by_label(tiles.codes, rows)[0]
    is_own = box_format in UPRIGHT or box_format == "mask"  # the engine's bounds of others may be turned
    bounds = found.shapes.bounds.astype(np.float64) if is_own else bounds_of(given, box_format)
    pixels = pixel_steps(given, box_format, bounds, in_turn, tiles)
    compared: Views | OutlineViews
    if box_format in UPRIGHT:
        compared = views = _with_cuts(grown_bounds(bounds, pixels), in_turn, tiles, found.metric)
    else:
        polygons = as_polygons(given, box_format, bounds, in_turn.astype(np.int64), pixels)
        views = _with_cuts(_within(tiles, polygons.bounds), in_turn, tiles, found.metric)
        views = views._replace(areas=polygons.areas)
        compared = OutlineViews(views.bounds, views, polygons, box_format not in ("polygon", "mask"))
    pairs = np.concatenate(map_batches(lambda batch: matches(compared, labels, batch, rule), in_turn, labels))
    objects, joined = link(pairs, scores, rows, tiles.codes)
    choices = Choices(*choose(views, scores, objects, rows, tiles.has_whole_image, suppressors))
    return Objects(kept, choices, pairs, joined, pixels)


def _within(tiles: Tiles, bounds: np.ndarray) -> np.ndarray:
    """A rotated box around a piece sticks out of its tile, often far enough to hide the next piece."""
    sides, borders = bounds * SIDES, tiles.borders[tiles.codes]
    np.maximum(sides, borders, out=sides, where=borders < -sides[:, [2, 3, 0, 1]])
    return sides * SIDES


def _with_cuts(bounds: np.ndarray, rows: np.ndarray, tiles: Tiles, metric: int) -> Views:
    shape = bounds.shape
    unfilled = np.empty(shape), np.empty(shape), np.empty(len(bounds)), np.empty(shape, np.uint8)
    views = Views(*unfilled, tiles.codes, tiles.borders, metric)
    if (row := find_cuts(bounds, rows, tiles, views)) < 0:
        return views
    x1, y1, x2, y2 = tiles.borders[tiles.codes[row]] * SIDES
    if x1 == x2 or y1 == y2:
        raise InputError(
            Argument("tiles"), "has a tile of no area", Row(row), ": are these x, y, width, height?"
        )
    raise InputError(
        Argument("boxes"),
        "has a box outside its tile",
        Row(row),
        ": add each tile's origin to its boxes, so that both are in the scene's coordinates",
    )
