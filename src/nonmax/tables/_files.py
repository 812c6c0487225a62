"""Prediction files: telling their format, reading them, and writing the survivors."""

import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import polars as pl

from nonmax._core.errors import InputError, Option
from nonmax.tables._columns import Hints, has_boxes
from nonmax.tables._formats import coco, delimited, presets
from nonmax.tables._formats.plain_text import PlainText, text_files
from nonmax.tables._formats.records import LINES, Records
from nonmax.tables._formats.source import Parts, Source, Tabular, refuse_mixed_systems, stacked
from nonmax.tables._inputs import (
    OPENING,
    PARQUET_SUFFIXES,
    STANDARD,
    name_of,
    opening_of,
    parquet_files,
    read_bytes,
    refuse_address,
    suffix_of,
)
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import Predictions, concatenate

# Each format's `Source` in `_formats`. Some need libraries that are slow to load.
FORMATS = {
    "csv": "delimited.Delimited",
    "parquet": "parquet.Parquet",
    "coco": "coco.Coco",
    "jsonl": "coco.Coco",
    "arrays": "arrays.Arrays",
    "geojson": "geojson.GeoJson",
    "gpkg": "layers.Layer",
    "shp": "layers.Layer",
    **dict.fromkeys(presets.FORMATS, "plain_text.PlainText"),
}
SUFFIXES = {
    ".csv": "csv",
    ".tsv": "csv",
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    ".json": "coco",
    **dict.fromkeys(LINES, "jsonl"),
    ".geojson": "geojson",
    ".gpkg": "gpkg",
    ".shp": "shp",
}
# Names that promise another format. Under any other unknown name, the output has the input's.
FOREIGN_SUFFIXES = (".xlsx", ".xls", ".zip", ".zst", ".bz2", ".xz", ".xml", ".feather", ".npy")
READ_IN_PLACE = ("csv", "gpkg", "shp")  # their libraries open a plain file faster than they take its bytes


def read(path: Path, hints: Hints | None = None, format: str | None = None) -> Source:
    """Read a file, a folder or "-". The result's `predictions` are its arrays."""
    hints = hints or Hints()
    refuse_address(path)
    if format is not None and format not in FORMATS:
        raise InputError(Option("format", format), f"is none of {', '.join(FORMATS)}")
    if hints.columns is not None and format is not None:
        raise InputError(Option("columns"), "is a format of its own: leave out", Option("format"))
    is_folder = path != STANDARD and path.is_dir()
    if is_folder and format not in (None, "parquet", *presets.FORMATS):
        raise InputError(f"{path} is a folder, and", Option("format", format), "is one file")
    if is_folder:
        found, data = format or _folder_format(path), b""
    else:
        opening = opening_of(path)
        data = read_bytes(path) if opening is None else opening
        found = format or _file_format(path, data, hints)
        if opening is not None:
            data = b"" if found in READ_IN_PLACE else read_bytes(path)
    if hints.layer is not None and found != "gpkg":
        raise InputError(Option("layer"), "is for a GeoPackage")
    module, name = FORMATS.get(found, FORMATS["yolo"]).split(".")
    reader = getattr(import_module(f"nonmax.tables._formats.{module}"), name)
    return reader(name_of(path), data, hints, format)


def is_parquet_folder(path: Path, format: str | None) -> bool:
    return path.is_dir() and format in (None, "parquet") and bool(parquet_files(path))


def _folder_format(path: Path) -> str:
    if parquet_files(path):
        return "parquet"
    if not text_files(path):
        raise InputError(f"{path} holds no .txt or .parquet files")
    return "text"


