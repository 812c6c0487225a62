"""GeoPackage and shapefiles, through pyogrio."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nonmax._core.errors import InputError, Option
from nonmax._core.extras import needs_extra
from nonmax.tables import _names as usual
from nonmax.tables._atomic import new_files
from nonmax.tables._columns import matching
from nonmax.tables._formats.arrow import ArrowSource, read
from nonmax.tables._formats.source import Parts
from nonmax.tables._inputs import utf8_name

with needs_extra("geo"):
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

DRIVERS = {".gpkg": "GPKG", ".shp": "ESRI Shapefile"}
SIDECARS = (".qix", ".sbn", ".sbx", ".prj")  # one left from an earlier shapefile would not fit the new one


class Layer(ArrowSource):
    """One layer of features. A GeoPackage's other layers go out with it, as do the features' ids."""

    unit = "feature"

    def load(self) -> None:
        if not self.path.is_file() or self.path.suffix.lower() not in DRIVERS:
            raise InputError(
                "a GeoPackage or shapefile must be a .gpkg or .shp file, not compressed or piped"
            )
        name = utf8_name(self.path)
        with _gdal_errors():
            self.layers = [pyogrio.read_info(name, layer) for layer, _ in pyogrio.list_layers(name)]
            self.info = self._layer()
            layer, has_ids = self.info["layer_name"], bool(self.info["fid_column"])
            meta, self.stored = pyogrio.read_arrow(name, layer, return_fids=has_ids, datetime_as_string=False)
        self.geometry = meta["geometry_name"] or "wkb_geometry"
        kind = "point" if self.info["geometry_type"].startswith("Point") else "polygon"
        self.frame, self.columns = read(self.stored, self.hints, {self.geometry: kind})

    def _layer(self) -> dict:
        """The one layer with geometries, or the one of them that has scores."""
        layers = [layer for layer in self.layers if layer["geometry_type"]]
        scores = [usual.plain(self.hints.score_column)] if self.hints.score_column else usual.SCORES
        scored = [layer for layer in layers if matching(list(layer["fields"]), scores)]
        named = [layer for layer in layers if layer["layer_name"] == self.hints.layer]
        chosen = named if self.hints.layer else layers if len(layers) == 1 else scored
        if len(chosen) != 1:
            names = ", ".join(repr(layer["layer_name"]) for layer in layers) or "none"
            raise InputError(f"its layers of features are {names}: choose one with", Option("layer"))
        return chosen[0]

    @property
    def crs(self) -> object:
        return self.info["crs"]

    def write(self, parts: Parts, output: Path | None) -> None:
        suffixes = dict.fromkeys([self.path.suffix.lower(), ".gpkg"])  # a shapefile would cut names short
        if output is None or output.suffix.lower() not in suffixes:
            raise InputError(f"name the output with -o, ending in {' or '.join(suffixes)}")
        table, info, driver = self.stacked(parts), self.info, DRIVERS[output.suffix.lower()]
        if len(parts) > 1 and info["fid_column"]:  # each input counts from 1
            table = table.drop_columns(info["fid_column"])
        # A shapefile's layer of polygons may hold multipolygons, and a union may be one.
        same_types = info["driver"] == driver and len(parts) == 1 and parts[0][1].boxes is None
        options = {"FID": info["fid_column"] or "fid", "GEOMETRY_NAME": info["geometry_name"] or "geom"}
        with new_files(output) as new, _gdal_errors():
            if info["driver"] == "GPKG" and (len(self.layers) > 1 or _has_rasters(self.path)):
                shutil.copyfile(self.path, new)
            pyogrio.write_arrow(
                table,
                utf8_name(new),
                info["layer_name"] if driver == "GPKG" else None,
                driver,
                self.geometry,
                info["geometry_type"] if same_types or driver != "GPKG" else "Unknown",
                info["crs"],
                layer_metadata=info["layer_metadata"] if driver == info["driver"] == "GPKG" else None,
                dataset_metadata=info["dataset_metadata"] if driver == "GPKG" else None,
                layer_options=options if driver == "GPKG" else None,
            )
            stale = [suffix for suffix in SIDECARS if not new.with_suffix(suffix).exists()]
        for suffix in stale if driver != "GPKG" else ():
            output.with_suffix(suffix).unlink(missing_ok=True)


def _has_rasters(path: Path) -> bool:
    """pyogrio lists only the other layers."""
    rasters = "SELECT 1 FROM gpkg_contents WHERE data_type NOT IN ('features', 'attributes')"
    with closing(sqlite3.connect(path)) as package:
        return package.execute(rasters).fetchone() is not None


@contextmanager
def _gdal_errors() -> Iterator[None]:
    try:
        yield
    except (DataSourceError, DataLayerError) as error:
        raise InputError(str(error).partition("\n")[0]) from None
