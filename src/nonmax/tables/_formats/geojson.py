"""GeoJSON: features that are polygons or points, with the score among their properties."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._editing import columns_of
from nonmax.tables._formats.json_columns import column, frame_of
from nonmax.tables._formats.json_text import Steps
from nonmax.tables._formats.records import Records
from nonmax.tables._formats.source import Parts
from nonmax.tables._shapes import bounds_of, geometries

FEATURES = [(), ("features",)]  # where they lie
PLANE = {"plane.c": -1, "plane.z": 0, "plane.t": 0}  # QuPath leaves out a plane that is this one


class GeoJson(Records):
    def load(self) -> None:
        self.document = self.parse(lambda steps, value: steps in FEATURES)
        self.document.keep_only([listing for listing in self.document.lists if listing.steps in FEATURES])
        if not self.document.lists:
            raise InputError(
                f"{self.path}: expected a JSON list of features, or an object with one under 'features'"
            )
        features = self.document.values
        frame, paths = frame_of(list(map(_properties, features)), self.is_known)
        self.paths = {name: ("properties", *steps) for name, steps in paths.items()}
        self.paths["geometry"] = ("geometry",)
        shapes = [feature.get("geometry") for feature in features]
        cells = {**frame.to_dict(), "geometry": pl.Series(shapes, dtype=pl.Object), **_planes(shapes)}
        if not features:
            cells[self.hints.score_column or "score"] = pl.Series(dtype=pl.Float64)
        self.frame = pl.DataFrame(cells)
        empty_kind = "point" if self.hints.box_format == "point" and not any(shapes) else "polygon"
        self.columns = columns_of(self.frame, self.hints, {"geometry": empty_kind})
        self._as_qupath(shapes)

    def _as_qupath(self, shapes: list[Any]) -> None:
        frame, columns = self.frame, self.columns
        if not columns.groups_chosen:
            columns = replace(columns, groups=columns.groups + tuple(name for name in PLANE if name in frame))
        if columns.label == "classification.name":
            frame = frame.with_columns(pl.col(columns.label).cast(pl.String).fill_null(""))  # unclassified
        own = [name for name in frame.columns if name.startswith(("measurements.", "classification."))]
        columns = columns.not_asking([*PLANE, *own])
        if frame.schema.get("objectType") == pl.String and columns.score:
            # The region that was searched is exported with its detections, and has no score.
            regions = ((frame["objectType"] == "annotation") & frame[columns.score].is_null()).to_list()
            shapes = [None if is_region else shape for shape, is_region in zip(shapes, regions, strict=True)]
            frame = frame.with_columns(geometry=pl.Series(shapes, dtype=pl.Object))
        self.frame, self.columns = frame, columns

    @property
    def crs(self) -> object:
        crs = self.document.member("crs")
        name = str(crs.get("properties", crs) if type(crs) is dict else "CRS84")
        code = re.search(r"EPSG\W+(\d+)", name, re.IGNORECASE)
        return "4326" if "CRS84" in name else code[1] if code else name

    def placed(self, record: dict[str, Any], name: str, cell: Any) -> dict[Steps, Any]:
        steps = self.paths[name]
        if steps[1:2] == ("measurements",) and type(listed := record["properties"]["measurements"]) is list:
            steps = *steps[:2], [str(entry["name"]) for entry in listed].index(str(steps[2])), "value"
        if name == "geometry" and record.get("bbox") is not None:
            return {steps: cell, ("bbox",): geometries().covering(record["bbox"], _extent([cell]))}
        return {steps: cell}

    def members(self, parts: Parts) -> dict[str, Any]:
        """The collection's `bbox`, if changed shapes or other files' features may lie outside it."""
        if "bbox" not in self.document.members or (len(parts) == 1 and parts[0][1].boxes is None):
            return {}
        shapes = []
        source: GeoJson
        for source, survivors in parts:
            new = source.new_values(survivors)
            for at, row in enumerate(survivors.rows.tolist()):
                old = source.document.values[row].get("geometry")
                shapes.append(new.get(at, {}).get(("geometry",), old))
        old = self.document.member("bbox") if len(parts) == 1 else None  # whose heights still hold
        return {"bbox": geometries().covering(old, _extent(shapes))} if any(shapes) else {}


def _properties(feature: dict[str, Any]) -> dict[str, Any]:
    """With QuPath's measurements by name. Its older versions list them as names and values."""
    properties = given if type(given := feature.get("properties")) is dict else {}
    if type(listed := properties.get("measurements")) is list:
        with suppress(TypeError, LookupError):
            return properties | {"measurements": {str(entry["name"]): entry["value"] for entry in listed}}
    return properties


def _planes(shapes: list[Any]) -> dict[str, pl.Series]:
    planes = [shape.get("plane") if type(shape) is dict else None for shape in shapes]
    if not any(planes):
        return {}
    given = [plane if type(plane) is dict else {} for plane in planes]
    return {
        name: column(name, [plane.get(name[-1], usual) for plane in given]) for name, usual in PLANE.items()
    }


def _extent(shapes: list[Any]) -> list[float]:
    bounds = bounds_of(geometries().geometries_of(pl.Series("geometry", shapes, pl.Object)), "polygon")
    return [*np.nanmin(bounds[:, :2], axis=0).tolist(), *np.nanmax(bounds[:, 2:], axis=0).tolist()]
