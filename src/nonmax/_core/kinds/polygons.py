"""Polygons: an (N, V, 2) array, `Outlines`, or an array of Shapely geometries."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from nonmax._core.arrays import to_numpy
from nonmax._core.errors import Argument, InputError, Option, Part, Row
from nonmax._core.extras import needs_extra
from nonmax._core.kinds.kind import Fault, Given, Kind, as_objects, members_of
from nonmax._core.outlines import Outlines
from nonmax._core.threads import parallel_map, slices
from nonmax._core.validation import read_reals
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.shapes.even_odd import MOST_CROSSINGS
from nonmax._cpu.shapes.polygons import Polygons, make_room, write_polygons

VERTICES_A_TASK = 1 << 17
VERTEX_SHAPES = (2,), (1, 2)  # the second is that of OpenCV's contours


class Polygon(Kind):
    may_slant = True

    def read(self, value: Any, name: str) -> Given:
        if isinstance(value, Outlines):
            rings, shapes = (np.ascontiguousarray(part, np.int64) for part in (value.rings, value.shapes))
            return Outlines(read_reals(value.points, name), rings, shapes)
        items: Any = value if isinstance(value, list | tuple) else to_numpy(value, name)
        if not isinstance(items, np.ndarray) or (items.dtype == object and items.ndim == 1):
            first = next((item for item in items if item is not None), None)
            if (shapely := sys.modules.get("shapely")) and isinstance(first, shapely.Geometry):
                return shapely_io().read(items if isinstance(items, np.ndarray) else as_objects(items), name)
            return _listed(items, name)
        if items.shape == (0,):
            return np.empty((0, 3, 2))
        if items.shape[2:] in VERTEX_SHAPES:
            return read_reals(items.reshape(*items.shape[:2], 2), name)
        wanted = "must be (N, V, 2), a list of (V, 2) arrays or Shapely geometries for 'polygon'"
        raise InputError(
            Argument(name), f"{wanted}, not {items.shape}{_array_hint(value, items.shape, name)}"
        )

    def shapes(self, given: Given, metric: str = "iou") -> Polygons:
        return to_polygons(given)

    def fault(self, given: Given, row: int) -> Fault:
        rings = _as_outlines(given[row : row + 1]).rings_of(0)
        if not rings and _are_geometries(given):
            return shapely_io().described(given[row]), [", where a polygon belongs"]
        if (fewest := min(map(len, rings), default=0)) < 3:
            return "an outline of under three vertices", [f": it has {fewest}"]
        if not np.isfinite(points := np.concatenate(rings)).all():
            return "a NaN or infinite vertex", [": to pad a short outline, repeat its last vertex"]
        if float(abs(points).max()) > 1e149:
            return "an outline too large for float64", []
        fault = f"an outline that crosses itself over {MOST_CROSSINGS:,} times"
        return fault, [": list the vertices in turn"]

    def joined(self, first: Given, second: Given) -> Given:
        if _are_geometries(first) and _are_geometries(second):
            return np.concatenate([first, second])
        return _as_outlines(first) + _as_outlines(second)

    def outlines(self, given: Given) -> Outlines:
        return _as_outlines(given)

    def union(self, given: Given, seeds: np.ndarray, kept: np.ndarray) -> np.ndarray:
        geometries, rows = shapely_io(), np.flatnonzero(seeds >= 0)
        chosen = given[rows]
        if not _are_geometries(chosen):
            chosen = geometries.from_outlines(_as_outlines(chosen))
        return geometries.unions(chosen, members_of(seeds[rows], kept))


def shapely_io() -> Any:
    with needs_extra("geo"):
        return import_module("nonmax._core.kinds.geometries")


def _are_geometries(given: Given) -> bool:
    return isinstance(given, np.ndarray) and given.dtype == object


def _as_outlines(given: Given) -> Outlines:
    if isinstance(given, Outlines):
        return given
    return shapely_io().to_outlines(given) if _are_geometries(given) else Outlines.of_array(given)


def _listed(items: Any, name: str) -> Outlines:
    with suppress(ValueError, TypeError, RuntimeError):
        points = np.concatenate(items)
        if type(points) is np.ndarray and points.shape[1:] in VERTEX_SHAPES:  # a masked array lost its mask
            return Outlines.of_rings(read_reals(points.reshape(-1, 2), name), [*map(len, items)])
    rings = [_read_ring(item, row, name) for row, item in enumerate(items)]
    return Outlines.of_rings(np.concatenate([np.empty((0, 2), np.float32), *rings]), [*map(len, rings)])


def _read_ring(item: Any, row: int, name: str) -> np.ndarray:
    if isinstance(item, np.ndarray) and item.dtype == object:  # as a frame holds a list of lists
        item = item.tolist()
    try:
        ring = read_reals([] if item is None else item, name)
    except InputError:
        fault = f"has a {type(item).__name__} that is not (V, 2) numbers"
        raise InputError(Argument(name), fault, Row(row), *_item_hint(item)) from None
    if ring.shape[1:] in VERTEX_SHAPES or ring.shape == (0,):
        return ring.reshape(-1, 2)
    hint = ""
    if ring.shape == (2,):
        hint = f": for a single polygon, pass [{name}]"
    elif ring.ndim == 3:
        hint = ": for holes or several parts, pass Shapely geometries"
    elif ring.shape[:-1] in ((), (1,)):  # COCO nests its lists
        hint = ": reshape x, y, x, y... to (-1, 2)"
    raise InputError(Argument(name), f"has an outline of shape {ring.shape}, not (V, 2)", Row(row), hint)


def _item_hint(item: Any) -> list[Part]:
    if isinstance(item, Mapping) and "counts" in item:
        return [": for run lengths, pass", Option("box_format", "mask")]
    if isinstance(item, Mapping | str | bytes):
        return [": make geometries of GeoJSON, WKT or WKB with Shapely"]
    return []


def _array_hint(value: Any, shape: tuple[int, ...], name: str) -> str:
    if hasattr(value, "geometry"):
        return f": pass {name}.geometry"
    if isinstance(value, Iterator):
        return f": pass list({name})"
    if shape == () or shape[1:] in VERTEX_SHAPES:
        return f": for a single polygon, pass [{name}]"
    if len(shape) == 2 and shape[1] % 2 == 0:
        return f": for rows of x, y, x, y..., pass {name}.reshape(len({name}), -1, 2)"
    if len(shape) == 3 and shape[1] == 2:
        return f": if the vertices are columns, pass {name}.transpose(0, 2, 1)"
    return ""


def to_polygons(given: Given) -> Polygons:
    """Each shape is given the room that it likely needs. The few that need more are then written again."""
    count, end = len(given), 0
    if isinstance(given, Outlines):
        edges = np.diff(given.rings[given.shapes] + 2 * given.shapes) - 2
    elif _are_geometries(given):
        edges = shapely_io().edge_counts(given).astype(np.int64)
    else:
        edges = np.full(count, given.shape[1], np.int64)
    bounds, areas, spans = np.empty((count, 4)), np.empty(count), np.empty((count, 2), np.int64)
    rows, some, xs, ys = np.arange(count, dtype=np.int64), given, None, None

    def write(part: slice) -> int:
        outlines = _as_outlines(some[part])
        return write_polygons(outlines.points, outlines.rings, outlines.shapes, rows[part], out)

    while True:
        start, end = end, make_room(edges, rows, spans, end)
        xs, ys = _grown(xs, end + LANES), _grown(ys, end + LANES)
        out = Polygons(bounds, bounds, areas, spans, xs, ys)
        if not any(
            parallel_map(write, slices(len(rows), VERTICES_A_TASK * len(rows) // (end - start + 1) + 1))
        ):
            return out
        rows = np.flatnonzero(areas < 0).astype(np.int64)
        some, edges = given[rows], spans[rows, 1] - spans[rows, 0]


def _grown(values: np.ndarray | None, size: int) -> np.ndarray:
    if values is None:
        return np.empty(size)
    values.resize(size, refcheck=False)  # where it can, without a copy
    return values
