"""Prediction files: telling their format, reading them, and writing the survivors."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from nonmax._core.errors import InputError, Option
from nonmax.tables._columns import Hints, has_boxes
from nonmax.tables._formats import coco, delimited, parquet, plain_text
from nonmax.tables._formats.geojson import GeoJson
from nonmax.tables._formats.plain_text import CLASS_LISTS, Dota, Mot, Yolo, text_files
from nonmax.tables._formats.source import Source, Tabular, stacked
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import Predictions, concatenate

FORMATS: dict[str, type[Source]] = {
    "csv": delimited.Delimited,
    "parquet": parquet.Parquet,
    "coco": coco.Coco,
    "geojson": GeoJson,
    "yolo": Yolo,
    "mot": Mot,
    "dota": Dota,
}
SUFFIXES = {
    ".csv": "csv",
    ".tsv": "csv",
    **dict.fromkeys(parquet.SUFFIXES, "parquet"),
    ".json": "coco",
    ".geojson": "geojson",
}
# Names that promise another format. Under any other unknown name, the output has the input's.
FOREIGN_SUFFIXES = (
    ".xlsx",
    ".xls",
    ".gz",
    ".zip",
    ".zst",
    ".jsonl",
    ".xml",
    ".shp",
    ".gpkg",
    ".feather",
    ".npy",
)


def read(path: Path, hints: Hints | None = None, format: str | None = None) -> Source:
    """Read a file or folder. The result's `predictions` are its arrays, and `columns` says which it took."""
    hints = hints or Hints()
    path.stat()
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is neither a file nor a folder")
    if format is not None and format not in FORMATS:
        raise InputError(Option("format", format), f"is none of {', '.join(FORMATS)}")
    return FORMATS[format or format_of(path, hints)](path, hints)


def format_of(path: Path, hints: Hints) -> str:
    """Tell the format from the name, and where several share a suffix, from the first lines."""
    if path.is_dir():
        if parquet.parquet_files(path):
            return "parquet"
        if not text_files(path):
            raise InputError(f"{path} holds no .txt or .parquet files")
        return _text_format([file for file in text_files(path) if file.name not in CLASS_LISTS])
    suffix = path.suffix.lower()
    if suffix == ".json" and re.search(r'"type"\s*:\s*"Feature(Collection)?"', _opening(path)):
        return "geojson"
    if suffix == ".txt":
        header = delimited.find_header(path, hints)
        return "csv" if header and has_boxes(header.names, hints) else _text_format([path])
    if suffix not in SUFFIXES:
        raise InputError(
            f"{path} is none of {', '.join(SUFFIXES)} or .txt: say what it holds with", Option("format")
        )
    return SUFFIXES[suffix]


def refuse_unrelated(sources: Sequence[Source]) -> None:
    """Ask, rather than pool files that may each be an image, a video or a class, as `labels/*.txt` are."""
    first, *others = sources
    if not others:
        return
    names = {source.path.name.lower() for source in sources}
    if isinstance(first, Dota) and len(names) > 1 and all(name.startswith("task1_") for name in names):
        raise InputError(f"{first.path} and {others[0].path} hold a class each: pass their folder instead")
    for source in sources:
        if len(source.frame) and source.hints.group_columns is None and not source.columns.name_files:
            what = "video" if source.columns.groups else "image"
            apart = "pass their folder" if isinstance(source, Yolo | Mot) else "run each by itself"
            raise InputError(
                f"do {first.path} and {others[0].path} show the same {what}? If so pass",
                Option("group_columns", list(source.columns.groups)),
                f"; if not, {apart}",
            )


def combined(sources: Sequence[Source]) -> Predictions:
    """The predictions of all the sources, one after another. Each source counts as one model."""

    def outline(source: Source) -> tuple[object, ...]:
        columns = source.columns
        shape = columns.box_format, len(columns.box), len(columns.groups), columns.label is None
        return type(source), source.path.is_dir(), shape

    filled = [source for source in sources if len(source.frame)] or sources[:1]
    for source in filled:
        if outline(source) != outline(filled[0]):
            raise InputError(
                f"{filled[0].path} ({filled[0].columns}) and {source.path} ({source.columns}) "
                "must have the same format and the same kinds of columns"
            )
    return concatenate([source.predictions for source in sources])


def write(sources: Sequence[Source], survivors: Survivors, output: Path | None) -> None:
    """Write the survivors of `combined(sources)`: in the format of `output`'s suffix, else in their own."""
    parts, start = [], 0
    for source in sources:
        parts.append((source, survivors.between(start, start + len(source.frame))))
        start += len(source.frame)
    parts = [part for part in parts if len(part[0].frame)] or parts[:1]
    first = parts[0][0]
    try:
        if output is None or not _converts(first, output):
            first.write(parts, output)
        else:
            _convert(parts, output)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot write {output or 'the output'}: {str(error).splitlines()[0]}") from None


def _converts(source: Source, output: Path) -> bool:
    suffix = output.suffix.lower()
    if suffix == source.path.suffix.lower():
        return False
    if suffix in FOREIGN_SUFFIXES:
        raise InputError(f"cannot write {suffix}: the output is one of {', '.join(SUFFIXES)} or .txt")
    if suffix not in SUFFIXES:
        return False
    if isinstance(source, delimited.Delimited) and SUFFIXES[suffix] == "csv":
        return (suffix == ".tsv") != (source.header.separator == "\t")
    if SUFFIXES[suffix] == "csv" and isinstance(source, Mot):
        return False
    return not isinstance(source, (coco.Coco, GeoJson) if suffix == ".json" else FORMATS[SUFFIXES[suffix]])


def _convert(parts: list[tuple[Source, Survivors]], output: Path) -> None:
    first, target = parts[0][0], SUFFIXES[output.suffix.lower()]
    if not isinstance(first, Tabular) or target == "geojson":
        raise InputError(
            f"cannot turn {first.path} into {output.suffix}: only CSV, TSV, Parquet and COCO JSON convert"
        )
    as_text = target == "csv"
    tables = [
        s.table(kept) if as_text else s.typed_table(kept) for s, kept in parts if isinstance(s, Tabular)
    ]
    table = stacked([source for source, _ in parts], tables)
    if isinstance(first, coco.Coco):
        table = coco.spelled_out(table, first.columns)
    if target == "coco":
        coco.write_table(table, first.columns, output)
    elif target == "parquet":
        parquet.write_table(table, output)
    else:
        delimited.write_table(table, output, "\t" if output.suffix.lower() == ".tsv" else ",")


def _opening(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1 << 16)


def _text_format(files: list[Path]) -> str:
    if files and all(file.name.lower().startswith("task1_") for file in files):
        return "dota"
    line = next(filter(None, (plain_text.first_line(_opening(file)) for file in files)), "")
    separator = plain_text.separator_of(line)
    fields = line.split(separator.strip() or None)
    if separator in ",;" or fields[1:2] == ["-1"]:
        return "mot"
    return "dota" if len(fields) == 10 and not re.fullmatch(r"(0|[1-9]\d*)(\.0*)?", fields[0]) else "yolo"
