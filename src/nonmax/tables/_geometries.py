"""Polygons and points as Shapely geometries: out of any cell that holds one, and back into its form."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.errors import InputError, Row
from nonmax._core.extras import needs_extra
from nonmax.tables import _shapes as cell_forms
from nonmax.tables._shapes import each, geometry_type, is_absent, objects, parsed

with needs_extra("geo"):
    import shapely
    import shapely.geometry
    from shapely import GeometryType, area, bounds, points

__all__ = ["area", "bounds", "points"]

POLYGONS = [GeometryType.POLYGON, GeometryType.MULTIPOLYGON]


def read(column: pl.Series, box_format: str) -> tuple[np.ndarray, np.ndarray]:
    """Polygons, or (N, 2 or 3) points; and which rows have no geometry."""
    shapes = geometries_of(column)
    absent = shapely.is_missing(shapes) | shapely.is_empty(shapes)
    wanted = [GeometryType.POINT] if box_format == "point" else POLYGONS
    for row in np.flatnonzero(~absent & ~np.isin(shapely.get_type_id(shapes), wanted))[:1]:
        raise InputError(f"{column.name} is a {shapes[row].geom_type}, not a {box_format}", Row(row))
    if box_format == "polygon":
        shapes[absent] = shapely.Polygon()
        return shapes, absent
    has_z = bool(shapely.has_z(shapes[~absent]).all()) and not absent.all()
    points = np.zeros((len(shapes), 2 + has_z))
    points[~absent] = shapely.get_coordinates(shapes[~absent], include_z=has_z)
    return points, absent


def geometries_of(column: pl.Series) -> np.ndarray:
    """A geometry or None for each cell. The first cell tells the form of all."""
    cells = column.to_list()
    shapes = np.full(len(cells), None, object)
    rows = np.flatnonzero([not is_absent(cell) for cell in cells])
    if not len(rows):
        return shapes
    first = cells[rows[0]]
    if hasattr(first, "geom_type"):
        shapes[rows] = objects(cells)[rows]
        for row in rows[~shapely.is_geometry(shapes[rows])][:1]:
            raise InputError(f"{column.name} is not a geometry", Row(row))
    elif isinstance(parsed(first), str | bytes):
        parse = shapely.from_wkb if isinstance(first, bytes) or first[0] == "0" else _from_wkt
        given = objects([cell if type(cell) is type(first) else type(first)() for cell in cells])
        shapes[rows] = parse(given[rows], on_invalid="ignore")
        for row in rows[shapely.is_missing(shapes[rows])][:1]:
            raise InputError(f"{column.name} is {str(cells[row])[:40]!r}, not valid WKT or WKB", Row(row))
    else:
        cells = cells if column.dtype != pl.String and type(first) is dict else list(map(parsed, cells))
        rows = rows[[not is_absent(cells[row]) for row in rows.tolist()]]
        first = cells[rows[0]] if len(rows) else None
        from_cells = _from_geojson if isinstance(first, dict) and "type" in first else _from_outlines
        shapes[rows] = from_cells(cells, rows, column.name)
    return shapes


def _from_wkt(texts: np.ndarray, on_invalid: Any) -> np.ndarray:
    if texts[0][:4].upper() == "SRID":  # PostGIS
        texts = objects([text.rpartition(";")[2] for text in texts])
    return shapely.from_wkt(texts, on_invalid=on_invalid)


def _from_geojson(cells: list[Any], rows: np.ndarray, name: str) -> np.ndarray:
    """Plain polygons and points are built all at once; anything else one by one."""
    given = [cells[row] for row in rows.tolist()]
    try:
        kinds = {cell["type"] for cell in given}
        if kinds == {"Point"}:
            return shapely.points(np.array([cell["coordinates"] for cell in given], float))
        if kinds <= {"Polygon", "MultiPolygon"}:
            parts = [[c["coordinates"]] if c["type"] == "Polygon" else c["coordinates"] for c in given]
            polygons = list(chain.from_iterable(parts))
            rings = list(chain.from_iterable(polygons))
            points = list(chain.from_iterable(rings))
            (width,) = set(map(len, points))
            numbers = np.fromiter(chain.from_iterable(points), float, width * len(points))
            return _assembled(numbers.reshape(-1, width)[:, :3], *map(_sizes, (rings, polygons, parts)))
    except (TypeError, ValueError, LookupError, OverflowError):
        pass
    return objects(each(_one_from_geojson, cells, rows, f"the coordinates of {name} are not rings of points"))


def _one_from_geojson(cell: Any) -> Any:
    try:
        return shapely.geometry.shape(cell)
    except (shapely.errors.ShapelyError, AttributeError) as error:
        raise ValueError from error


def _from_outlines(cells: list[Any], rows: np.ndarray, name: str) -> np.ndarray:
    def rings(cell: Any) -> list[np.ndarray]:
        parts = [np.array(ring, float).reshape(-1, 2) for ring in cell_forms.rings_of(cell)]
        if not all(np.isfinite(points).all() for points in parts):
            raise ValueError
        return [points for points in parts if len(points) >= 3]

    parts = each(rings, cells, rows, f"{name} is not an outline of finite x, y pairs")
    for row in rows[_sizes(parts) == 0].tolist():
        if any(map(len, cell_forms.rings_of(cells[row]))):
            raise InputError(f"{name} has fewer than three points, and so is no polygon", Row(row))
    outlines = list(chain.from_iterable(parts))
    points = np.concatenate([np.empty((0, 2)), *outlines])
    shapes = _assembled(points, _sizes(outlines), np.ones(len(outlines), int), _sizes(parts))
    several = np.flatnonzero(_sizes(parts) > 1)
    for row in several[~shapely.is_valid(shapes[several])]:  # COCO's parts may overlap, and then unite
        pieces = shapely.make_valid(shapely.get_parts(shapes[row]))
        shapes[row] = shapely.union_all(shapely.buffer(pieces, 0))
    return shapes


def _sizes(lists: Sequence[Any]) -> np.ndarray:
    return np.fromiter(map(len, lists), np.int64, len(lists))


def _assembled(points: np.ndarray, rings: np.ndarray, polygons: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """A geometry a row, given how many points each ring has, rings each polygon, and polygons each row."""
    if not np.isfinite(points).all() or (rings < 3).any() or (polygons < 1).any():
        raise ValueError
    shapes = np.full(len(parts), shapely.Polygon(), object)
    if not len(points):
        return shapes
    pieces = shapely.polygons(shapely.linearrings(points, indices=_owners(rings)), indices=_owners(polygons))
    owners = _owners(parts)
    alone = parts[owners] == 1
    shapes[owners[alone]] = pieces[alone]
    if not alone.all():
        shapely.multipolygons(pieces[~alone], indices=owners[~alone], out=shapes)
    return shapes


def _owners(sizes: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


def written(shape: Any, old: Any, cell: Any) -> Any:
    """`shape` in the form of `cell`, which holds `old`."""
    value = parsed(cell)
    kind = geometry_type(value)
    if kind is None:
        rings = [cell_forms.joined_rings(_rings(part)) for part in shapely.get_parts(shape)]
        return cell_forms.spelled_like(cell, cell_forms.outline_like(value, rings))
    if kind == "multipolygon" and shape.geom_type == "Polygon":
        shape = shapely.MultiPolygon([shape])
    shape = shapely.set_srid(_with_heights(shape, old), shapely.get_srid(old))
    if isinstance(value, dict):
        fresh = json.loads(shapely.to_geojson(shape))
        if "bbox" in value:
            fresh["bbox"] = covering(value["bbox"], shape.bounds)
        return cell_forms.spelled_like(cell, value | fresh)
    if isinstance(value, bytes) or (isinstance(value, str) and value[0] == "0"):
        extended = bool(shapely.get_srid(old))
        flavor: Any = "extended" if extended else "iso"
        return shapely.to_wkb(shape, hex=isinstance(value, str), include_srid=extended, flavor=flavor)
    if isinstance(value, str):
        return value[: value.find(";") + 1] + shapely.to_wkt(shape, rounding_precision=-1)
    return shape


def covering(old: Any, corners: Sequence[float]) -> list[float]:
    """GeoJSON's `bbox` with new corners, and its range of heights if it has one."""
    x1, y1, x2, y2 = corners
    return [x1, y1, old[2], x2, y2, old[5]] if isinstance(old, list) and len(old) == 6 else [x1, y1, x2, y2]


