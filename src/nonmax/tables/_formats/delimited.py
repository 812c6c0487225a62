"""CSV and TSV."""

import csv
import mmap
import re
from collections.abc import Iterator
from functools import cached_property, partial
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._columns import Hints, find_columns, has_boxes
from nonmax.tables._editing import edited
from nonmax.tables._formats.source import Parts, Tabular, stacked, write_bytes
from nonmax.tables._inputs import OPENING, opening_of, text_of
from nonmax.tables._methods import Survivors
from nonmax.tables._shapes import PEEK, first_filled, kinds_of

SEPARATORS = ",;\t|"
# Text that a spreadsheet would run. An apostrophe keeps it text; one of its own is doubled.
FORMULA = r"'*[=+\-@\t\r]"
NUMBER = r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$"

_is_number = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*").fullmatch


class Header(NamedTuple):
    names: list[str]
    separator: str
    lines: list[str]  # from the top of the file to the header, with their line endings

    @property
    def newline(self) -> str:
        return self.lines[-1][len(self.lines[-1].rstrip("\r\n")) :] or "\n"


def find_header(data: bytes, hints: Hints) -> Header | None:
    """The first line that names box columns; failing that, the first of those with the most fields."""
    lines = StringIO(data[:OPENING].decode(errors="replace"), newline="").readlines()[:200]
    widest = None
    for count, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            names = next(csv.reader([line.removeprefix("\ufeff").replace("\0", "")], delimiter=separator), [])
            if len(names) > 1 and (hints.box_columns or not is_data(names)) and has_boxes(names, hints):
                return Header(names, separator, lines[:count])
            if len(names) > (len(widest.names) if widest else 0):
                widest = Header(names, separator, lines[:count])
    return widest


def is_data(cells: list[str]) -> bool:
    """Whether a line is no header: half of it is numbers, unless they only count columns after some names."""
    numbers = [cell for cell in cells if _is_number(cell)]
    are_counted = len(cells) - len(numbers) > 4 and all(map(str.isdecimal, numbers))
    return 2 * len(numbers) >= len(cells) and not are_counted


