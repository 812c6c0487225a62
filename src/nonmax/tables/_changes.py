"""The cells that a method's result changes: its scores, its shapes, and all that describes those shapes."""

from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

import nonmax
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import to_shapes
from nonmax._core.errors import InputError, Option
from nonmax.tables._cell_values import numbers_of
from nonmax.tables._columns import Columns, Description
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import boxes_of
from nonmax.tables._shapes import bounds_of, corner_keys, geometries, kinds_of, objects, parsed, spelled_like
from nonmax.tables._tiling import names_tiles, scenes_of


class Change(NamedTuple):
    """New values for some of a column's cells: numbers, rows of numbers, or objects in the cells' form."""

    at: np.ndarray  # among the survivors
    values: np.ndarray


class Shapes(NamedTuple):
    shapes: np.ndarray
    box_format: str

    @property
    def bounds(self) -> np.ndarray:
        return bounds_of(*self)

    @property
    def areas(self) -> np.ndarray:
        if self.box_format == "mask":
            return cast(Any, to_shapes(self.shapes, "mask")).areas
        if self.box_format in UPRIGHT:
            return np.prod(_sizes(self.bounds), axis=1)
        is_plane = self.box_format in ("polygon", "xyxyxyxy") or self.box_format.startswith("cxcywh")
        return geometries().area(self.polygons) if is_plane else np.ones(len(self.shapes))

    @property
    def polygons(self) -> np.ndarray:
        if self.box_format == "polygon":
            return self.shapes
        return geometries().polygons_of(nonmax.convert(*self, "xyxyxyxy"))


def changes(kept: pl.DataFrame, columns: Columns, survivors: Survivors) -> dict[str, Change]:
    """What changes in `kept`, the cells of the surviving rows."""
    found = {}
    if survivors.scores is not None and columns.score is not None:
        at = np.flatnonzero(~np.isnan(survivors.scores))
        found[columns.score] = Change(at, survivors.scores[at])
    if survivors.boxes is None or kept.is_empty():
        return found
    if survivors.shifted:
        tiles = (kept[name] for name in columns.groups if names_tiles(kept[name]))
        found |= {names.name: Change(np.arange(len(kept)), scenes_of(names).to_numpy()) for names in tiles}
    given = boxes_of(kept, columns.box, columns.box_format)
    at = np.flatnonzero(_differ(survivors.boxes, given, columns.box_format))
    if len(at):
        old, new = (Shapes(shapes[at], columns.box_format) for shapes in (given, survivors.boxes))
        rows = kept[at]
        for description in columns.descriptions:
            filled = np.flatnonzero(_filled(rows[description.names[0]]))
            before, after = (Shapes(shapes[filled], box_format) for shapes, box_format in (old, new))
            if len(filled):
                values = _following(rows[filled], description, before, after, survivors.shifted)
                found |= {name: Change(at[filled], cells) for name, cells in values.items()}
        found |= {name: Change(at, cells) for name, cells in _cells(rows, columns.box, new).items()}
    return found


def _differ(new: np.ndarray, old: np.ndarray, box_format: str) -> np.ndarray:
    if box_format == "polygon":
        return geometries().differ(new, old)
    if box_format == "mask":
        return new != old
    return ((new != old) & ~np.isnan(old)).any(axis=1)  # a row without a shape gets none


def _filled(column: pl.Series) -> np.ndarray:
    if column.dtype in (pl.String, pl.Object) or column.dtype.is_nested():
        return np.array([cell not in (None, "", "[]", []) for cell in map(parsed, column.to_list())], bool)
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null().to_numpy()


def _cells(rows: pl.DataFrame, names: tuple[str, ...], new: Shapes) -> dict[str, np.ndarray]:
    """The shapes in the form of these columns."""
    shapes, box_format = new
    if len(names) > 1:
        return dict(zip(names, shapes.T, strict=True))
    column = rows[names[0]]
    cells = column.to_list()
    if box_format == "polygon" or (box_format == "point" and kinds_of([column])):
        shapes = shapes if box_format == "polygon" else geometries().points(shapes)
        written = map(geometries().written, shapes, geometries().geometries_of(column), cells)
        return {column.name: objects(list(written))}
    if box_format == "mask":
        return {column.name: objects(list(map(_mask_like, cells, shapes)))}
    if keys := corner_keys(parsed(cells[0]))[1]:
        boxes = (dict(zip(keys, box, strict=True)) for box in shapes.tolist())
        shapes = objects(
            [spelled_like(cell, parsed(cell) | box) for cell, box in zip(cells, boxes, strict=True)]
        )
    return {column.name: shapes}