def _rings(polygon: Any) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(polygon)]


def _with_heights(shape: Any, old: Any) -> Any:
    """Each vertex at the height of the old vertex that is nearest, were both shapes in the same box."""
    if not old.has_z or shape.has_z:
        return shape

    def in_its_box(points: np.ndarray) -> np.ndarray:
        return shapely.points((points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-300))

    points, known = shapely.get_coordinates(shape), shapely.get_coordinates(old, include_z=True)
    nearest = shapely.STRtree(in_its_box(known[:, :2])).nearest(in_its_box(points))
    return shapely.set_coordinates(shapely.force_3d(shape), np.column_stack([points, known[nearest, 2]]))


def are_upright(shapes: np.ndarray) -> np.ndarray:
    """Which polygons are their own bounds."""
    counts = shapely.get_num_coordinates(shapes)
    upright = counts == 5
    steps = np.diff(shapely.get_coordinates(shapes[upright]).reshape(-1, 5, 2), axis=1) == 0
    turns = [steps[:, ::2, axis].all(1) & steps[:, 1::2, 1 - axis].all(1) for axis in (0, 1)]
    upright[upright] = turns[0] | turns[1]
    return upright | (counts == 0)


def polygons_of(quads: np.ndarray) -> np.ndarray:
    return shapely.polygons(quads.reshape(-1, 4, 2))


def moved(shapes: np.ndarray, offsets: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each shape plus its offset, then times its scale."""
    points, rows = shapely.get_coordinates(shapes, include_z=True, return_index=True)
    points[:, :2] = (points[:, :2] + offsets[rows]) * scales[rows, None]
    return shapely.set_coordinates(shapes.copy(), points)


def differ(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return ~shapely.equals_exact(shapely.normalize(new), shapely.normalize(old))


def enclosing_quads(shapes: np.ndarray) -> np.ndarray:
    """(N, 8) the corners of the smallest rotated box around each."""
    quads = [shapely.get_coordinates(quad) for quad in shapely.oriented_envelope(shapes)]
    return np.array([np.resize(quad, (4, 2)) for quad in quads]).reshape(-1, 8)
