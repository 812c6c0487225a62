"""Parquet."""

import re
from pathlib import Path

import polars as pl

from nonmax._core.errors import InputError
from nonmax.tables._atomic import new_file
from nonmax.tables._editing import edited, flattened
from nonmax.tables._formats.source import Parts, Tabular, stacked
from nonmax.tables._methods import Survivors

SUFFIXES = (".parquet", ".pq", ".geoparquet")


def parquet_files(path: Path) -> list[Path]:
    """The files in and below a folder, part 2 before part 10. A name starting with . or _ is not data."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and file.is_file())
    data = (file for file in files if not any(part[0] in "._" for part in file.relative_to(path).parts))
    return sorted(
        data, key=lambda file: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), str(file)), file)
    )


class Parquet(Tabular):
    """The file's metadata, where GeoParquet has its CRS, goes out with the rows."""

    unit = "row"

    def load(self) -> None:
        files = [file.absolute() for file in parquet_files(self.path)]
        self.stored = pl.read_parquet(files, glob=False, hive_partitioning=self.path.is_dir())
        self.frame = flattened(self.stored)
        self.columns = self.find_columns([column.name for column in self.frame if column.dtype != pl.Struct])

    def table(self, survivors: Survivors) -> pl.DataFrame:
        return edited(self.stored, survivors, self.columns)

    def write(self, parts: Parts, output: Path | None) -> None:
        with self.path.open("rb") as file:
            metadata = pl.read_parquet_metadata(file)
        metadata.pop("ARROW:schema", None)  # describes the old encoding; Polars writes its own
        table = stacked([source for source, _ in parts], [source.table(kept) for source, kept in parts])
        write_table(table, output, metadata)


def write_table(table: pl.DataFrame, output: Path | None, metadata: dict[str, str] | None = None) -> None:
    if output is None:
        raise InputError("Parquet is not for a terminal: name the output with -o")
    with new_file(output) as stream:
        table.write_parquet(stream, metadata=metadata)
