"""Putting a method's result into a Polars frame."""

import numpy as np
import polars as pl

from nonmax.tables._columns import Columns
from nonmax.tables._methods import Survivors


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """`frame`, and the fields of its struct columns as columns named "bbox.xmin" and the like."""
    structs = (column for column in frame if column.dtype == pl.Struct)
    return frame.with_columns(
        field.alias(f"{column.name}.{field.name}") for column in structs for field in column.struct.unnest()
    )


def edited(frame: pl.DataFrame, survivors: Survivors, columns: Columns, decimal: str = ".") -> pl.DataFrame:
    """The surviving rows with their new values. A cell whose value stays keeps its spelling."""
    frame = frame[survivors.rows]
    for name, values in survivors.changes(columns).items():
        if name in frame.columns:
            frame = frame.with_columns(_updated(frame[name], values, decimal))
        else:
            outer, field = name.rsplit(".", 1)
            fields = frame[outer].struct.unnest()
            frame = frame.with_columns(
                fields.with_columns(_updated(fields[field], values, decimal)).to_struct(outer)
            )
    return frame


def _updated(old: pl.Series, values: np.ndarray, decimal: str) -> pl.Series:
    new = pl.Series(old.name, values)
    if old.dtype != pl.String:
        if isinstance(old.dtype, pl.List):
            new = new.arr.to_list()
        same = new.cast(old.dtype, strict=False)
        return same if old.dtype.is_float() or same.cast(new.dtype).equals(new) else new
    if values.ndim == 2:
        return "[" + new.arr.to_list().cast(pl.List(pl.String)).list.join(", ") + "]"
    unchanged = old.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64) == new
    text = new.cast(pl.String).str.strip_suffix(".0").str.replace(".", decimal, literal=True)
    return old.zip_with(unchanged, text)
