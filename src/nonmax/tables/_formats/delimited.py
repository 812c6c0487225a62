"""CSV and TSV."""

import csv
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.errors import InputError, Option
from nonmax.tables._atomic import new_file
from nonmax.tables._columns import Hints, has_boxes
from nonmax.tables._editing import edited
from nonmax.tables._formats.source import Parts, Tabular, read_text, stacked
from nonmax.tables._methods import Survivors

SEPARATORS = ",;\t|"
HEADER_SEARCH = 1 << 16  # characters


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    lines: list[str]  # from the top of the file to the header, with their line endings

    @property
    def newline(self) -> str:
        return self.lines[-1][len(self.lines[-1].rstrip("\r\n")) :] or "\n"


def find_header(path: Path, hints: Hints) -> Header | None:
    """The first line that names box columns; failing that, the first of those with the most fields."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        lines = [line[:HEADER_SEARCH] for line in file.readlines(HEADER_SEARCH)[:200]]
    widest = None
    for count, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            names = next(csv.reader([line.removeprefix("\ufeff").replace("\0", "")], delimiter=separator), [])
            if has_boxes(names, hints):
                return Header(names, separator, lines[:count])
            if len(names) > (len(widest.names) if widest else 0):
                widest = Header(names, separator, lines[:count])
    return widest


class Delimited(Tabular):
    """Only the numbers are parsed. Unless a value changes, the output is the input's own lines."""

    def load(self) -> None:
        header = find_header(self.path, self.hints)
        if header is None:
            raise InputError(f"{self.path} is empty")
        if "\ufffd" in "".join(header.lines):
            read_text(self.path)
        if not any(name[:1].isalpha() for name in map(str.strip, header.names)):
            raise InputError(
                f"{self.path} has no header: add one, or pass",
                Option("format", "mot"),
                "or 'yolo' if it is that",
            )
        self.header = header
        self.names = _distinct(header.names)
        self.columns = self.find_columns(header.names)
        numeric = [self.columns.score] if len(self.columns.box) == 1 else self.columns.numeric
        labels = [name for name in self.columns.labels if name not in numeric]
        try:
            query = self._scan(dict.fromkeys(numeric, pl.Float64)).cast(dict.fromkeys(labels, pl.Categorical))
            frame = query.collect(engine="streaming")
        except pl.exceptions.PolarsError:  # decimal commas, stray spaces, or a fault
            frame = self._read_text()
        self.filled = _filled(frame, self.columns.score)
        frame = frame if self.filled.all() else frame.filter(self.filled)
        self.frame = frame.with_columns(_trimmed(frame[name]) for name in labels)

    def positions(self) -> np.ndarray:
        if self._has_a_line_a_record():
            return np.flatnonzero(self.filled) + len(self.header.lines) + 1
        return np.array([line for line, _ in self._numbered_records()])[self.filled]

    def table(self, survivors: Survivors) -> pl.DataFrame:
        cells = self._read_text().filter(self.filled)
        return edited(cells, survivors, self.columns, self.decimal)

    @cached_property
    def decimal(self) -> str:
        texts = (self.frame[name] for name in self.columns.numeric if self.frame[name].dtype == pl.String)
        return "," if any(text.str.contains(r"^[^,]*,\d+\s*$").any() for text in texts) else "."

    def typed_table(self, survivors: Survivors) -> pl.DataFrame:
        table = self.table(survivors)
        return pl.DataFrame([_typed(column, column.name in self.columns.numeric) for column in table])

    def write(self, parts: Parts, output: Path | None) -> None:
        style: dict[str, Any] = {"separator": self.header.separator, "line_terminator": self.header.newline}
        top = self.header.lines
        survivors = parts[0][1]
        if len(parts) == 1 and not survivors.changes(self.columns) and self._has_a_line_a_record():
            kept = np.zeros(len(self.filled), bool)
            kept[survivors.rows if self.filled.all() else np.flatnonzero(self.filled)[survivors.rows]] = True
            rows, style["quote_style"] = self._lines().filter(pl.Series(kept)), "never"
        else:
            table = stacked([source for source, _ in parts], [source.table(kept) for source, kept in parts])
            if any(source.decimal != self.decimal for source, _ in parts):
                numbers = (table[name].str.replace("[.,]", self.decimal) for name in self.columns.numeric)
                table = table.with_columns(numbers)
            rows = table.lazy()
            if table.columns != self.names:  # another input has further columns
                top = [*top[:-1], table.clear().write_csv(**style)]
        with new_file(output) as stream:
            stream.write("".join(top).encode())
            stream.flush()
            rows.sink_csv(stream, include_header=False, **style)

    def _has_a_line_a_record(self) -> bool:
        if self.header.newline == "\r":
            return False
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.find(b'"') < 0:  # only a quoted cell can span lines
                return True
        return bool(self._lines().select(pl.len()).collect().item() == len(self.filled))

    def _lines(self) -> pl.LazyFrame:
        return pl.scan_lines(self.path.absolute(), glob=False).slice(len(self.header.lines))

    def _scan(self, types: dict[str, Any]) -> pl.LazyFrame:
        return pl.scan_csv(
            self.path.absolute(),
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
        lines = re.split("\r\n?|\n", read_text(self.path))
        for line, cells in self._numbered_records():
            text = lines[line - 1]
            if text.count('"') % 2 and not any("\n" in cell for cell in cells):
                raise InputError(
                    f'{self.path}, line {line}: a stray "; put the cell in quotes and double the mark'
                )
            if len(cells) > len(self.names):
                raise InputError(
                    f"{self.path}, line {line}: {len(cells)} cells under {len(self.names)} names"
                )

    def _numbered_records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record below the header, with the number of its first line."""
        csv.field_size_limit(2**31 - 1)
        top = len(self.header.lines)
        with self.path.open(encoding="utf-8", newline="") as file:
            reader, line = (
                csv.reader(islice(file, top, None), delimiter=self.header.separator, strict=True),
                top + 1,
            )
            try:
                for cells in reader:
                    yield line, cells
                    line = top + reader.line_num + 1
            except csv.Error:
                raise InputError(
                    f'{self.path}, line {line}: a " opens a cell and is not closed at its end'
                ) from None


def write_table(table: pl.DataFrame, output: Path | None, separator: str) -> None:
    """Write a table that came from another format. Lists and objects become JSON text."""
    for column in table.select(pl.selectors.nested()):
        text = (
            column.alias("v").to_frame().to_struct().struct.json_encode().str.slice(len('{"v":')).str.head(-1)
        )
        table = table.with_columns(text.replace("null", None).alias(column.name))
    with new_file(output) as stream:
        table.with_columns(pl.col(pl.Binary).bin.encode("hex")).write_csv(stream, separator=separator)


def _distinct(names: list[str]) -> list[str]:
    return [f"{name}_{index + 1}" if name in names[:index] else name for index, name in enumerate(names)]


def _filled(frame: pl.DataFrame, score: str) -> np.ndarray:
    """Which rows hold anything at all."""
    if frame[score].dtype != pl.String and not frame[score].has_nulls():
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
        spelled_alike = numbers.cast(pl.String).equals(text) and (
            dtype == pl.Int64 or numbers.is_finite().all()
        )
        if spelled_alike or (is_numeric and not numbers.has_nulls()):
            return numbers
    return column
