"""Shapely's geometries in and out. Imported only once a caller passes some, or asks for a union."""

from functools import reduce
from typing import Any

import numpy as np
import shapely
from shapely import GeometryType

from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.kinds.kind import as_objects
from nonmax._core.outlines import Outlines, offsets
from nonmax._core.threads import parallel_map, slices

UNIONS_A_TASK = 64


def read(items: np.ndarray, name: str) -> np.ndarray:
    if not (known := shapely.is_valid_input(items)).all():
        row = int(known.argmin())
        raise InputError(Argument(name), f"has a {type(items[row]).__name__} among its geometries", Row(row))
    return items


def described(geometry: Any) -> str:
    if geometry is None:
        return "no geometry"
    return f"{'an empty' if geometry.is_empty else 'a'} {geometry.geom_type}"


def edge_counts(geometries: np.ndarray) -> np.ndarray:
    """With two for the gap before each hole. Gaps between parts are not counted."""
    return shapely.get_num_coordinates(geometries) + shapely.get_num_interior_rings(geometries) - 1


def to_outlines(geometries: np.ndarray) -> Outlines:
    """A geometry that holds no polygon gets no ring."""
    types = shapely.get_type_id(geometries)
    plain = (types == GeometryType.POLYGON) & (shapely.get_num_interior_rings(geometries) == 0)
    sizes = shapely.get_num_coordinates(geometries)
    if (plain := plain & (sizes > 0)).all():
        return Outlines.of_rings(shapely.get_coordinates(geometries), sizes)
    rows = np.flatnonzero(~plain)
    parts, owners = _polygons_in(_without_overlaps(geometries[rows], types[rows]))
    rings, in_part = shapely.get_rings(parts, return_index=True)
    rings, in_part = rings[drawn := ~shapely.is_empty(rings)], in_part[drawn]
    owners = np.concatenate([np.flatnonzero(plain), rows[owners[in_part]]])
    rings = np.concatenate([geometries[plain], rings])[owners.argsort(kind="stable")]
    counts = np.bincount(owners, minlength=len(geometries))
    return Outlines(
        shapely.get_coordinates(rings), offsets(shapely.get_num_coordinates(rings)), offsets(counts)
    )


def _polygons_in(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The polygons at any depth, and the geometry that each is in."""
    owners = np.arange(len(geometries))
    while ((types := shapely.get_type_id(geometries)) > GeometryType.POLYGON).any():
        geometries, within = shapely.get_parts(geometries, return_index=True)
        owners = owners[within]
    return geometries[types == GeometryType.POLYGON], owners[types == GeometryType.POLYGON]


def _without_overlaps(geometries: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Parts that overlap cover their union, where the even-odd rule would leave a hole."""
    suspect = types == GeometryType.GEOMETRYCOLLECTION
    several = (types == GeometryType.MULTIPOLYGON) & (shapely.get_num_geometries(geometries) > 1)
    with np.errstate(invalid="ignore"):
        suspect[several] = ~shapely.is_valid(geometries[several])
    for row in np.flatnonzero(suspect):
        if np.isfinite(shapely.get_coordinates(geometries[row])).all():
            geometries[row] = _made_valid(geometries[row]) or geometries[row]  # which may have no area
    return geometries


def _made_valid(geometry: Any) -> Any:
    """A valid geometry of polygons alone: the union of what the even-odd rule fills in each part."""
    parts, _ = _polygons_in(as_objects([geometry]))
    valid = shapely.is_valid(parts)
    filled = [*parts[valid]]
    for part in parts[~valid]:  # `make_valid` would count an edge that is drawn twice as one
        faces = shapely.get_parts(shapely.polygonize([shapely.union_all(shapely.get_rings(part))]))
        inner_points = shapely.get_coordinates(shapely.point_on_surface(faces))
        filled.extend(faces[shapely.contains_xy(part, inner_points)])
    return shapely.union_all(filled) if filled else shapely.Polygon()


def from_outlines(outlines: Outlines) -> np.ndarray:
    """Of sound outlines. A shape of one ring may come out invalid."""
    if not len(outlines):
        return as_objects([])
    owners = np.repeat(np.arange(len(outlines.rings) - 1), np.diff(outlines.rings))
    polygons = shapely.polygons(shapely.linearrings(outlines.points, indices=owners))
    geometries = polygons[outlines.shapes[:-1]]
    for row in np.flatnonzero(np.diff(outlines.shapes) > 1):
        rings = polygons[outlines.shapes[row] : outlines.shapes[row + 1]]
        geometries[row] = reduce(shapely.symmetric_difference, map(_made_valid, rings))
    return geometries


def dilated(geometries: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """With round corners: a mitre loses the tip of an outline that doubles back on itself."""
    return shapely.buffer(geometries, distances, quad_segs=2)


def closed(geometries: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Valid geometries, with each gap of under twice the distance filled in."""
    wider = shapely.buffer(geometries, distances, join_style="mitre")
    return shapely.union(geometries, shapely.buffer(wider, -distances, join_style="mitre"))


def unions(geometries: np.ndarray, clusters: list[np.ndarray]) -> np.ndarray:
    def unite(rows: np.ndarray) -> Any:
        members = geometries[rows]
        collections = shapely.get_type_id(members) == GeometryType.GEOMETRYCOLLECTION
        for at in np.flatnonzero(collections | ~shapely.is_valid(members)):
            members[at] = _made_valid(members[at])
        return members[0] if len(members) == 1 else shapely.union_all(members)

    parts = parallel_map(lambda part: [*map(unite, clusters[part])], slices(len(clusters), UNIONS_A_TASK))
    return as_objects([union for part in parts for union in part])