def _mask_like(cell: Any, mask: dict[str, Any]) -> Any:
    old, counts = parsed(cell), mask["counts"]
    if isinstance(counts, bytes) and not isinstance(old["counts"], bytes):
        counts = counts.decode()
    counts = counts if isinstance(counts, str | bytes) else list(map(int, counts))
    return spelled_like(cell, old | {"size": list(map(int, mask["size"])), "counts": counts})


def _following(
    rows: pl.DataFrame, description: Description, old: Shapes, new: Shapes, shifted: bool
) -> dict[str, np.ndarray]:
    """New cells that describe `new` as these did `old`. Refuses what it would leave in contradiction."""
    kind, names = description
    if kind in ("area", "size", "centre"):
        with suppress(InputError):  # no numbers, so no description
            return _measures(rows, description, old, new)
        return {}
    if kind == "keypoints" and not shifted:  # they are the best member's, and as true as before
        return {}
    for box_format in [kind] if kind else [*UPRIGHT, "cxcywh_rad", "cxcywh_deg", "cxcywh_deg_ccw"]:
        with suppress(InputError):
            given = Shapes(boxes_of(rows, names, box_format), box_format)
            if (restated := _restated(given, old, new, shifted, exactly=kind is None)) is not None:
                return _cells(rows, names, Shapes(restated, box_format))
    if kind is None and len(names) > 1:  # x, y, and the image's width and height
        return {}
    raise InputError(
        f"the new shapes would contradict {', '.join(map(repr, names))}, which cannot be made anew from them:"
        " remove that, or choose a",
        Option("method"),
        "that only picks rows",
    )


def _measures(
    rows: pl.DataFrame, description: Description, old: Shapes, new: Shapes
) -> dict[str, np.ndarray]:
    kind, names = description
    given = np.stack([column.to_numpy() for column in numbers_of([rows[name] for name in names], str)], 1)
    if kind == "area":  # in whatever unit
        before, after = old.areas, new.areas
        scaled = np.divide(given[:, 0] * after, before, out=given[:, 0].astype(float), where=before > 0)
        return {names[0]: np.where(np.isclose(given[:, 0], before, 1e-9, 0), after, scaled)}
    measure = _sizes if kind == "size" else _centres
    if np.median(np.abs(given - measure(old.bounds)) - 0.1 * _sizes(old.bounds)) > 0:
        return {}  # they are something else, such as the image's size
    return dict(zip(names, measure(new.bounds).T, strict=True))


def _restated(given: Shapes, old: Shapes, new: Shapes, shifted: bool, exactly: bool) -> np.ndarray | None:
    """`new` in the format of `given`, if that holds `old` in the same coordinates."""
    target, bounds = given.box_format, old.bounds
    if target in ("mask", "keypoints", "interval", "xyzxyz", "cxcyczlwh_rad"):
        return None
    # A detector's box is only roughly that of its mask. Where the format is unknown, more must agree.
    errors = np.abs(_centres(given.bounds) - _centres(bounds) if target == "point" else given.bounds - bounds)
    if not np.median(errors.max(axis=1) - (0.1 if exactly else 0.3) * _sizes(bounds).max(axis=1)) <= 0:
        return None
    if target == "point":
        return np.hstack([_centres(new.bounds), given.shapes[:, 2:]])
    if target == "polygon":
        is_box = new.box_format in UPRIGHT and geometries().are_upright(given.shapes).all()
        is_same = is_box or np.allclose(given.areas, old.areas, rtol=0.01)
        return new.polygons if is_same and new.box_format != "mask" else None
    if target in UPRIGHT:
        return nonmax.convert(new.bounds, "xyxy", target)
    if shifted and target != "xyxyxyxy" and np.allclose(_sizes(new.bounds), _sizes(bounds)):
        return np.hstack([given.shapes[:, :2] + new.bounds[:, :2] - bounds[:, :2], given.shapes[:, 2:]])
    if new.box_format == "polygon":
        new = Shapes(geometries().enclosing_quads(new.shapes), "xyxyxyxy")
    return nonmax.convert(*new, target) if new.box_format != "mask" else None


def _sizes(bounds: np.ndarray) -> np.ndarray:
    return bounds[:, 2:] - bounds[:, :2]


def _centres(bounds: np.ndarray) -> np.ndarray:
    return (bounds[:, :2] + bounds[:, 2:]) / 2