class Delimited(Tabular):
    """Only the numbers are parsed. Unless a value changes, the output is the input's own lines."""

    def load(self) -> None:
        header = find_header(self.data or opening_of(self.path) or b"", self.hints)
        if header is None:
            raise InputError(f"{self.path} is empty")
        if "\ufffd" in "".join(header.lines):
            self._text()
        self.header = header
        self.names = _distinct(header.names)
        self.columns = find_columns(header.names, self.hints, self._kinds())
        whole = self.columns.box if len(self.columns.box) == 1 else ()
        self.numeric = numeric = [name for name in self.columns.numeric if name not in whole]
        labels = [name for name in self.columns.labels if name not in numeric]
        try:
            query = self._scan(dict.fromkeys(numeric, pl.Float64)).cast(dict.fromkeys(labels, pl.Categorical))
            frame = query.collect(engine="streaming")
        except pl.exceptions.PolarsError:  # decimal commas, stray spaces, or a fault
            frame = self._read_text()
        self.filled = _filled(frame, self.columns.score)
        frame = frame if self.filled.all() else frame.filter(self.filled)
        self.frame = frame.with_columns(_trimmed(frame[name]) for name in labels)

    def _kinds(self) -> dict[str, str]:
        try:
            head = self._scan({}).head(PEEK).collect()
            late = [cells.name for cells in head if not first_filled(cells)]
            return kinds_of(head) | (kinds_of(self._scan({}).select(late).collect()) if late else {})
        except pl.exceptions.PolarsError:  # reading it all will say where, unless the columns are at fault
            if has_boxes(self.header.names, self.hints):
                self._locate_fault()
            return {}

    def positions(self) -> np.ndarray:
        if self._has_a_line_a_record():
            return np.flatnonzero(self.filled) + len(self.header.lines) + 1
        return np.array([line for line, _ in self._numbered_records()])[self.filled]

    def table(self, survivors: Survivors, typed: bool = False) -> pl.DataFrame:
        table = edited(self._read_text().filter(self.filled), survivors, self.columns, self.decimal)
        return table.with_columns(_typed(cells, cells.name in self.numeric) for cells in table if typed)

    @cached_property
    def decimal(self) -> str:
        texts = (self.frame[name] for name in self.numeric if self.frame[name].dtype == pl.String)
        return "," if any(text.str.contains(r"^[^,]*,\d+\s*$").any() for text in texts) else "."

    def write(self, parts: Parts, output: Path | None) -> None:
        style: dict[str, Any] = {"separator": self.header.separator, "line_terminator": self.header.newline}
        top = self.header.lines
        survivors = parts[0][1]
        if len(parts) == 1 and survivors.are_unchanged and self._has_a_line_a_record():
            kept = np.zeros(len(self.filled), bool)
            kept[survivors.rows if self.filled.all() else np.flatnonzero(self.filled)[survivors.rows]] = True
            rows, style["quote_style"] = self._lines().filter(pl.Series(kept)), "never"
        else:
            table = stacked(parts)
            if any(source.decimal != self.decimal for source, _ in parts):
                numbers = (table[name].str.replace("[.,]", self.decimal) for name in self.numeric)
                table = table.with_columns(numbers)
            rows = table.lazy()
            if table.columns != self.names:  # another input has further columns
                top = [*top[:-1], table.clear().write_csv(**style)]
        write_bytes(output, "".join(top).encode(), partial(rows.sink_csv, include_header=False, **style))

    def _has_a_line_a_record(self) -> bool:
        if self.header.newline == "\r":
            return False
        if not self._has_quotes():  # only a quoted cell can span lines
            return True
        return bool(self._lines().select(pl.len()).collect().item() == len(self.filled))

    def _has_quotes(self) -> bool:
        if self.data:
            return b'"' in self.data
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(b'"') >= 0

    def _text(self) -> str:
        return text_of(self.data or self.path.read_bytes(), self.path)

    def _lines(self) -> pl.LazyFrame:
        return pl.scan_lines(self.data or self.path.absolute(), glob=False).slice(len(self.header.lines))

    def _scan(self, types: dict[str, Any]) -> pl.LazyFrame:
        return pl.scan_csv(
            self.data or self.path.absolute(),
            glob=False,
            separator=self.header.separator,
            eol_char=self.header.newline[-1],
            skip_lines=len(self.header.lines) - 1,
            new_columns=self.names,
            infer_schema=False,
            schema_overrides=[types.get(name, pl.String) for name in self.names],
        )

    def _read_text(self) -> pl.DataFrame:
        try:
            return self._scan({}).collect()
        except pl.exceptions.PolarsError:
            self._locate_fault()
            raise

    def _locate_fault(self) -> None:
        """Polars refuses a malformed file without saying where; raise the error that does."""
        lines = re.split("\r\n?|\n", self._text())
        for line, cells in self._numbered_records():
            if lines[line - 1].count('"') % 2 and not any("\n" in cell for cell in cells):
                raise self._fault(line, 'a stray "; put the cell in quotes and double the mark')
            if len(cells) > len(self.names):
                raise self._fault(line, f"{len(cells)} cells under {len(self.names)} names")

    def _numbered_records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record below the header, with the number of its first line."""
        csv.field_size_limit(2**31 - 1)
        top = len(self.header.lines)
        lines = islice(StringIO(self._text(), newline=""), top, None)
        reader, line = csv.reader(lines, delimiter=self.header.separator, strict=True), top + 1
        try:
            for cells in reader:
                yield line, cells
                line = top + reader.line_num + 1
        except csv.Error:
            raise self._fault(line, 'a " opens a cell and is not closed at its end') from None

    def _fault(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}")


def write_table(table: pl.DataFrame, output: Path | None, separator: str, from_csv: bool) -> None:
    """Write a table from another format. Lists and objects become JSON text, and text stays text."""
    if not from_csv:
        texts = table.select(pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String))
        table = table.with_columns(_guarded(column) for column in texts)
        table.columns = _guarded(pl.Series(table.columns)).to_list()
    table = table.with_columns(json_of(column) for column in table.select(pl.selectors.nested()))
    table = table.with_columns(pl.col(pl.Binary).bin.encode("hex"))
    write_bytes(output, lambda to: table.write_csv(to, separator=separator))


def json_of(column: pl.Series) -> pl.Series:
    """Each cell as JSON text, but for those that are null."""
    text = column.alias("v").to_frame().to_struct().struct.json_encode().str.slice(len('{"v":')).str.head(-1)
    return text.replace("null", None).alias(column.name)


def _guarded(texts: pl.Series) -> pl.Series:
    runs = texts.str.contains(f"^{FORMULA}") & ~texts.str.contains(NUMBER)
    return ("'" + texts).zip_with(runs.fill_null(False), texts).alias(texts.name)


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}_{index + 1}" if name in names[:index] else name for index, name in enumerate(names)]


def _filled(frame: pl.DataFrame, score: str | None) -> np.ndarray:
    """Which rows hold anything at all."""
    if score and frame[score].dtype != pl.String and not frame[score].has_nulls():
        return np.ones(len(frame), bool)
    texts = pl.exclude(pl.Float64).cast(pl.String).str.strip_chars().fill_null("") != ""
    return frame.select(pl.any_horizontal(texts, pl.col(pl.Float64).is_not_null())).to_series().to_numpy()


def _trimmed(labels: pl.Series) -> pl.Series:
    """The labels without spaces around them. A look at Polars' list of categories mostly saves the work."""
    coded = labels.cast(pl.Categorical)
    if not pl.Categorical().categories.to_series().str.contains(r"^\s|\s$|^$").any():
        return coded
    return labels.cast(pl.String).str.strip_chars().replace("", None).cast(pl.Categorical)


def _typed(column: pl.Series, is_numeric: bool) -> pl.Series:
    """Numbers where that loses nothing: "7" becomes one, "007" stays text."""
    text = column.str.strip_chars().str.replace(",", ".", literal=True) if is_numeric else column
    for dtype in (pl.Int64, pl.Float64):
        numbers = text.cast(dtype, strict=False)
        spelled_alike = numbers.cast(pl.String).equals(text) and numbers.is_finite().all()
        if spelled_alike or (is_numeric and not numbers.has_nulls()):
            return numbers
    return column.str.replace(f"^'({FORMULA})", "$1")
