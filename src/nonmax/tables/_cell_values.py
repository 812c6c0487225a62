"""Labels and numbers out of a table's cells, with errors that say where a bad one is."""

import json
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import polars as pl

from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import InputError, Row
from nonmax.tables._shapes import corner_keys, parsed

Place = Callable[[int], str]  # where a row is, for messages: "boxes.csv, line 7"
Cells = TypeVar("Cells", pl.Series, pl.Expr)


def labels_of(column: pl.Series, place: Place) -> pl.Series:
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if column.dtype in (pl.Object, pl.List, pl.Array):
        given = column.to_list()
        cells = (cell if cell is None or type(cell) is str else json.dumps(cell) for cell in given)
        column = pl.Series(column.name, cells, pl.String)
    if column.null_count() == len(column):  # a column that its writer never fills
        return column.cast(pl.String).fill_null("")
    refuse(column.is_null(), place, lambda row: f"{column.name} is empty")
    return column.rechunk()


def box_cells(frame: pl.DataFrame, box: Sequence[str], box_format: str, place: Place) -> list[pl.Series]:
    """A column a coordinate, also out of one column of lists or of text such as "[10, 20, 30, 40]"."""
    if len(box) > 1:
        return [frame[name] for name in box]
    column = frame[box[0]]
    width = 2 if box_format == "point" else BOX_FORMATS[box_format].columns
    if column.is_empty():
        return [pl.Series(dtype=pl.Float64)] * width
    if column.dtype == pl.Object:
        texts = [None if cell is None else str(parsed(cell)) for cell in column]
        column = pl.Series(column.name, texts, pl.String)
    if column.dtype == pl.String and (keys := corner_keys(parsed(column[0]))[1]):
        patterns = {key: rf"""['"]{pl.escape_regex(key)}['"]\s*:\s*([^,}}]*)""" for key in keys}
        return [
            column.str.extract(pattern).alias(f"{column.name}.{key}") for key, pattern in patterns.items()
        ]
    if column.dtype in (pl.String, pl.Null):
        # Python prints np.float32(1.5), and the 32 is no coordinate.
        text = column.cast(pl.String).str.replace_all(r"\b(np\.\w+|array|tensor)\(", "(")
        lists = text.str.extract_all(r"""[^\s,;"'\[\]()]+""")
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column.cast(pl.List(column.dtype.inner))
    else:
        raise InputError(f"{column.name} holds {column.dtype}, not lists of {width} numbers")
    sizes = lists.list.len().fill_null(0)
    width = 3 if box_format == "point" and sizes[0] == 3 else width
    refuse(sizes != width, place, lambda row: f"{column.name} has {sizes[row]} numbers, not {width}")
    return [lists.list.get(index) for index in range(width)]


def numbers_of(cells: list[pl.Series], place: Place) -> list[pl.Series]:
    """The columns as floats. Text may have spaces around it, and decimal commas throughout."""
    for column in cells:
        if column.dtype == pl.Object:
            row = next((row for row, cell in enumerate(column) if isinstance(cell, list | dict)), 0)
            raise InputError(_not_a_number(column.name, str(column[row])), Row(row)).at(place(row))
        if not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Null)):
            raise InputError(f"{column.name} holds {column.dtype}, not numbers")
    numbers = _floats(cells)
    if not any(column.has_nulls() for column in numbers):
        return numbers
    texts = [column.cast(pl.String).str.strip_chars() for column in cells]
    written = pl.concat(
        [text for text, column in zip(texts, cells, strict=True) if column.dtype == pl.String] or texts
    )
    commas = written.filter(written.str.contains(",", literal=True))
    could_be_thousands = commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all()
    mixed = not commas.is_empty() and written.str.contains(".", literal=True).any()
    if not could_be_thousands and not mixed:
        texts = [text.str.replace(",", ".", literal=True) for text in texts]
    numbers = _floats(
        [text if cell.dtype == pl.String else cell for text, cell in zip(texts, cells, strict=True)]
    )
    bad = [(column.is_null().arg_true()[0], at) for at, column in enumerate(numbers) if column.has_nulls()]
    if bad:
        row, at = min(bad)
        raise InputError(_not_a_number(cells[at].name, texts[at][row]), Row(row)).at(place(row))
    return numbers


def floats_in(texts: Cells) -> Cells:
    """With either decimal mark. Null where there is no number."""
    return texts.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _not_a_number(name: str, text: str | None) -> str:
    if not text:
        return f"{name} is empty"
    if re.fullmatch(r"-?[\d.]*,[\d.,]*", text):
        return f"{name} is {text!r}, which is ambiguous here: use one decimal mark and no thousands separator"
    return f"{name} is {text[:40]!r}, not a number"


def _floats(cells: list[pl.Series]) -> list[pl.Series]:
    if all(column.dtype.is_float() for column in cells):
        return cells
    frame = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
    others = [column.name for column in frame if not column.dtype.is_float()]
    return frame.cast(dict.fromkeys(others, pl.Float64), strict=False).get_columns()  # one parallel query


def refuse(bad: pl.Series | np.ndarray, place: Place, cause: Callable[[int], str]) -> None:
    """Raise the error of the first bad row, if there is one."""
    if bad.any():
        row = int(pl.Series(bad).arg_true()[0])
        raise InputError(cause(row), Row(row)).at(place(row))
