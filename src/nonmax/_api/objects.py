"""The rows of a tiled scene, grouped into objects: what `stitch`, `join_tiles` and `explain` share."""

from typing import NamedTuple

import numpy as np

from nonmax._api.pieces import as_polygons
from nonmax._core.arrays import ArrayLike
from nonmax._core.batches import map_batches
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import bounds_of, box_error, read_boxes, read_kind, rewritten
from nonmax._core.candidates import Candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import hard_nms
from nonmax._core.kinds.kind import Given
from nonmax._core.labels import join_labels
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.checks import first_bad_box
from nonmax._cpu.engine.rank import group_by_label
from nonmax._cpu.methods.outline_views import OutlineViews
from nonmax._cpu.methods.tiles import FAINT, Choices, choose, link, matches
from nonmax._cpu.methods.views import Views, find_cuts
from nonmax._cpu.shapes.upright import OTHER

SIDES = np.array([1.0, 1.0, -1.0, -1.0])  # times corners
ROUNDING = 1e-3  # of a tile's side: a border this close to the scene's edge is that edge


class Objects(NamedTuple):
    views: np.ndarray  # the rows that NMS within each tile keeps, best first. The other arrays are by row
    suppressors: np.ndarray  # of the rows that it removes, else -1
    matched_by: np.ndarray  # a view's greatest overlap with one that it was joined to, else 0
    overviewed: np.ndarray  # does one tile show all of its scene?
    best: np.ndarray  # the top-ranked row of its object, or -1
    picks: np.ndarray  # and the rest: as in `Choices`
    parts: np.ndarray
    in_pieces: np.ndarray
    still_cut: np.ndarray


def find_objects(
    found: Candidates, given: Given, tiles: ArrayLike, threshold: float, box_format: str
) -> Objects:
    count, scores, labels = len(found.scores), found.scores.astype(np.float64), found.labels
    corners = _read_tiles(tiles, box_format if box_format in UPRIGHT else "xyxy", count)
    if box_format == "mask":
        _check_mask_sizes(given, found, corners)
    may_be_turned = read_kind(box_format).may_slant  # their bounds in the engine may lie along other axes
    bounds = bounds_of(given, box_format) if may_be_turned else found.shapes.bounds.astype(np.float64)
    views, overviewed = _read_views(bounds, corners, found)
    suppressors = np.full(count, -1, np.int64)
    by_tile = found.without_limit()._replace(labels=join_labels(found.classes, views.tiles))
    kept = hard_nms(by_tile, threshold, suppressors)
    compared, areas = _with_shapes(views, given, box_format, bounds, kept)

    # Tile by tile, for the cache; and the largest first, whose views may each match a great many pieces.
    rows, rule = kept.astype(np.uint32), Rule(threshold, OTHER, False)
    in_turn = group_by_label(views.tiles, rows)[0]
    pairs = np.concatenate(map_batches(lambda batch: matches(compared, labels, batch, rule), in_turn, labels))
    better, worse, overlaps = _surest_first(pairs, scores, kept)
    objects, matched_by = np.arange(count, dtype=np.int64), np.zeros(count)
    used = link(better, worse, views.tiles, objects)
    for ends in better, worse:
        np.maximum.at(matched_by, ends[used], overlaps[used])

    choices = Choices(*np.full((2, count), -1, np.int64), *np.zeros((3, count), bool))
    choose(views, scores, areas, objects, rows, choices)
    removed = suppressors >= 0
    choices.best[removed] = choices.best[suppressors[removed]]
    return Objects(kept, suppressors, matched_by, overviewed, *choices)


def _with_shapes(
    views: Views, given: Given, box_format: str, bounds: np.ndarray, rows: np.ndarray
) -> tuple[Views | OutlineViews, np.ndarray]:
    """The views by their true shapes, and their areas."""
    if box_format in UPRIGHT:
        with np.errstate(all="ignore"):
            return views, (bounds[:, 2] - bounds[:, 0]) * (bounds[:, 3] - bounds[:, 1])
    polygons = as_polygons(given, box_format, bounds, rows)
    return OutlineViews(views.bounds, views, polygons), polygons.areas


def _surest_first(pairs: np.ndarray, scores: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, ...]:
    """By overlap, then rank. Faint matches come last, so as not to take a confident one's place."""
    ranks = np.empty(len(scores), np.int64)
    ranks[kept] = np.arange(len(kept))
    one, other = ranks[pairs[:, :2].T.astype(np.int64)]
    high, low, overlaps = np.minimum(one, other), np.maximum(one, other), pairs[:, 2]
    better, worse = kept[high], kept[low]
    with np.errstate(over="ignore"):
        faint = scores[worse] < np.minimum(scores[better] * FAINT, scores[better] / FAINT)
    order = np.lexsort((high * len(kept) + low, -overlaps, faint))
    return better[order], worse[order], overlaps[order]


