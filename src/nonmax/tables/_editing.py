"""Putting a method's result into a Polars frame."""

import numpy as np
import polars as pl

from nonmax.tables._cell_values import floats_in
from nonmax.tables._changes import Change, changes
from nonmax.tables._columns import Columns, Hints, Kinds, find_columns
from nonmax.tables._methods import Survivors
from nonmax.tables._shapes import first_filled, holds_shapes, kinds_of


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """`frame`, and the fields of its struct columns as columns named "bbox.xmin" and the like."""
    structs = (column for column in frame if column.dtype == pl.Struct and not holds_shapes(column.name))
    fields = (
        field.alias(f"{column.name}.{field.name}") for column in structs for field in column.struct.unnest()
    )
    return frame.with_columns(field for field in fields if field.name not in frame.columns)


def columns_of(cells: pl.DataFrame, hints: Hints, known: Kinds | None = None) -> Columns:
    """The columns of a flattened frame, by their names and their first cells."""
    visible = [column for column in cells if column.dtype != pl.Struct or holds_shapes(column.name)]
    kinds = {**(known or {}), **kinds_of(visible)}
    listed = [column.name for column in visible if lists_a_label(column)]
    return find_columns([column.name for column in visible], hints, kinds, listed)


def lists_a_label(column: pl.Series) -> bool:
    cells = first_filled(column).values() if column.dtype in (pl.Object, pl.List(pl.String)) else []
    lists = (cell for cell in cells if type(cell) is list or getattr(cell, "ndim", 0) == 1)
    return any(len(cell) == 1 and isinstance(cell[0], str) for cell in lists)


def edited(frame: pl.DataFrame, survivors: Survivors, columns: Columns, decimal: str = ".") -> pl.DataFrame:
    """The surviving rows with their new values. A cell whose value stays keeps its spelling."""
    frame = frame[survivors.rows]
    if survivors.are_unchanged:
        return frame
    cells = flattened(frame)
    if decimal == ",":  # by themselves, these few rows may not show that
        numbers = {*columns.numeric, *columns.describing}
        texts = (column for column in cells if column.dtype == pl.String and column.name in numbers)
        cells = cells.with_columns(text.str.replace(r"^(\s*-?\d*),(\d+\s*)$", "$1.$2") for text in texts)
    for name, change in changes(cells, columns, survivors).items():
        if name in frame.columns:
            frame = frame.with_columns(updated(frame[name], change, decimal))
        else:
            outer, field = name.rsplit(".", 1)
            new = updated(frame[outer].struct.field(field), change, decimal)
            frame = frame.with_columns(pl.col(outer).struct.with_fields(new))
    return frame


def updated(old: pl.Series, change: Change, decimal: str = ".") -> pl.Series:
    """The column with its changes, in its own type if that can hold them."""
    at, values = change
    if old.dtype == pl.Object or values.dtype == object:
        cells = old.to_list()
        for row, value in zip(at.tolist(), values.tolist(), strict=True):
            cells[row] = value
        return pl.Series(old.name, cells, None if old.dtype.is_nested() else old.dtype, strict=False)
    new = _spelled_as(old.gather(at), pl.Series(old.name, values), decimal)
    if len(at) == len(old):
        return new
    rows = np.arange(len(old))
    rows[at] = len(old) + np.arange(len(at))
    return pl.concat([old.cast(new.dtype), new]).gather(rows)


def _spelled_as(old: pl.Series, new: pl.Series, decimal: str) -> pl.Series:
    if old.dtype != pl.String:
        if isinstance(old.dtype, pl.List):
            new = new.arr.to_list()
        same = new.cast(old.dtype, strict=False)
        return same if old.dtype in (pl.Float32, pl.Float64) or same.cast(new.dtype).equals(new) else new
    if new.dtype.is_nested():
        return ("[" + new.arr.to_list().cast(pl.List(pl.String)).list.join(", ") + "]").alias(old.name)
    text = new.cast(pl.String).str.strip_suffix(".0").str.replace(".", decimal, literal=True)
    return old.zip_with(floats_in(old) == new, text)
