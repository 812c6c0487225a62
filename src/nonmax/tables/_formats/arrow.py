"""Rows kept as Arrow has them, so that their types and metadata go out as they came."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.errors import InputError
from nonmax._core.extras import needs_extra
from nonmax.tables._changes import changes
from nonmax.tables._columns import Columns, Hints, Kinds
from nonmax.tables._editing import columns_of, flattened, updated
from nonmax.tables._formats.source import Parts, Source, renaming
from nonmax.tables._methods import Survivors

with needs_extra("geo"):
    import pyarrow as pa


class ArrowSource(Source):
    unit = "row"
    stored: pa.Table

    def stacked(self, parts: Parts) -> pa.Table:
        """The survivors of several sources, under this one's names and metadata."""
        tables = []
        for source, survivors in parts:
            table = edited(source.stored, source.frame, survivors, source.columns)
            if len(parts) == 1:
                return table
            names = renaming(source, self)
            tables.append(table.rename_columns([names.get(name, name) for name in table.column_names]))
        try:
            table = pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"the inputs' columns do not go together: {error}") from None
        return table.replace_schema_metadata(restated(self.stored.schema))


def read(table: pa.Table, hints: Hints, known: Kinds | None = None) -> tuple[pl.DataFrame, Columns]:
    """The table's cells as Polars has them, flattened; and its columns."""
    cells = flattened(to_polars(table))
    kinds = dict(known or {})
    for name, column in _geo(table.schema).items():
        if column.get("encoding", "WKB") != "WKB":
            raise InputError(f"{name} is in GeoArrow's encoding: write it with geometry_encoding='WKB'")
        if name in cells.columns and not cells[name].count():  # there is no first cell to tell it by
            kinds[name] = "point" if column.get("geometry_types") == ["Point"] else "polygon"
    return cells, columns_of(cells, hints, kinds)


def edited(table: pa.Table, cells: pl.DataFrame, survivors: Survivors, columns: Columns) -> pa.Table:
    """The surviving rows with their new values."""
    mask = np.zeros(len(table), bool)
    mask[survivors.rows] = True
    table = table.filter(pl.Series(mask).to_arrow())
    if not survivors.are_unchanged:
        cells = cells[survivors.rows]
        for name, change in changes(cells, columns, survivors).items():
            table = with_column(table, name, updated(cells[name], change).to_arrow())
    return table if survivors.boxes is None else table.replace_schema_metadata(restated(table.schema))


def to_polars(table: pa.Table) -> pl.DataFrame:
    """The columns without their extension types, which Polars need not know."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if isinstance(column.type, pa.BaseExtensionType):
            column = pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)
        with suppress(pl.exceptions.PolarsError, pa.ArrowException):  # what Polars cannot read is no box
            columns.append(pl.Series(name, column))
    return pl.DataFrame(columns)


def with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    """`table` with new values in a column, or in the field of a struct such as "bbox.xmin"."""
    if name in table.column_names:
        field = table.field(name)
        values = _fitted(values, field.type)
    else:
        name, _, inner = name.rpartition(".")
        field, struct = table.field(name), table[name].combine_chunks()
        arrays = [
            _fitted(values, part.type) if part.name == inner else struct.field(part.name)
            for part in field.type
        ]
        fields = [part.with_type(array.type) for part, array in zip(field.type, arrays, strict=True)]
        values = pa.StructArray.from_arrays(arrays, fields=fields, mask=struct.is_null())
    return table.set_column(table.schema.get_field_index(name), field.with_type(values.type), values)


def _fitted(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    """`values` in the column's own type, unless that would round them to whole numbers or half precision."""
    if isinstance(wanted, pa.BaseExtensionType):
        return wanted.wrap_array(values.cast(wanted.storage_type))
    if pa.types.is_floating(values.type) and wanted not in (pa.float32(), pa.float64()):
        return values
    try:
        return values.cast(wanted)
    except pa.ArrowException:
        return values


def _geo(schema: pa.Schema) -> dict[str, Any]:
    """What GeoParquet says of each geometry column."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        columns = json.loads(schema.metadata[b"geo"])["columns"]
        return {name: dict(column) for name, column in columns.items()}
    return {}


def crs_of(schema: pa.Schema) -> list[object]:
    """The CRS of each geometry column: its authority's code if it has one."""
    systems = []
    for column in _geo(schema).values():
        crs = column.get("crs", {"id": {"authority": "OGC", "code": "CRS84"}})
        code = crs.get("id") if isinstance(crs, dict) else None
        name = f"{code.get('authority')}:{code.get('code')}" if isinstance(code, dict) else crs
        systems.append("EPSG:4326" if name == "OGC:CRS84" else name)  # in a file, both are longitude first
    return systems


def restated(schema: pa.Schema) -> dict[bytes, bytes] | None:
    """The metadata, without what it says of the extent and the types of geometries that are now others."""
    metadata, columns = schema.metadata, _geo(schema)
    if not columns:
        return metadata
    for column in columns.values():
        column.pop("bbox", None)
        column["geometry_types"] = []  # which stands for any
    return metadata | {b"geo": json.dumps(json.loads(metadata[b"geo"]) | {"columns": columns}).encode()}