def _file_format(path: Path, data: bytes, hints: Hints) -> str:
    """Tell the format from the name, and where that leaves it open, from the first bytes."""
    suffix, opening = suffix_of(path), data[:OPENING].removeprefix(b"\xef\xbb\xbf")
    found = SUFFIXES.get(suffix)
    if hints.columns is not None:
        if found not in (None, "csv"):
            raise InputError(Option("columns"), f"is for text without a header, and {path} is {found}")
        return "text"
    if suffix and suffix != ".txt" and found is None:
        raise InputError(
            f"{path} is none of {', '.join(SUFFIXES)} or .txt: say what it holds with", Option("format")
        )
    if found is None and (opening.startswith(b"PAR1") or re.match(rb"\s*(\[\s*[]{[]|{)", opening)):
        found = "parquet" if opening.startswith(b"PAR1") else "coco"
    if found in ("coco", "jsonl") and re.search(rb'"type"\s*:\s*"Feature(Collection)?"', opening):
        return "geojson"
    if found == "coco" and re.search(rb'(box|boxes|xyxy|xywh)"\s*:\s*\[\s*[][]', opening):
        return "arrays"
    if found not in (None, "csv"):
        return str(found)
    header = delimited.find_header(data, hints)
    if header is None or len(header.names) < 2:
        return "csv" if found and not (header and len(header.names[0].split()) > 1) else "text"
    is_data = delimited.is_data(header.names) or bool(re.search(r"\d +[-\d].*\d +[-\d]", header.lines[-1]))
    is_comment = header.lines[-1].lstrip().startswith("#") or sum(map(bool, header.names)) < 2
    return "csv" if has_boxes(header.names, hints) or not (is_data or is_comment) else "text"


def refuse_unrelated(sources: Sequence[Source]) -> None:
    """Ask, rather than pool files that may each be an image, a video or a class, as `labels/*.txt` are."""
    first, *others = sources
    if not others:
        return
    names = {source.path.name.lower() for source in sources}
    by_class = isinstance(first, PlainText) and first.preset.file == "class" and len(names) > 1
    if by_class and all(re.match(r"task\d_|comp\d_", name) for name in names):
        raise InputError(f"{first.path} and {others[0].path} hold a class each: pass their folder instead")
    for source in sources:
        if len(source.frame) and source.hints.group_columns is None and not source.columns.name_files:
            what = "video" if source.columns.groups else "image"
            apart = "pass their folder" if isinstance(source, PlainText) else "run each by itself"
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
    refuse_mixed_systems([(source.path, source.crs) for source in filled])
    if len(filled) > 1:
        filled[0].align(filled[1:])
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
    suffix = suffix_of(output)
    if suffix in FOREIGN_SUFFIXES and suffix != suffix_of(source.path):
        raise InputError(f"cannot write {suffix}: the output is one of {', '.join(SUFFIXES)} or .txt")
    if suffix == suffix_of(source.path) or suffix not in SUFFIXES:
        return False
    target = SUFFIXES[suffix]
    if isinstance(source, delimited.Delimited) and target == "csv":
        return (suffix == ".tsv") != (source.header.separator == "\t")
    if isinstance(source, PlainText):
        return target != "csv" or source.separator == " " or source.path.is_dir()
    if isinstance(source, Records) and target in ("coco", "jsonl"):
        return (target == "jsonl") != source.document.has_lines
    return not FORMATS[target].endswith(f".{type(source).__name__}")


def _convert(parts: Parts, output: Path) -> None:
    first, suffix = parts[0][0], suffix_of(output)
    target = SUFFIXES[suffix]
    if not isinstance(first, Tabular) or target not in ("csv", "parquet", "coco"):
        raise InputError(
            f"cannot turn {first.path} into {suffix}: only CSV, TSV, Parquet and COCO JSON convert"
        )
    table = stacked(parts, typed=target != "csv")
    if target == "coco":
        coco.write_table(table, first.columns, output)
        return
    if isinstance(first, coco.Coco):
        table = coco.spelled_out(table, first.columns)
    if target == "parquet":
        import_module("nonmax.tables._formats.parquet").write_table(table.to_arrow(), output)
    else:
        separator = "\t" if suffix == ".tsv" else ","
        delimited.write_table(table, output, separator, from_csv=isinstance(first, delimited.Delimited))
