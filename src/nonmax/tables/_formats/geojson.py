"""GeoJSON: a FeatureCollection of polygons, with the score among each feature's properties."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.errors import InputError, Option
from nonmax.tables._columns import Hints
from nonmax.tables._formats.json_text import JsonSource, frame_of, read_records, with_value
from nonmax.tables._formats.source import Parts
from nonmax.tables._methods import Survivors


class GeoJson(JsonSource):
    """Where most polygons are convex quadrilaterals, these are the boxes. Any other gives its bounds."""

    def load(self) -> None:
        self.records = read_records(self.path, ["features"])
        features = self.records.values
        boxes = _boxes([self._outline(row, feature.get("geometry")) for row, feature in enumerate(features)])
        properties = [feature.get("properties") for feature in features]
        frame, self.paths = frame_of([given if type(given) is dict else {} for given in properties])
        if not features:
            frame = pl.DataFrame(schema={self.hints.score_column or "score": pl.Float64})
        if self.hints.box_columns or self.hints.box_format:
            raise InputError(
                f"{self.path}: GeoJSON's boxes are its geometry; leave out",
                Option("box_format"),
                "and",
                Option("box_columns"),
            )
        defaults = Hints("xyxy" if boxes.shape[1] == 4 else "xyxyxyxy", ["geometry"])
        self.frame = pl.DataFrame({**frame.to_dict(), "geometry": pl.Series(boxes)})
        self.columns = self.find_columns(self.frame.columns, defaults)
        if self.columns.label is None and "classification.name" in frame:  # QuPath
            self.columns = replace(self.columns, label="classification.name")

    def write(self, parts: Parts, output: Path | None) -> None:
        for source, _ in parts[1:]:
            if source.crs() != self.crs():
                raise InputError(f"{self.path} and {source.path} differ in their CRS: reproject one of them")
        super().write(parts, output)

    def crs(self) -> Any:
        collection = json.loads(self.records.holding([]))
        return collection.get("crs") if type(collection) is dict else None

    def texts(self, survivors: Survivors) -> list[str]:
        texts = [self.records.own_text(row) for row in survivors.rows.tolist()]
        if survivors.scores is not None and texts:
            keys = "properties", *self.paths[self.columns.score]
            texts = [
                with_value(text, keys, new)
                for text, new in zip(texts, survivors.scores.tolist(), strict=True)
            ]
        if survivors.boxes is not None:
            for at in np.flatnonzero((survivors.boxes != self.predictions.boxes[survivors.rows]).any(axis=1)):
                box = survivors.boxes[at]
                texts[at] = with_value(texts[at], ["geometry"], _polygon(box.tolist()))
                if "bbox" in self.records.values[survivors.rows[at]]:
                    texts[at] = with_value(texts[at], ["bbox"], _bounds(box.reshape(-1, 2).tolist()))
        return texts

    def _outline(self, row: int, geometry: Any) -> list[tuple[float, float]]:
        """The points of the outer ring, or of all outer rings."""
        kind = geometry.get("type") if type(geometry) is dict else None
        if kind not in ("Polygon", "MultiPolygon"):
            raise InputError(f"{self.place(row)}: the geometry is {kind or 'missing'}, not a polygon")
        try:
            polygons = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
            points = [(float(point[0]), float(point[1])) for polygon in polygons for point in polygon[0]]
            return points[:-1] if len(points) > 1 and points[0] == points[-1] else [points[0], *points[1:]]
        except (TypeError, ValueError, LookupError, OverflowError):
            raise InputError(
                f"{self.place(row)}: the polygon's coordinates are not rings of points"
            ) from None


def _boxes(outlines: list[list[tuple[float, float]]]) -> np.ndarray:
    fours = np.flatnonzero([len(outline) == 4 for outline in outlines])
    corners = np.array([outlines[row] for row in fours.tolist()]).reshape(-1, 4, 2)
    edges = np.roll(corners, -1, axis=1) - corners
    following = np.roll(edges, -1, axis=1)
    turns = edges[..., 0] * following[..., 1] - edges[..., 1] * following[..., 0]
    convex = (turns >= 0).all(axis=1) | (turns <= 0).all(axis=1)
    bounds = np.empty((len(outlines), 4))
    bounds[fours] = np.hstack([corners.min(1), corners.max(1)])
    for row, outline in enumerate(outlines):
        if len(outline) != 4:
            bounds[row] = _bounds(outline)
    if 2 * convex.sum() <= len(outlines) or (edges[convex] == 0).any(axis=2).all():
        return bounds
    # A few other shapes, such as boxes clipped by a border, must not cost the rest their rotation.
    quadrilaterals = bounds.take([0, 1, 2, 1, 2, 3, 0, 3], axis=1)
    quadrilaterals[fours[convex]] = corners[convex].reshape(-1, 8)
    return quadrilaterals


def _bounds(points: list[Any]) -> list[float]:
    xs, ys = zip(*points, strict=True)
    return [min(xs), min(ys), max(xs), max(ys)]


def _polygon(box: list[float]) -> dict[str, Any]:
    x, y = (
        ([box[0], box[2], box[2], box[0]], [box[1], box[1], box[3], box[3]])
        if len(box) == 4
        else (box[::2], box[1::2])
    )
    ring = [[x[corner], y[corner]] for corner in (0, 1, 2, 3, 0)]
    return {"type": "Polygon", "coordinates": [ring]}
