"""One detection for each object in a scene that was cut into overlapping tiles."""

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.batches import map_batches
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import box_error, read_boxes, rewritten
from nonmax._core.candidates import box_candidates
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.hard_nms import hard_nms
from nonmax._core.labels import join_labels
from nonmax._core.validation import read_choice, read_threshold
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.checks import first_bad_box
from nonmax._cpu.methods.tiles import Sightings, choose, matches
from nonmax._cpu.shapes.upright import OTHER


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
    """Choose one box for each object, where tiles have seen some objects twice and cut others.

    Each tile gets `nms`. Boxes from different tiles are then compared as if both had been cut alike, and
    joined into objects, closest first, with at most one box from a tile in each. An object's best whole box
    stands for it, or else its largest piece.

    Args:
        boxes: (N, 4) upright boxes, in the coordinates of the whole scene.
        tiles: (N, 4) the tile in which each box was found, in the same coordinates and `box_format`.
        threshold: From 0 to 1: the overlap above which two boxes are of one object.
        scores, classes, groups, score_threshold, max_detections, box_format, metric: As for `nms`.

    Returns:
        The int64 indices of the chosen boxes, by falling score.

    Examples:
        >>> piece, whole = [90, 20, 100, 40], [90, 20, 130, 40]
        >>> stitch([piece, whole], [0.9, 0.7], tiles=[[0, 0, 100, 100], [60, 0, 160, 100]])
        array([1])
    """
    read_choice(box_format, "box_format", UPRIGHT)
    threshold = read_threshold(threshold, "threshold")
    found = box_candidates(
        boxes, scores, classes, groups, score_threshold, max_detections, box_format, metric
    )
    sightings = Sightings(found.shapes.bounds.astype(float), _read_tiles(tiles, box_format), found.metric)
    _check_tiles(sightings, found.rows)

    labels = found.labels
    by_tile = found.without_limit()._replace(labels=join_labels(labels, _tile_codes(sightings.tiles)))
    kept = hard_nms(by_tile, threshold)
    left, rule = np.sort(kept).astype(np.uint32), Rule(threshold, OTHER, False)
    pairs = np.concatenate(map_batches(lambda rows: matches(sightings, labels, rows, rule), left, labels))
    pairs = pairs[np.lexsort(pairs.T[::-1]), 1:].astype(np.int64, "C")
    chosen = np.ones(len(found.scores), bool)
    choose(sightings, found.scores.astype(float), pairs, chosen, np.arange(len(chosen), dtype=np.int64))
    return like(boxes, found.limited(kept[chosen[kept]]))


def _read_tiles(tiles: ArrayLike, box_format: str) -> np.ndarray:
    given = read_boxes(tiles, box_format, "tiles")
    corners = rewritten(given, box_format, "xyxy")
    if (row := first_bad_box(corners)) >= 0:
        raise box_error(given, box_format, row, "tiles")
    return corners


def _check_tiles(sightings: Sightings, rows: np.ndarray) -> None:
    boxes, tiles, _ = sightings
    if len(tiles) != len(boxes):
        raise InputError(
            Argument("tiles"), f"must have {len(boxes)} rows, each box's own tile, not {len(tiles)}"
        )
    outside = np.zeros(len(boxes), bool)
    for low in range(2):
        margin = (tiles[:, low + 2] - tiles[:, low]) / 4  # detectors do stray a little past the border
        outside |= (boxes[:, low + 2] < tiles[:, low] - margin) | (boxes[:, low] > tiles[:, low + 2] + margin)
    if outside[rows].any():
        raise InputError(
            Argument("boxes"),
            "has a box outside its tile",
            Row(rows[outside[rows].argmax()]),
            ": add each tile's origin to its boxes, so that both are in the scene's coordinates",
        )


def _tile_codes(tiles: np.ndarray) -> np.ndarray:
    """A label for each tile. Boxes usually come tile by tile, so only the first of each run is sorted."""
    starts = np.ones(len(tiles), bool)
    starts[1:] = (tiles[1:] != tiles[:-1]).view(np.uint32)[:, 0] != 0
    firsts, codes = tiles[starts], np.empty(0, np.int64)
    for column in firsts.T:
        codes = join_labels(codes, np.unique(column, return_inverse=True)[1].astype(np.int64))
    return codes[starts.cumsum() - 1]
