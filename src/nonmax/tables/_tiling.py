"""Rows that were found tile by tile: their tiles, their scene, and the scene's coordinates."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from nonmax._api.methods import METHODS
from nonmax._api.tiled_masks import read_in_scene
from nonmax._core.errors import InputError, Option
from nonmax.tables._cell_values import refuse
from nonmax.tables._predictions import Predictions
from nonmax.tables._shapes import geometries

if TYPE_CHECKING:
    from nonmax.tables._methods import Settings

# DOTA's kit puts the scale before the origin, and MMRotate and Ultralytics the side. SAHI gives the corners.
TILE_NAME = (
    r"(?:__(?P<middle>\d+(?:\.\d+)?)__(?P<x>\d+)___(?P<y>\d+)|_(?P<x1>\d+)_(?P<y1>\d+)_(?P<x2>\d+)_(?P<y2>\d+))"
    r"(?P<suffix>(?:\.[A-Za-z]\w*)*)$"
)
SMALLEST_SIDE = 32  # a smaller number in a name is a scale
STRAY = 0.05  # how far past its tile's border a box's centre may lie, as a share of the tile

# For each number of a shape: "x" or "y" for a position, "s" for a size, "-" for an angle.
AXES = {"xyxy": "xyxy", "yxyx": "yxyx", "xywh": "xyss", "cxcywh": "xyss", "xyxyxyxy": "xy" * 4, "point": "xy"}
AXES |= dict.fromkeys(["cxcywh_deg", "cxcywh_rad", "cxcywh_deg_ccw"], "xyss-")


def in_scene(predictions: Predictions, settings: "Settings") -> Predictions:
    """The predictions with their tiles, grouped by scene, and moved there if `settings.shift`."""
    joins = METHODS[settings.method].needs == "tiles"
    if settings.tile_size is not None and not settings.tile_size > 0:
        raise InputError(Option("tile_size"), "must be above 0")
    if not settings.unites_tiles or not len(predictions):
        return predictions
    scales = np.ones(len(predictions))
    if named := [labels for labels in predictions.group_labels if names_tiles(labels)]:
        if predictions.tiles is None:
            tiles, scales = _tiles_in(named[0], settings.tile_size)
            predictions = replace(predictions, tiles=tiles)
        elif settings.shift and (_tiles_in(named[0].unique(), None)[1] != 1).any():
            raise InputError(
                f"the names in {named[0].name!r} give the tiles a scale, and the tile columns may be before"
                " or after it: remove those columns"
            )
        labels = [scenes_of(column) if names_tiles(column) else column for column in predictions.group_labels]
        predictions = replace(predictions, group_labels=labels)
    elif settings.tile_size is not None:
        raise InputError(Option("tile_size"), "is for images named as tiles, such as P0770__1__586___334")
    if settings.shift:
        predictions = _shifted(predictions, scales)
    elif predictions.tiles is not None:
        _refuse_own_coordinates(predictions, predictions.tiles)
    if joins and predictions.tiles is not None:
        if np.isnan(predictions.tiles).any():
            raise InputError(
                f"the names in {named[0].name!r} lack the tiles' side: pass", Option("tile_size")
            )
        _refuse_lone_tiles(predictions, predictions.tiles, settings)
    return predictions


def names_tiles(labels: pl.Series) -> bool:
    """Whether every name ends in the place of a tile."""
    if labels.dtype not in (pl.String, pl.Categorical) or labels.is_empty():
        return False
    if not labels.head(1).cast(pl.String).str.contains(TILE_NAME).all():
        return False
    parts = _parts(labels.unique())
    proper = (parts["x2"] - parts["x1"] >= SMALLEST_SIDE) & (parts["y2"] - parts["y1"] >= SMALLEST_SIDE)
    return bool(((parts["middle"] > 0).fill_null(False) | proper.fill_null(False)).all())


def scenes_of(labels: pl.Series) -> pl.Series:
    return labels.cast(pl.String).str.replace(TILE_NAME, "${suffix}")


def _parts(labels: pl.Series) -> pl.DataFrame:
    return (
        labels.cast(pl.String).str.extract_groups(TILE_NAME).struct.unnest().drop("suffix").cast(pl.Float64)
    )


def _tiles_in(labels: pl.Series, side: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's tile, in the scaled scene that it was cut from; and the factor that undoes the scaling."""
    middle, x, y, *corners = _parts(labels).to_numpy().T
    sides = np.where(middle >= SMALLEST_SIDE, middle, side or np.nan)
    tiles = np.where(np.isnan(middle), corners, [x, y, x + sides, y + sides]).T
    return tiles, 1 / np.where(middle < SMALLEST_SIDE, middle, 1)