def _read_tiles(tiles: ArrayLike, box_format: str, count: int) -> np.ndarray:
    given = read_boxes(tiles, box_format, "tiles")
    corners = rewritten(given, box_format, "xyxy")
    if (row := first_bad_box(corners)) >= 0:
        raise box_error(given, box_format, row, "tiles")
    if len(corners) != count:
        raise InputError(
            Argument("tiles"), f"must have {count} rows, each box's own tile, not {len(corners)}"
        )
    return corners


def _read_views(corners: np.ndarray, tiles: np.ndarray, found: Candidates) -> tuple[Views, np.ndarray]:
    """Also `Objects.overviewed`."""
    codes, firsts = _tile_codes(tiles, found.groups)
    sides, borders = corners * SIDES, tiles[firsts] * SIDES
    scenes = found.groups[firsts] if len(found.groups) else np.zeros(len(firsts), np.int64)
    views = Views(np.empty_like(sides), sides, np.empty(sides.shape, np.uint8), codes, borders, found.metric)
    with np.errstate(over="ignore"):
        lengths = -borders - borders[:, [2, 3, 0, 1]]
        _check_inside(views, lengths, found.rows)
        inner = np.greater(borders - _edges(borders, scenes), ROUNDING * lengths, order="C")
    find_cuts(views, inner)
    return views, np.isin(scenes, scenes[~inner.any(axis=1)])[codes]


def _tile_codes(tiles: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A code from 0 up for each tile of each group, the largest tiles first; and a row that has each.

    Rows usually come tile by tile, so only the first of each run is sorted.
    """
    starts = _differ(tiles, groups)
    firsts = np.flatnonzero(starts)
    with np.errstate(all="ignore"):
        areas = (tiles[firsts, 2:] - tiles[firsts, :2]).prod(axis=1)
    order = np.lexsort((*tiles[firsts].T, -areas, *([groups[firsts]] if len(groups) else [])))
    firsts, codes = firsts[order], np.empty(len(order), np.int64)
    new = _differ(tiles[firsts], groups[firsts] if len(groups) else groups)
    codes[order] = new.cumsum() - 1
    return codes[starts.cumsum() - 1], firsts[new]


def _differ(tiles: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Which rows have another tile or group than the row before."""
    differ = np.ones(len(tiles), bool)
    differ[1:] = (tiles[1:] != tiles[:-1]).view(np.uint32)[:, 0] != 0
    if len(groups):
        differ[1:] |= groups[1:] != groups[:-1]
    return differ


def _edges(borders: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """For each tile, the sides of the box around all the tiles of its scene."""
    names, scenes = np.unique(scenes, return_inverse=True)
    edges = np.full((len(names), 4), np.inf)
    np.minimum.at(edges, scenes, borders)
    return edges[scenes]


def _check_inside(views: Views, lengths: np.ndarray, rows: np.ndarray) -> None:
    limits = lengths / 4 - views.borders[:, [2, 3, 0, 1]]  # detectors do stray a little past the border
    beyond = np.greater(views.sides, limits.take(views.tiles, axis=0), order="C")
    outside = beyond.view(np.uint32)[rows, 0] != 0
    sides = views.sides[rows[outside]]
    outside[outside] = (sides[:, :2] < -sides[:, 2:]).all(axis=1)  # the bounds of an empty shape say nothing
    if outside.any():
        raise InputError(
            Argument("boxes"),
            "has a box outside its tile",
            Row(rows[outside.argmax()]),
            ": add each tile's origin to its boxes, so that both are in the scene's coordinates",
        )


def _check_mask_sizes(masks: np.ndarray, found: Candidates, tiles: np.ndarray) -> None:
    """A mask that is just as large as a tile away from the origin is in that tile's own pixels."""
    sizes = np.array(masks.shape[1:]) if masks.ndim == 3 else found.shapes.sizes
    fits = (tiles[:, 2:] - tiles[:, :2] == sizes[..., ::-1]).all(axis=1)
    local = (fits & tiles[:, :2].any(axis=1))[found.rows]
    if local.any():
        raise InputError(
            Argument("boxes"),
            "has a mask of its tile's size",
            Row(found.rows[local.argmax()]),
            ": paste each into a mask of the whole scene, or pass outlines in the scene's coordinates",
        )
