"""Parquet and GeoParquet."""

import re
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from nonmax._core.errors import InputError
from nonmax._core.extras import needs_extra
from nonmax.tables._formats.arrow import ArrowSource, crs_of, read, restated, to_polars
from nonmax.tables._formats.source import Parts, Tabular, refuse_mixed_systems, write_bytes
from nonmax.tables._inputs import parquet_files, utf8_name
from nonmax.tables._methods import Survivors

with needs_extra("geo"):
    import pyarrow as pa
    import pyarrow.parquet as pq


class Parquet(ArrowSource, Tabular):
    """The file's metadata, where GeoParquet has its CRS and pandas its index, goes out with the rows."""

    def load(self) -> None:
        try:
            if self.path.is_dir():
                self.compression, table = "snappy", dataset_of(self.path).to_table()
            else:
                file = pq.ParquetFile(pa.BufferReader(self.data))
                self.compression, table = _compression(file.metadata), file.read()
                # Other writers put their metadata only beside Arrow's schema, where Arrow does not look.
                beside = dict(file.metadata.metadata or {})
                beside.pop(b"ARROW:schema", None)
                table = table.replace_schema_metadata(beside | (table.schema.metadata or {}) or None)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"this is not a whole Parquet file: {error}".partition("\n")[0]) from None
        self.stored = table
        self.frame, self.columns = read(table, self.hints)

    @property
    def crs(self) -> object:
        return crs_of(self.stored.schema)

    def table(self, survivors: Survivors, typed: bool = False) -> pl.DataFrame:
        table = to_polars(self.stacked([(self, survivors)]))
        for name in set(self.stored.column_names) - set(table.columns):
            raise InputError(f"{self.path}: the type of {name!r} does not convert to another format")
        return table

    def write(self, parts: Parts, output: Path | None) -> None:
        if output is None:
            raise InputError(
                "Parquet is not for a terminal: name the output with -o, which may be /dev/stdout"
            )
        write_table(self.stacked(parts), output, self.compression)


def write_table(table: pa.Table, output: Path, compression: str = "zstd") -> None:
    try:
        write_bytes(output, lambda to: pq.write_table(table, to, compression=compression))
    except pa.ArrowException as error:
        raise InputError(f"cannot write {output}: {error}") from None


def _compression(metadata: pq.FileMetaData) -> str:
    codec = metadata.row_group(0).column(0).compression if metadata.num_row_groups else "SNAPPY"
    return {"UNCOMPRESSED": "none", "GZIP": "gzip", "ZSTD": "zstd", "BROTLI": "brotli"}.get(codec, "snappy")


def dataset_of(folder: Path) -> "pa.dataset.Dataset":
    """The folder's files under one schema, with Hive's folders such as `image=007` as columns."""
    import pyarrow.dataset as ds

    files = parquet_files(folder)
    keys: dict[str, set[str]] = {}
    for part in (part for file in files for part in file.relative_to(folder).parent.parts if "=" in part):
        key, _, value = part.partition("=")
        keys.setdefault(unquote(key), set()).update({value} - {"__HIVE_DEFAULT_PARTITION__"})
    hive = pa.schema(
        (key, pa.int32() if all(map(_is_plain_integer, values)) else pa.string())
        for key, values in keys.items()
    )
    names, base = list(map(utf8_name, files)), utf8_name(folder)
    schemas = [fragment.physical_schema for fragment in ds.dataset(names).get_fragments()]
    refuse_mixed_systems(list(zip(files, map(crs_of, schemas), strict=True)))
    stored = pa.unify_schemas(schemas, promote_options="permissive")
    hive = pa.schema(stored.field(key.name) if key.name in stored.names else key for key in hive)
    schema = pa.unify_schemas([stored, hive]).with_metadata(restated(stored) or {})
    return ds.dataset(names, schema, partitioning=ds.HivePartitioning(hive), partition_base_dir=base)


def _is_plain_integer(text: str) -> bool:
    """Whether a number loses nothing of it: "7", but not "007"."""
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", text))