def _outside(predictions: Predictions, tiles: np.ndarray) -> np.ndarray:
    """Which shapes have their centre outside their tile. A side that is not known holds them all."""
    bounds, outside = predictions.bounds, np.zeros(len(tiles), bool)
    for axis in (0, 1):  # NumPy is slow along rows of two
        centres, low, high = (bounds[:, axis] + bounds[:, axis + 2]) / 2, tiles[:, axis], tiles[:, axis + 2]
        margins = STRAY * np.where(np.isnan(high), 1000, high - low)
        outside |= (centres < low - margins) | (centres > high + margins)
    return outside


def _at_the_origin(tiles: np.ndarray) -> np.ndarray:
    return tiles - np.tile(tiles[:, :2], 2)


def _refuse_own_coordinates(predictions: Predictions, tiles: np.ndarray) -> None:
    outside = _outside(predictions, tiles)
    if outside.any() and not _outside(predictions, _at_the_origin(tiles)).any():
        raise InputError(
            "the box lies outside its tile, so the coordinates seem to be each tile's own."
            " To move them into the scene's, pass",
            Option("shift", True),
        ).at(predictions.place(int(outside.argmax())))


def _shifted(predictions: Predictions, scales: np.ndarray) -> Predictions:
    tiles, box_format, boxes = predictions.tiles, predictions.box_format, predictions.boxes
    if tiles is None:
        raise InputError(
            Option("shift", True),
            "needs each box's tile: an image name such as P0770__1__586___334 or a_0_0_512_512.png, or",
            Option("tile_columns"),
        )
    if box_format not in ("polygon", "mask") and len(AXES.get(box_format, "")) != boxes.shape[-1]:
        raise InputError(
            Option("shift", True), f"moves boxes, polygons, masks and points in a plane, not {box_format}"
        )
    if np.nanmax(np.abs(predictions.bounds), initial=0) <= 2 and not np.nanmax(np.abs(tiles)) <= 2:
        raise InputError(Option("shift", True), "needs pixels, and these coordinates are fractions of a tile")
    cause = "the box does not fit in a tile, so it is in the scene's coordinates already and needs no shift"
    refuse(_outside(predictions, _at_the_origin(tiles)), predictions.place, lambda row: cause)
    if box_format == "polygon":
        boxes = geometries().moved(boxes, tiles[:, :2], scales)
    elif box_format == "mask":
        boxes, tiles = _moved_masks(predictions, tiles, scales)
    else:
        axes = np.array(list(AXES[box_format]))
        offsets = tiles[:, :1] * (axes == "x") + tiles[:, 1:2] * (axes == "y")
        boxes = np.where(axes == "-", boxes, _rounded((boxes + offsets) * scales[:, None]))
    return replace(predictions, coordinates=boxes, tiles=tiles * scales[:, None])


def _moved_masks(found: Predictions, tiles: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also the tiles, whose sides the masks give. A scene that is smaller than a tile has smaller masks."""
    origins, sizes = tiles[:, :2], np.array([mask["size"][::-1] for mask in found.boxes])
    sides, tiles = tiles[:, 2:] - origins, np.hstack([origins, origins + sizes])
    unfit = ((sizes > sides) | ((sizes < sides) & (origins > 0))).any(axis=1) | (scales != 1)
    cause = "to be shifted, a mask must have the size of its tile, and the tile a scale of 1"
    refuse(unfit if found.absent is None else unfit & ~found.absent, found.place, lambda row: cause)
    with found.placing_errors():
        return read_in_scene(found.boxes, "mask", tiles, found.groups), tiles


def _rounded(values: np.ndarray) -> np.ndarray:
    """Without the error of a sum, so that 586 + 12.3 is written as 598.3."""
    short = values.round(9)
    return np.where(np.abs(short - values) <= 2 * np.spacing(np.abs(values)), short, values)


def _refuse_lone_tiles(predictions: Predictions, tiles: np.ndarray, settings: "Settings") -> None:
    """Ask, rather than join nothing because each tile counts as an image of its own."""
    if predictions.groups is None or predictions.groups_chosen:
        return
    frame = pl.DataFrame(tiles).with_columns(image=predictions.groups)
    if not 1 < frame["image"].n_unique() == frame.n_unique():
        return
    columns = predictions.group_labels
    culprit = max(columns, key=pl.Series.n_unique).name
    raise InputError(
        f"each {culprit!r} has one tile, so",
        Option("method", settings.method),
        "would join nothing. If it names the tiles of a scene, pass",
        Option("group_columns", [column.name for column in columns if column.name != culprit]),
        "; if it names whole images,",
        Option("group_columns", [column.name for column in columns]),
    )
