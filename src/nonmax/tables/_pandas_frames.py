"""Reading and editing a pandas frame. Only the columns that matter are converted, without PyArrow."""

import re
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._changes import Change, changes
from nonmax.tables._columns import Columns, Hints, find_columns
from nonmax.tables._editing import lists_a_label
from nonmax.tables._methods import Survivors
from nonmax.tables._shapes import PEEK, WHOLE, first_filled, kinds_of, parsed, spelled_like
from nonmax.tables._tiling import TILE_NAME


def names_of(frame: pd.DataFrame) -> list[str]:
    """The columns, then the levels of the index that could name an image."""
    names = list(map(str, frame.columns.tolist()))
    return names + [name for name in _levels(frame) if name not in names]


def columns_of(frame: pd.DataFrame, hints: Hints) -> Columns:
    """The frame's columns, by their names and their first cells."""
    kinds, listed = {}, []
    for name, dtype in zip(map(str, frame.columns), frame.dtypes, strict=True):
        if dtype.name == "geometry":  # GeoPandas
            kinds[name] = "polygon"
        if dtype.kind not in "iufbMm":
            first = first_cells(column_of(frame, name)).alias(name)
            kinds |= kinds_of([first])
            listed += [name] * lists_a_label(first)
    active = str(getattr(frame, "active_geometry_name", None))
    if kinds.get(active) == "polygon" and hints.box_columns is None and hints.box_format is None:
        hints = replace(hints, box_columns=[active])
    return find_columns(names_of(frame), hints, kinds, listed)


def first_cells(column: pd.Series) -> pl.Series:
    """Enough of the column to include some filled cells, if it has any."""
    first = _objects(column.array[:PEEK])
    return first if len(column) <= PEEK or first_filled(first) else _objects(column)


def to_polars(frame: pd.DataFrame, columns: Columns, describing: bool = False) -> pl.DataFrame:
    """The columns that `columns` names, with labels as integer codes unless their text matters."""
    column = cache(partial(column_of, frame))
    cells = {name: coded(column(name)) for name in columns.ambiguous}
    by_value = [*columns.labels, *(name for name in columns.listed if name in cells)]
    cells |= {name: coded(_by_value(column(name))) for name in by_value}
    cells |= {name: _values(column(name)) for name in columns.angles}
    for name, *_ in columns.spare_boxes:  # only whether they are filled
        cells[name] = pl.Series(np.where(column(name).isna(), np.nan, 1), nan_to_null=True)
    for name in columns.labels:
        if name == columns.model or (name in columns.groups and _may_name_tiles(column(name))):
            codes, names = pd.factorize(column(name))  # weights go by the order of the models' names
            texts = _values(names) if name == columns.model else pl.Series(list(map(str, names)))
            cells[name] = texts.gather(pl.Series(codes).replace(-1, None))
    shapes = [(columns.box_format, columns.box), *columns.descriptions]
    whole = [box[0] for kind, box in shapes if len(box) == 1 and kind in (*WHOLE, "point")]
    for name in [*columns.numeric, *(columns.describing if describing else ())]:
        cells[name] = (_objects if name in whole else _values)(column(name))
    if columns.score and column(columns.score).hasnans:  # in a row of nothing else, NaN means empty
        detection = *columns.box, columns.score
        empty = pl.Series(np.all([column(name).isna() for name in detection], axis=0))
        cells |= {name: cells[name].set(empty, None) for name in detection if name not in whole}
    return pl.DataFrame(cells)


def edited(frame: pd.DataFrame, survivors: Survivors, columns: Columns) -> pd.DataFrame:
    """The surviving rows, with their index and their new values."""
    frame = frame.take(survivors.rows)
    if survivors.are_unchanged:
        return frame
    needed = replace(columns, label=None, model=None, groups=columns.groups if survivors.shifted else ())
    cells = to_polars(frame, needed.not_asking(columns.ambiguous), describing=survivors.boxes is not None)
    for name, change in changes(cells, columns, survivors).items():
        position = names_of(frame).index(name)
        if position >= frame.shape[1]:
            raise InputError(f"the index {name!r} would change: make it a column with reset_index()")
        frame.isetitem(position, _updated(frame.iloc[:, position], change))
    return frame


