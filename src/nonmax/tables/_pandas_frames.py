"""Reading and editing a pandas frame. Only the columns that matter are converted, without PyArrow."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from nonmax.tables._columns import Columns
from nonmax.tables._methods import Survivors


def names_of(frame: pd.DataFrame) -> list[str]:
    """The columns, then the levels of the index that could name an image."""
    names = [str(name) for name in frame.columns]
    return names + [name for name in _levels(frame) if name not in names]


def to_polars(frame: pd.DataFrame, columns: Columns) -> pl.DataFrame:
    """The columns that `columns` names, with labels as integer codes."""
    labels = {name: coded(column_of(frame, name)) for name in columns.ambiguous}
    labels |= {name: coded(_by_value(column_of(frame, name))) for name in columns.labels}
    if columns.model is not None:  # weights go by the order of the models' names, so these must stay
        codes, names = pd.factorize(column_of(frame, columns.model))
        labels[columns.model] = _values(names).gather(pl.Series(codes).replace(-1, None))
    return pl.DataFrame(labels | {name: _values(column_of(frame, name)) for name in columns.numeric})


def edited(frame: pd.DataFrame, survivors: Survivors, columns: Columns) -> pd.DataFrame:
    """The surviving rows, with their index and their new values."""
    frame = frame.take(survivors.rows)
    for name, values in survivors.changes(columns).items():
        position = names_of(frame).index(name)
        old = frame.iloc[:, position]
        new = pd.Series(values.tolist() if values.ndim == 2 else values, frame.index)
        whole = pd.api.types.is_integer_dtype(old) and bool((values % 1 == 0).all())
        frame.isetitem(position, new.astype(old.dtype) if whole or pd.api.types.is_float_dtype(old) else new)
    return frame


def _levels(frame: pd.DataFrame) -> dict[str, int]:
    """A named index, or one of several levels, as `pd.concat(frames, keys=images)` makes."""
    names = frame.index.names
    return {
        f"level_{level}" if name is None else str(name): level
        for level, name in enumerate(names)
        if name is not None or level < len(names) - 1
    }


def column_of(frame: pd.DataFrame, name: str) -> Any:
    position = names_of(frame).index(name)
    return (
        frame.iloc[:, position]
        if position < frame.shape[1]
        else frame.index.get_level_values(_levels(frame)[name])
    )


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
