"""Asking about the columns that were not taken, where their cells may change what a row means."""

import numpy as np
import polars as pl

from nonmax._core.errors import InputError, Option
from nonmax.tables import _names as usual
from nonmax.tables._cell_values import Place
from nonmax.tables._columns import Columns
from nonmax.tables._names import plain
from nonmax.tables._shapes import is_absent, parsed


def refuse_unrecognised(frame: pl.DataFrame, columns: Columns) -> None:
    """Ask, rather than let boxes of different images or classes suppress each other."""
    for name in columns.ambiguous:
        if not _tells_rows_apart(frame[name], frame, columns):
            continue
        as_classes = Option("class_column", name)
        if name not in columns.maybe_images:
            question = f"does the column {name!r} hold classes? If so pass"
            raise InputError(question, as_classes, "; if not,", Option("class_column", ""))
        raise InputError(
            f"does the column {name!r} tell images apart? If so pass",
            Option("group_columns", [name, *columns.groups]),
            "; if not,",
            Option("group_columns", list(columns.groups)),
            *(("; if it holds classes,", as_classes) if columns.label is None else ()),
        )


def _tells_rows_apart(column: pl.Series, frame: pl.DataFrame, columns: Columns) -> bool:
    """Whether an ambiguous column has values that repeat, and that vary within an image."""
    column = _listed_labels(column)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Boolean, pl.Null):
        return False
    column = column.fill_nan(None) if column.dtype.is_float() else column
    column = column.str.strip_chars() if column.dtype == pl.String else column
    distinct, filled = column.drop_nulls().n_unique(), column.count()
    name = plain(column.name)
    words = name, plain(column.name.rpartition(".")[2])
    is_class = column.name in columns.maybe_classes and (
        name == "key" or column.name in columns.listed or any(map(usual.MAYBE_CLASSES.fullmatch, words))
    )
    if distinct == filled and not is_class:  # an id or a measurement: there would be nothing to suppress
        return False
    if 2 * distinct > filled and not usual.MOMENTS.fullmatch(name):
        numbers = column.cast(pl.Float64, strict=False) if column.dtype == pl.String else column
        if numbers.dtype.is_float() and (numbers % 1 != 0).any():
            return False
    known = {*columns.groups, columns.label} if name == "name" and columns.label else {*columns.groups}
    if not known:
        return distinct > 1
    groups = frame.select(other for other in frame if other.name in known)
    return groups.with_columns(column).n_unique() > groups.n_unique()


def _listed_labels(column: pl.Series) -> pl.Series:
    """Lists of labels, such as ["cat"], as text. Any other column stays as it is."""
    if column.dtype not in (pl.Object, pl.List, pl.Array):
        return column
    texts = []
    for cell in column:
        items = cell.to_list() if isinstance(cell, pl.Series) else cell if type(cell) is list else [cell]
        if not all(isinstance(item, str) for item in items) and (
            len(items) > 1 or not isinstance(items[0], int | float | None)
        ):
            return column
        texts.append(",".join(str(item) for item in items if item is not None) or None)
    return pl.Series(column.name, texts, pl.String)


def refuse_lone_boxes(frame: pl.DataFrame, columns: Columns, absent: np.ndarray, place: Place) -> None:
    """Ask, rather than leave alone a detection that has a box where others have a mask."""
    (name,) = columns.box
    rows = np.flatnonzero(absent)
    rows = rows[[is_absent(parsed(cell)) for cell in frame[name].gather(rows).to_list()]]  # not just empty
    for box in columns.spare_boxes:
        for row in rows[frame[box[0]].is_not_null().to_numpy()[rows]][:1].tolist():
            raise InputError(
                f"it has a box but no {name}, as others have. To compare boxes pass",
                Option("box_columns", list(box)),
                "; to leave such rows alone,",
                Option("box_columns", [name]),
            ).at(place(row))


def refuse_turned_boxes(frame: pl.DataFrame, columns: Columns, place: Place) -> None:
    """Refuse, rather than take for upright, a box with an angle beside its coordinates."""
    for name in columns.angles:
        if frame[name].dtype.is_numeric() or frame[name].dtype == pl.String:
            turned = frame[name].cast(pl.String).str.contains("[1-9]").fill_null(False)
            for row in turned.arg_true()[:1]:
                raise InputError(
                    f"{name} is {frame[name][row]}, but {columns.box_format} boxes are upright."
                    " Give rotated boxes as four corners, or as a centre, a size and an angle;"
                    " to compare these upright ones, pass",
                    Option("box_columns", list(columns.box)),
                ).at(place(row))