def _updated(old: pd.Series, change: Change) -> pd.Series:
    """The column with its changes, in its own type if that can hold them."""
    at, values = change
    if values.dtype == object or values.ndim == 2 or not pd.api.types.is_numeric_dtype(old):
        cells = old.to_numpy(object, copy=True)
        for row, value in zip(at.tolist(), values.tolist(), strict=True):
            is_spelled = isinstance(cells[row], dict) or values.ndim == 2
            cells[row] = spelled_like(cells[row], parsed(value)) if is_spelled else value
        if old.dtype.name == "geometry":
            return type(old)(cells, old.index, crs=old.crs)
        keeps_type = values.dtype == object and isinstance(old.dtype, pd.StringDtype | pd.ArrowDtype)
        return pd.Series(cells, old.index, old.dtype if keeps_type else object)
    if len(at) < len(old):
        values, new = old.to_numpy(float, copy=True, na_value=np.nan), values
        values[at] = new
    fits = _holds(getattr(old.dtype, "numpy_dtype", old.dtype), values[at])
    return pd.Series(values, old.index).astype(old.dtype if fits else values.dtype)


def _holds(dtype: Any, values: np.ndarray) -> bool:
    """Whether a column of this NumPy type can take these numbers. Half precision is too little for most."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return True
    with np.errstate(all="ignore"):
        return dtype.kind in "iuf" and np.array_equal(values.astype(dtype), values)


def _may_name_tiles(column: Any) -> bool:
    return any(isinstance(first, str) and re.search(TILE_NAME, first) for first in column.array[:1])


def _objects(column: Any) -> pl.Series:
    cells = column.to_numpy(object, copy=True)
    cells[np.asarray(column.isna())] = None
    return pl.Series(cells.tolist(), dtype=pl.Object)


def _levels(frame: pd.DataFrame) -> dict[str, int]:
    """A named index, or one of several levels, as `pd.concat(frames, keys=images)` makes."""
    names = frame.index.names
    return {
        f"level_{level}" if name is None else str(name): level
        for level, name in enumerate(names)
        if name is not None or level < len(names) - 1
    }


def column_of(frame: pd.DataFrame, name: str) -> Any:
    if frame.columns.is_unique and frame.columns.nlevels == 1 and name in frame.columns:  # quicker
        return frame[name]
    position = names_of(frame).index(name)
    if position >= frame.shape[1]:
        return frame.index.get_level_values(_levels(frame)[name])
    return frame.iloc[:, position]


def coded(column: Any) -> pl.Series:
    """Numbers that are equal where the cells are."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return _values(column)
    try:
        codes = pl.Series(pd.factorize(column)[0])
    except (TypeError, NotImplementedError):  # lists and the like
        return pl.repeat(None, len(column), eager=True)
    return codes.replace(-1, None) if (codes < 0).any() else codes


def _by_value(column: Any) -> Any:
    """Lists and arrays have no hash, and a tensor's is its address, so such cells become text."""
    if column.dtype != object:
        return column
    kinds = set(map(type, column.to_numpy()))
    if not any(kind.__hash__ is None or hasattr(kind, "detach") for kind in kinds):
        return column
    return column.map(
        lambda cell: str(cell.tolist() if hasattr(cell, "tolist") else cell), na_action="ignore"
    )


def _values(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return pl.Series(column.to_numpy())
    if pd.api.types.is_numeric_dtype(column):
        own = getattr(column.dtype, "numpy_dtype", np.dtype(float))
        return pl.Series(column.to_numpy(own if own.kind == "f" else float, na_value=np.nan))
    try:
        return pl.Series(np.array(column.tolist(), float))
    except (ValueError, TypeError):  # as text, the cell at fault can be named
        return pl.Series(
            [None if cell is None or cell is pd.NA else str(cell) for cell in column], dtype=pl.String
        )
