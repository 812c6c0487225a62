"""Cutting a scene into tiles, and making one detection of each object that they saw."""

from typing import Any

import numpy as np

from nonmax._api.clusters import cluster_detections
from nonmax._api.contours import without_slits
from nonmax._api.methods import TILED
from nonmax._api.objects import find_objects
from nonmax._api.pieces import united
from nonmax._api.tiled_masks import read_in_scene
from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.candidates import Candidates, box_candidates
from nonmax._core.errors import Argument, InputError
from nonmax._core.kinds.kind import Given
from nonmax._core.validation import read_choice, read_number, read_reals, read_threshold
from nonmax._cpu.engine.rank import best_first
from nonmax.detections import Detections

MAX_TILES = 1 << 24
MAX_SIDE = 1 << 53  # pixels


def tile_grid(image_size: int | ArrayLike, tile_size: int | ArrayLike, overlap: float = 0.2) -> np.ndarray:
    """The tiles that cover an image, row by row. The last of each row and column ends at the border.

    Args:
        image_size: (height, width) in pixels, as `image.shape[:2]`; or one number for a square.
        tile_size: Likewise. A tile is never larger than the image.
        overlap: The share of a tile's side that the next one covers too, from 0 to under 1. It is rounded
            down to whole pixels.

    Returns:
        (T, 4) int64: x1, y1, x2, y2. A tile's pixels are `image[y1:y2, x1:x2]`.

    Examples:
        >>> tile_grid((100, 250), 100).tolist()
        [[0, 0, 100, 100], [80, 0, 180, 100], [150, 0, 250, 100]]
    """
    image, tile = _read_size(image_size, "image_size"), _read_size(tile_size, "tile_size")
    share = read_number(overlap, "overlap")
    if not 0 <= share < 1:
        hint = f": for {share:g} pixels, pass {share:g} / {tile.min()}" if 1 <= share < tile.min() else ""
        raise InputError(
            Argument("overlap"), f"must be a share of the tile, from 0 to under 1, not {share:g}{hint}"
        )
    tile = np.minimum(tile, image)
    shared = (tile * share + 1e-9).astype(np.int64)  # 100 * 0.29 falls just short of 29
    step = np.maximum(tile - shared, 1)
    down, across = (1 - (tile - image) // step).tolist()
    if down * across > MAX_TILES:
        raise InputError(
            Argument("tile_size"), f"makes {down * across:,} tiles, and the limit is {MAX_TILES:,}"
        )
    starts = np.minimum(np.indices((down, across), np.int64).reshape(2, -1).T * step, image - tile)
    return np.hstack([starts[:, ::-1], (starts + tile)[:, ::-1]])


def _read_size(value: Any, name: str) -> np.ndarray:
    size = read_reals(value, name)
    if size.shape not in ((), (2,)) or not all(1 <= side <= MAX_SIDE and side % 1 == 0 for side in size.flat):
        given = size.tolist() if size.size <= 4 else f"an array of shape {size.shape}"
        raise InputError(
            Argument(name), f"must be (height, width) in whole pixels, or one such number, not {given}"
        )
    return np.broadcast_to(size, 2).astype(np.int64)


@outside_graphs
def join_tiles(
    boxes: First[Array],
    scores: ArrayLike,
    tiles: ArrayLike,
    threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Detections[Array]:
    """Make one detection of each object, where tiles have seen some objects twice and cut others.

    Each tile gets `nms`. Shapes from different tiles are then compared as if both had been cut alike, and
    joined into objects, with at most one from a tile in each. An object's shape is its best whole view, or
    else the union of its pieces. It has its best member's score, lowered if a tile that should have seen
    more of the object did not.

    Args:
        boxes: Upright or rotated boxes, polygons or masks, as for `nms`, in the whole scene's coordinates.
            Masks may instead have their tiles' size: they then come back as run lengths of the scene's.
        scores: (N,) from 0 up.
        tiles: (N, 4) the tile in which each row was found, in the same coordinates: in `box_format` for
            upright boxes, and else as x1, y1, x2, y2. Tiles may overlap or only touch.
        threshold: From 0 to 1: the overlap above which two rows are of one object.
        classes, groups, score_threshold, max_detections, box_format, metric: As for `nms`.

    Returns:
        Detections by falling score, with their `members`. Their shapes are as `merge` gives them.

    Examples:
        >>> left, right = [70, 20, 100, 40], [100, 20, 130, 40]
        >>> joined = join_tiles([left, right], [0.9, 0.7], tiles=[[0, 0, 100, 100], [100, 0, 200, 100]])
        >>> joined.boxes, joined.scores, joined.members
        (array([[ 70.,  20., 130.,  40.]]), array([0.9]), [array([0, 1])])
    """
    threshold = read_threshold(threshold, "threshold")
    given, found = _read(
        boxes, scores, tiles, classes, groups, score_threshold, max_detections, box_format, metric
    )
    count = len(found.as_weights("join_tiles"))
    objects = find_objects(found, given, tiles, threshold, box_format, np.full(count, -1, np.int64))
    (best, picks, parts, lowered, _), pixels = objects.choices, objects.pixels
    final = lowered.astype(found.scores.dtype)
    kept = found.limited(best_first(best == np.arange(count), final))
    merged = united(given, box_format, parts, picks[kept])
    if box_format == "polygon" and pixels is not None:
        split = (pixels[kept, 0] > 0) & (np.bincount(parts + 1)[picks[kept] + 1] > 1)
        merged[split] = without_slits(merged[split], pixels[kept[split], 0])
    return cluster_detections(found, kept, best, merged, final, boxes, classes, groups)


@outside_graphs
def stitch(
    boxes: First[Array],
    scores: ArrayLike,
    tiles: ArrayLike,
    threshold: float = 0.5,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    box_format: str = "xyxy",
    metric: str = "iou",
) -> Array:
    """Choose one row for each of the objects that `join_tiles` finds, where the rows must stay as they are.

    Among the rows with at least 0.3 of the object's best score, that is the best whole view, or else the
    largest piece.

    Args:
        scores: (N,).
        boxes, tiles, threshold: As for `join_tiles`.
        classes, groups, score_threshold, max_detections, box_format, metric: As for `nms`.

    Returns:
        The int64 indices of the chosen rows, by falling score.

    Examples:
        >>> piece, whole = [90, 20, 100, 40], [90, 20, 130, 40]
        >>> stitch([piece, whole], [0.9, 0.7], tiles=[[0, 0, 100, 100], [60, 0, 160, 100]])
        array([1])
    """
    threshold = read_threshold(threshold, "threshold")
    given, found = _read(
        boxes, scores, tiles, classes, groups, score_threshold, max_detections, box_format, metric
    )
    views, choices, *_ = find_objects(found, given, tiles, threshold, box_format)
    return like(boxes, found.limited(views[choices.picks[views] == views]))


def _read(
    boxes: ArrayLike,
    scores: ArrayLike,
    tiles: ArrayLike,
    classes: ArrayLike | None,
    groups: ArrayLike | None,
    score_threshold: float | None,
    limit: int | None,
    box_format: str,
    metric: str,
) -> tuple[Given, Candidates]:
    read_choice(box_format, "box_format", TILED)
    given = read_in_scene(boxes, box_format, tiles, groups)
    return given, box_candidates(given, scores, classes, groups, score_threshold, limit, box_format, metric)
