"""The rows of a tiled scene, grouped into objects: what `stitch`, `join_tiles` and `explain` share."""

from typing import NamedTuple

import numpy as np

from nonmax._api.contours import grown_bounds, pixel_steps
from nonmax._api.pieces import as_polygons
from nonmax._api.scenes import Tiles, read_tiles
from nonmax._core.arrays import ArrayLike
from nonmax._core.batches import map_batches
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import bounds_of, read_kind
from nonmax._core.candidates import Candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import UNRECORDED, hard_nms
from nonmax._core.kinds.kind import Given
from nonmax._core.labels import join_labels
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.rank import group_by_label, ranked
from nonmax._cpu.methods.outline_views import OutlineViews
from nonmax._cpu.methods.tiles import FAINT, Choices, choose, link, matches
from nonmax._cpu.methods.views import Views, find_cuts
from nonmax._cpu.shapes.upright import OTHER


class Objects(NamedTuple):
    tiles: Tiles
    pixels: np.ndarray | None  # from `pixel_steps`
    views: np.ndarray  # the rows that NMS within each tile keeps, best first
    joins: tuple[np.ndarray, ...]  # the two rows and the overlap of each pair that was joined
    best: np.ndarray  # this and the rest: as in `Choices`
    picks: np.ndarray
    parts: np.ndarray
    in_pieces: np.ndarray
    still_cut: np.ndarray


def find_objects(
    found: Candidates,
    given: Given,
    tile_rows: ArrayLike,
    threshold: float,
    box_format: str,
    suppressors: np.ndarray = UNRECORDED,
) -> Objects:
    """`suppressors` is as for `hard_nms`. With it, the rows removed within a tile have a `best` too."""
    count, scores, labels = len(found.scores), found.scores.astype(np.float64), found.labels
    tiles = read_tiles(tile_rows, box_format, found.groups, count)
    by_tile = found.without_limit()._replace(labels=join_labels(found.classes, tiles.codes))
    kept = hard_nms(by_tile, threshold, suppressors)
    rows, rule = kept.astype(np.uint32), Rule(threshold, OTHER, False)
    # Tile by tile, for the cache; and the largest first, whose views may each match a great many pieces.
    in_turn = group_by_label(tiles.codes, rows)[0]
    views, compared, areas, pixels = _read_views(found._replace(rows=in_turn), given, box_format, tiles)
    pairs = np.concatenate(map_batches(lambda batch: matches(compared, labels, batch, rule), in_turn, labels))
    one, other, overlaps = _closest_first(pairs, scores, kept)
    objects = np.arange(count, dtype=np.int64)
    used = link(one, other, tiles.codes, objects)

    choices = Choices(*np.full((2, count), -1, np.int64), *np.zeros((3, count), bool))
    choose(views, scores, areas, objects, rows, choices)
    removed = np.flatnonzero(suppressors >= 0)
    choices.best[removed] = choices.best[suppressors[removed]]
    return Objects(tiles, pixels, kept, (one[used], other[used], overlaps[used]), *choices)


def _read_views(
    found: Candidates, given: Given, box_format: str, tiles: Tiles
) -> tuple[Views, Views | OutlineViews, np.ndarray, np.ndarray | None]:
    """By their bounds, and by their true shapes; their areas; and `pixel_steps`."""
    may_be_turned = read_kind(box_format).may_slant  # their bounds in the engine may lie along other axes
    bounds = bounds_of(given, box_format) if may_be_turned else found.shapes.bounds.astype(np.float64)
    if box_format == "mask":
        _check_mask_sizes(given, found, tiles)
    views, gaps = _with_cuts(bounds, tiles, found)
    may_be_contours = box_format in UPRIGHT or box_format == "polygon"
    pixels = pixel_steps(given, box_format, found.rows, tiles, gaps) if may_be_contours else None
    if pixels is not None:
        bounds = grown_bounds(bounds, pixels)
        views, _ = _with_cuts(bounds, tiles, found)
    if box_format in UPRIGHT:
        with np.errstate(all="ignore"):
            return views, views, (bounds[:, 2] - bounds[:, 0]) * (bounds[:, 3] - bounds[:, 1]), pixels
    polygons = as_polygons(given, box_format, bounds, found.rows.astype(np.int64), pixels)
    return views, OutlineViews(views.bounds, views, polygons), polygons.areas, pixels


def _with_cuts(bounds: np.ndarray, tiles: Tiles, found: Candidates) -> tuple[Views, np.ndarray]:
    """Also how near they come to each border of each tile."""
    cuts, gaps = np.empty(bounds.shape, np.uint8), np.full(tiles.borders.shape, np.inf)
    views = Views(
        np.empty(bounds.shape), np.empty(bounds.shape), cuts, tiles.codes, tiles.borders, found.metric
    )
    if (row := find_cuts(bounds, found.rows, tiles.inner, views, gaps)) < 0:
        return views, gaps
    if not tiles.lengths()[tiles.codes[row]].all():
        raise InputError(
            Argument("tiles"), "has a tile of no area", Row(row), ": are these x, y, width, height?"
        )
    raise InputError(
        Argument("boxes"),
        "has a box outside its tile",
        Row(row),
        ": add each tile's origin to its boxes, so that both are in the scene's coordinates",
    )


def _closest_first(pairs: np.ndarray, scores: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, ...]:
    """By overlap, then rank. Faint matches come last, so as not to take a confident one's place."""
    ranks = np.empty(len(scores))
    ranks[kept] = np.arange(len(kept))
    (one, other), overlaps = pairs.T[:2].astype(np.int64, "C"), pairs[:, 2].copy()
    by_rank = np.minimum(ranks[one], ranks[other]) * len(kept) + np.maximum(ranks[one], ranks[other])
    order = ranked(overlaps, ranked(-by_rank, np.arange(len(pairs), dtype=np.uint32)))
    high, low = np.maximum(scores[one], scores[other]), np.minimum(scores[one], scores[other])
    with np.errstate(over="ignore"):
        faint = low < np.minimum(high * FAINT, high / FAINT)
    order = order[faint[order].argsort(kind="stable")]
    return one[order], other[order], overlaps[order]


def _check_mask_sizes(masks: np.ndarray, found: Candidates, tiles: Tiles) -> None:
    """A mask that is just as large as a tile away from the origin is in that tile's own pixels."""
    sizes = np.array(masks.shape[1:]) if masks.ndim == 3 else found.shapes.sizes
    fits = (tiles.lengths()[tiles.codes] == sizes[..., ::-1]).all(axis=1)
    local = (fits & tiles.borders[tiles.codes, :2].any(axis=1))[found.rows]
    if local.any():
        raise InputError(
            Argument("boxes"),
            "has a mask of its tile's size",
            Row(found.rows[local].min()),
            ": paste each into a mask of the whole scene, or pass outlines in the scene's coordinates",
        )
