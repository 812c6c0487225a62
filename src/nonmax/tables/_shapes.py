"""Cells that hold a whole shape: geometries, outlines, run lengths, keypoints and named corners."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

import nonmax
from nonmax._core import boxes
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import InputError, Row
from nonmax.tables import _names as usual
from nonmax.tables._names import plain

WHOLE = ("polygon", "mask", "keypoints")  # the formats whose shapes are not rows of numbers
PEEK = 100  # cells

_BLANK = re.compile(r"""(?i)^([\[\]{}(),\s-]|["'][xy]["']:|none|nan|null|<?n/?a>?)*$""")
_WKT = re.compile(r"\s*(SRID=\d+;)?((MULTI)?(POLYGON|POINT|LINESTRING))\s*Z?M?\s*(\(|EMPTY)", re.IGNORECASE)
_WKB = re.compile(r"01(0[1-6]00|E[9A-E]03)00[02AC8]0|00[02AC8]000(000[1-6]|03E[9A-E])", re.IGNORECASE)


def geometries() -> Any:
    """The module that needs Shapely, which a table of boxes never loads."""
    from nonmax.tables import _geometries

    return _geometries


def kinds_of(columns: Iterable[pl.Series]) -> dict[str, str]:
    """The format of each column whose cells say what they are."""
    return {column.name: kind for column in columns if (kind := _kind(column))}


def holds_shapes(name: str) -> bool:
    """Whether a column of this name keeps each cell in one piece, however it is nested."""
    return plain(name) in (*usual.OUTLINES, "keypoints", "geometry")


def named_as_shapes(name: str) -> bool:
    """Whether a column's name says that it may hold outlines, masks, keypoints or geometries."""
    return holds_shapes(name) or bool(usual.GEOMETRIES.fullmatch(plain(name)))


def first_filled(column: pl.Series) -> dict[int, Any]:
    """The first few cells that hold anything, by their rows, however far down they are."""
    for start in range(0, len(column) if column.count() else 0, PEEK):
        cells = enumerate(column.slice(start, PEEK).to_list(), start)
        if filled := {row: cell for row, cell in cells if not _is_blank(cell)}:
            return filled
        if not start and column.dtype == pl.String and column.str.contains(_BLANK.pattern).all():  # quicker
            break
    return {}


def _is_blank(cell: Any) -> bool:
    """Whether it is absent, or brackets around nothing."""
    if isinstance(cell, str):
        return bool(_BLANK.match(cell))
    if isinstance(cell, dict | list | tuple) or getattr(cell, "ndim", None):
        return all(map(_is_blank, cell.values() if isinstance(cell, dict) else cell))
    return is_absent(cell)


def _kind(column: pl.Series) -> str | None:
    name = plain(column.name)
    if column.dtype.is_numeric() or isinstance(column.dtype, pl.Boolean | pl.Null):
        return None
    if column.is_empty():  # any shape will do
        return "polygon" if named_as_shapes(name) else "xyxy" if name in usual.PACKED_BOXES[:5] else None
    cells = list(first_filled(column).values())
    if name in usual.PACKED_BOXES or name == "segment":
        cell = parsed(cells[0]) if cells and column.dtype != pl.Struct else None
        is_pair = isinstance(cell, list) and len(cell) == 2
        return corner_keys(cell)[0] if name != "segment" else "interval" if is_pair else None
    kinds = {_cell_kind(name, cell) for cell in cells}
    return next((kind for kind in ("mask", "polygon", "keypoints", "point") if kind in kinds), None)


def corner_keys(cell: Any) -> tuple[str | None, list[str]]:
    """The format of a box such as {"x1": 5, "y1": 5, ...}, and its keys in that format's order."""
    keys = {plain(str(key)): key for key in cell} if isinstance(cell, dict) else {}
    for box_format, spellings in usual.BOXES.items():
        for names in spellings:
            if all(name in keys for name in names):
                return box_format, [keys[name] for name in names]
    return None, []


def _cell_kind(name: str, cell: Any) -> str | None:
    if (geometry := geometry_type(cell)) is not None:
        return "point" if geometry == "point" else "polygon" if geometry.endswith("polygon") else None
    if not holds_shapes(name):
        return None
    cell = parsed(cell)
    if isinstance(cell, dict) and "counts" in cell and "size" in cell:
        return "mask"
    with suppress(TypeError, ValueError, LookupError):
        if name == "keypoints":
            return "keypoints" if _keypoints(cell).size else None
        if any(len(ring) >= 6 and np.array(ring, float).ndim == 1 for ring in rings_of(cell)):
            return "polygon"
    return None


def geometry_type(cell: Any) -> str | None:
    """ "polygon", "point" and so on, if the cell is WKT, WKB, GeoJSON or a Shapely geometry."""
    if isinstance(cell, bytes):
        cell = cell[:9].hex()
    if isinstance(cell, str):
        if found := _WKT.match(cell):
            return found[2].lower()
        if len(cell) >= 18 and (found := _WKB.match(cell)):
            code = int.from_bytes(bytes.fromhex(cell[2:10]), "little" if found[1] else "big") & 0xFFFF
            return {1: "point", 3: "polygon", 6: "multipolygon"}.get(code % 1000, "other")
        cell = parsed(cell) if '"coordinates"' in cell else None
    if isinstance(cell, dict):
        return str(cell.get("type")).lower() if "coordinates" in cell else None
    return cell.geom_type.lower() if hasattr(cell, "geom_type") else None


def parsed(cell: Any) -> Any:
    """A list or object out of its text, as JSON or Python spells it. Any other cell stays as it is."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{", "("):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return cell.tolist() if hasattr(cell, "tolist") else cell


def spelled_like(cell: Any, value: Any) -> Any:
    """The inverse of `parsed`."""
    return value if not isinstance(cell, str) else repr(value) if "'" in cell else json.dumps(value)


def rings_of(cell: Any) -> list[Sequence[float]]:
    """The parts of an outline, each as x1, y1, x2, y2 and so on."""
    if isinstance(cell, dict):  # Ultralytics
        return [[number for point in zip(cell["x"], cell["y"], strict=True) for number in point]]
    if not isinstance(cell, list | tuple):
        raise TypeError
    if cell and isinstance(cell[0], dict):  # Roboflow
        return [[point[axis] for point in cell for axis in "xy"]]
    if not cell or not hasattr(cell[0], "__len__"):
        return [cell]
    if all(len(point) == 2 for point in cell):
        return [[number for point in cell for number in point]]
    return list(cell)  # COCO


def outline_like(cell: Any, rings: list[np.ndarray]) -> Any:
    """The inverse of `rings_of`. Where only one ring fits, a cut of no width leads to the others."""
    first = None if isinstance(cell, dict) else cell[0]
    if hasattr(first, "__len__") and not isinstance(first, dict) and len(cell[0]) != 2:
        return [ring.ravel().tolist() for ring in rings]
    points = joined_rings(rings)
    if isinstance(cell, dict):
        return cell | {"x": points[:, 0].tolist(), "y": points[:, 1].tolist()}
    if isinstance(first, dict):
        return [{"x": x, "y": y} for x, y in points.tolist()]
    return (points if hasattr(first, "__len__") else points.ravel()).tolist()


def joined_rings(rings: list[np.ndarray]) -> np.ndarray:
    first, *others = rings
    return np.concatenate([first, *(np.concatenate([first[:1], ring, ring[:1]]) for ring in others)])


def read_shapes(column: pl.Series, box_format: str) -> tuple[np.ndarray, np.ndarray]:
    """The shapes as the public functions take them, and which rows have none."""
    if box_format in ("polygon", "point"):
        return geometries().read(column, box_format)
    cells = [parsed(cell) for cell in column.to_list()]
    absent = np.array([is_absent(cell) for cell in cells], bool)
    read = _run_lengths if box_format == "mask" else _keypoints
    present = each(read, cells, np.flatnonzero(~absent), f"{column.name} is not {_EXPECTED[box_format]}")
    if box_format == "mask":
        shapes = objects([{"size": [1, 1], "counts": [1]}] * len(cells))
        shapes[~absent] = objects(present)
        return shapes, absent
    size = present[0].shape if present else (17, 3)
    for row, points in zip(np.flatnonzero(~absent).tolist(), present, strict=True):
        if points.shape != size:
            raise InputError(f"{column.name} has {len(points)} points, and the first has {size[0]}", Row(row))
    shapes = np.zeros((len(cells), *size))
    shapes[~absent] = np.reshape(present, (-1, *size))
    return shapes, absent


_EXPECTED = {
    "mask": "run lengths with a size and counts, as in other rows",
    "keypoints": "a list of x, y and visibility",
}


def is_absent(cell: Any) -> bool:
    return (
        cell is None or (isinstance(cell, str | list) and not cell) or (type(cell) is float and cell != cell)
    )


def each(read: Callable[[Any], Any], cells: Sequence[Any], rows: np.ndarray, cause: str) -> list[Any]:
    """`read` on the cells of these rows, naming the first that it cannot take."""
    values = []
    for row in rows.tolist():
        try:
            values.append(read(cells[row]))
        except (TypeError, ValueError, LookupError, OverflowError):
            raise InputError(cause, Row(row)) from None
    return values


def objects(values: Any) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _run_lengths(cell: Any) -> dict[str, Any]:
    counts = cell["counts"]
    return {"size": list(cell["size"]), "counts": counts if isinstance(counts, str | bytes) else list(counts)}


def _keypoints(cell: Any) -> np.ndarray:
    if isinstance(cell, dict):
        return np.array([cell["x"], cell["y"], cell.get("visible") or [1] * len(cell["x"])], float).T
    if cell and isinstance(cell[0], dict):
        cell = [[point["x"], point["y"], point.get("confidence", 1)] for point in cell]
    points = np.array(cell, float)
    return points if points.shape[1:] == (2,) else points.reshape(-1, 3)


def bounds_of(shapes: np.ndarray, box_format: str) -> np.ndarray:
    """(N, 4) the corners of the upright box around each shape, seen from above if it has a height."""
    if box_format == "polygon":
        return geometries().bounds(shapes)
    if box_format == "keypoints":
        seen = np.where((shapes[..., 2:] > 0).all(axis=2, keepdims=True), shapes[..., :2], np.nan)
        return np.hstack([np.fmin.reduce(seen, 1), np.fmax.reduce(seen, 1)])
    if box_format == "point":
        return shapes[:, [0, 1, 0, 1]]
    if BOX_FORMATS[box_format].shape in ("rotated", "quad"):  # the engine's own have a margin
        return nonmax.convert(shapes, box_format, "xyxy")
    return boxes.bounds_of(boxes.read_boxes(shapes, box_format), box_format)
