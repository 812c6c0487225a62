"""What every file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._columns import Columns, Hints, find_columns
from nonmax.tables._editing import edited
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import Predictions, from_frame

Parts: TypeAlias = Sequence[tuple[Any, Survivors]]  # sources of one format, each with its survivors


class Source(ABC):
    """A file or folder of predictions, read so that it can be written back as it was."""

    frame: pl.DataFrame  # a row a box, with at least the columns in `columns`
    columns: Columns
    unit = "line"  # what a row is called

    def __init__(self, path: Path, hints: Hints) -> None:
        self.path = path
        self.hints = hints
        with self.naming_errors():
            self.load()

    @abstractmethod
    def load(self) -> None:
        """Set `frame` and `columns`."""

    def positions(self) -> np.ndarray:
        """The number of each row's `unit` in its file, from 1."""
        return np.arange(1, len(self.frame) + 1)

    def place(self, row: int) -> str:
        """Where a row of `frame` came from: "boxes.csv, line 7"."""
        return f"{self.path}, {self.unit} {self.positions()[row]}"

    @abstractmethod
    def write(self, parts: Parts, output: Path | None) -> None:
        """Write the survivors in this source's format and style. None is standard output."""

    @cached_property
    def predictions(self) -> Predictions:
        with self.naming_errors():
            return from_frame(self.frame, self.columns, self.place)

    def find_columns(self, names: Sequence[str], defaults: Hints | None = None) -> Columns:
        return find_columns(names, self.hints.over(defaults or Hints()))

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put this source's path before an error that lacks it."""
        try:
            yield
        except InputError as error:
            raise (error if str(error).startswith(str(self.path)) else error.at(self.path)) from None
        except (ValueError, pl.exceptions.PolarsError) as error:
            raise InputError(str(error).partition("\n")[0]).at(self.path) from None


class Tabular(Source):
    """A source that converts to and from the other tabular formats."""

    def table(self, survivors: Survivors) -> pl.DataFrame:
        """The surviving rows, with every column."""
        return edited(self.frame, survivors, self.columns)

    def typed_table(self, survivors: Survivors) -> pl.DataFrame:
        """As `table`, with numbers as numbers, for another format."""
        return self.table(survivors)


def stacked(sources: Sequence[Source], tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One table below another, under the first one's names for the boxes, scores and labels."""

    def roles(columns: Columns) -> list[str | None]:
        return [*columns.box, columns.score, columns.label, *columns.groups]

    renamed = []
    for source, table in zip(sources, tables, strict=True):
        with source.naming_errors():
            pairs = zip(roles(source.columns), roles(sources[0].columns), strict=True)
            renamed.append(table.rename({old: new for old, new in pairs if old and new and old != new}))
    with sources[-1].naming_errors():
        return pl.concat(renamed, how="diagonal_relaxed")


def read_text(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
