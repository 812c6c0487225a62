"""What every file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._atomic import new_file
from nonmax.tables._columns import Columns, Hints
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import Predictions, from_frame

Parts: TypeAlias = Sequence[tuple[Any, Survivors]]  # sources of one format, each with its survivors


class Source(ABC):
    """A file or folder of predictions, read so that it can be written back as it was."""

    frame: pl.DataFrame  # a row a box, with at least the columns in `columns`
    columns: Columns
    unit = "line"  # what a row is called

    def __init__(self, path: Path, data: bytes, hints: Hints, format: str | None = None) -> None:
        """`data` is what the file holds, or empty if it is read in place. `format` is the user's."""
        self.path, self.data, self.hints, self.format = path, data, hints, format
        with self.naming_errors():
            self.load()

    def __str__(self) -> str:
        return f"{self.path}: {self.columns}"

    @abstractmethod
    def load(self) -> None:
        """Set `frame` and `columns`."""

    @property
    def crs(self) -> object:
        """The coordinate reference system, in a form that is equal where the systems are."""
        return None

    def align(self, others: Sequence[Any]) -> None:  # noqa: B027
        """Make an id mean the same in this source and in the others of its format."""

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

    @abstractmethod
    def table(self, survivors: Survivors, typed: bool = False) -> pl.DataFrame:
        """The surviving rows with every column: for a format of text, or `typed`, with numbers as numbers."""


def renaming(source: Source, first: Source) -> dict[str, str]:
    """The first source's name for each of this one's columns of shapes, scores and labels."""

    def roles(columns: Columns) -> list[str | None]:
        return [*columns.box, columns.score, columns.label, *columns.groups]

    pairs = zip(roles(source.columns), roles(first.columns), strict=True)
    return {old: new for old, new in pairs if old and new and old != new}


def stacked(parts: Parts, typed: bool = False) -> pl.DataFrame:
    """One table of survivors below another, under the first one's names."""
    tables = []
    for source, survivors in parts:
        table = source.table(survivors, typed)
        with source.naming_errors():
            tables.append(table.rename(renaming(source, parts[0][0]), strict=False))
    with source.naming_errors():
        return pl.concat(tables, how="diagonal_relaxed")


def refuse_mixed_systems(systems: Sequence[tuple[object, object]]) -> None:
    """`systems` has the name and the CRS of each input."""
    for name, crs in systems:
        if crs != systems[0][1]:
            raise InputError(f"{systems[0][0]} and {name} differ in their CRS: reproject one of them")


def write_bytes(output: Path | None, *parts: bytes | Callable[[BytesIO], object]) -> None:
    """Write bytes, and what functions write. Given the stream itself, Polars would hide its errors."""
    with new_file(output) as stream:
        for part in parts:
            buffer = BytesIO()
            if callable(part):
                part(buffer)
            rest = buffer.getbuffer() if callable(part) else memoryview(part)
            while rest:  # an unbuffered stream may take only some
                rest = rest[stream.write(rest) :]
