"""GeoJSON: a FeatureCollection of polygons, with the score among each feature's properties."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nonmax.tables.columns import Hints
from nonmax.tables.formats.json_text import JsonSource, frame_of, read_records, with_value
from nonmax.tables.methods import Survivors


class GeoJson(JsonSource):
    """Boxes are the polygons themselves if all are convex quadrilaterals, else their upright bounds."""

    def load(self) -> None:
        self.records = read_records(self.path, ["features"])
        features = self.records.values
        boxes = _boxes([self._outline(row, feature.get("geometry")) for row, feature in enumerate(features)])
        properties = [feature.get("properties") for feature in features]
        frame, self.paths = frame_of([given if type(given) is dict else {} for given in properties])
        if not features:
            frame = pl.DataFrame(schema={self.hints.score_column or "score": pl.Float64})
        if self.hints.box_columns or self.hints.box_format:
            raise ValueError(
                f"{self.path}: GeoJSON's boxes are its geometry; leave out box_format= and box_columns="
            )
        defaults = Hints("xyxy" if boxes.shape[1] == 4 else "xyxyxyxy", ["geometry"])
        self.frame = pl.DataFrame({**frame.to_dict(), "geometry": pl.Series(boxes)})
        self.columns = self.find_columns(self.frame.columns, defaults)
        if self.columns.label is None and "classification.name" in frame:  # QuPath
            self.columns = replace(self.columns, label="classification.name")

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
            raise ValueError(f"{self.place(row)}: the geometry is {kind or 'missing'}, not a polygon")
        try:
            polygons = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
            points = [(float(point[0]), float(point[1])) for polygon in polygons for point in polygon[0]]
            return points[:-1] if len(points) > 1 and points[0] == points[-1] else [points[0], *points[1:]]
        except (TypeError, ValueError, LookupError, OverflowError):
            raise ValueError(
                f"{self.place(row)}: the polygon's coordinates are not rings of points"
            ) from None


def _boxes(outlines: list[list[tuple[float, float]]]) -> np.ndarray:
    if not all(len(outline) == 4 for outline in outlines):
        return np.array([_bounds(outline) for outline in outlines])
    corners = np.array(outlines).reshape(-1, 4, 2)
    edges = np.roll(corners, -1, axis=1) - corners
    turns = edges[..., 0] * np.roll(edges[..., 1], -1, axis=1) - edges[..., 1] * np.roll(
        edges[..., 0], -1, axis=1
    )
    convex = ((turns >= 0).all(axis=1) | (turns <= 0).all(axis=1)).all()
    upright = (edges == 0).any(axis=2).all()
    return corners.reshape(-1, 8) if convex and not upright else np.hstack([corners.min(1), corners.max(1)])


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
