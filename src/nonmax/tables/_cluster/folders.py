"""A folder of Parquet files in, a folder out, on a cluster.

Only the boxes, scores and labels are shuffled. The other columns go from file to file as Arrow has them.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import distributed
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from nonmax._core.errors import InputError
from nonmax.tables._atomic import new_folder
from nonmax.tables._cluster.graph import suppress
from nonmax.tables._columns import Hints
from nonmax.tables._formats.arrow import read, to_polars, with_column
from nonmax.tables._formats.parquet import dataset_of
from nonmax.tables._methods import Settings
from nonmax.tables._shapes import PEEK, first_filled

PARTITION_ROWS, PARTITION_BYTES = 500_000, 10**8
WORKER_MEMORY = 2 * 10**9  # bytes: what a worker needs for such partitions, with room to spare
LOCAL_SETTINGS = {
    "distributed.p2p.comm.buffer": "100 MiB",
    "distributed.worker.memory.pause": False,  # a worker too small for one task would wait for ever
    # By default a worker gives each freed array back to the system, and spends a quarter of its time on that.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**23,
}
PART_NAME = re.compile(r"part-\d+\.parquet")


class Piece(NamedTuple):
    """A row group, and where in its file it starts."""

    fragment: ds.ParquetFileFragment
    first_row: int
    rows: int


@dataclass(frozen=True)
class Partition:
    pieces: list[Piece]
    schema: pa.Schema

    def table(self, names: list[str] | None = None) -> pa.Table:
        tables = [self.schema.empty_table().select(names or self.schema.names)]
        for piece in self.pieces:
            tables.append(piece.fragment.to_table(schema=self.schema, columns=names, use_threads=False))
        return pa.concat_tables(tables)

    def frame(self, names: list[str]) -> pd.DataFrame:
        """These columns, indexed by position."""
        outer = [name if name in self.schema.names else name.rpartition(".")[0] for name in names]
        stored = self.table(list(dict.fromkeys(outer)))
        table = pa.table({name: _column(stored, name) for name in names})
        return table.to_pandas(ignore_metadata=True, use_threads=False)

    def write(self, kept: pd.DataFrame, changed: list[str], path: Path) -> int:
        table = self.table().take(kept.index.to_numpy())
        for name in changed if len(kept) else ():
            empty = _column(table, name).is_null().to_numpy()  # which pandas cannot tell from NaN
            table = with_column(table, name, pa.array(kept[name].to_numpy(), mask=empty))
        pq.write_table(table, path)
        return len(table)


def _column(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A name such as "bbox.xmin" may be that of a struct's field."""
    return (table if name in table.column_names else table.flatten())[name]


def _place(pieces: list[list[tuple[str, int, int]]], partition: int, position: int) -> str:
    """Where in which file a partition's row is."""
    for file, first_row, rows in pieces[partition]:
        if position < rows:
            return f"{file}, row {first_row + position + 1}"
        position -= rows
    raise IndexError(position)


class Folder:
    """The files' row groups in order, packed into partitions of a size that a worker can hold."""

    def __init__(self, path: Path, hints: Hints, settings: Settings) -> None:
        self.path, self.settings = path, settings
        try:
            dataset = dataset_of(path)
            fragments, self.schema = list(dataset.get_fragments()), dataset.schema
            head, columns = read(_head(dataset), hints)
        except InputError as error:
            raise error.at(path) from None
        except (pa.ArrowException, ValueError) as error:
            raise InputError(f"{path}: {error}") from None
        nested = [name for name, dtype in head.schema.items() if dtype.is_nested()]
        self.columns = columns.not_asking({*nested} - {*columns.listed})
        numbered = [name for name in columns.groups if head[name].dtype.is_numeric()]  # and so not as tiles
        self.changed = [name for name in settings.changed_columns(columns) if name not in numbered]
        self.partitions = [Partition(pieces, self.schema) for pieces in _packed(fragments)]
        self.rows = sum(piece.rows for partition in self.partitions for piece in partition.pieces)

    def suppress(self, output: Path, step: Callable[[str], None] = lambda step: None) -> int:
        """Write the survivors, a file a partition, on the current cluster, and return their number."""
        with new_folder(output, lambda name: bool(PART_NAME.fullmatch(name))) as folder:
            step(f"sampling {self.rows:,} boxes")
            parts = enumerate(zip(self.partitions, self._survivors(), strict=True))
            writes = [
                dask.delayed(partition.write)(kept, self.changed, folder / f"part-{number:05}.parquet")
                for number, (partition, kept) in parts
            ]
            step(f"suppressing {self.rows:,} boxes")
            client, written = distributed.get_client(), 0
            futures = client.compute(writes)
            try:
                for done, future in enumerate(distributed.as_completed(futures), 1):
                    written += future.result()
                    step(f"writing {output}: {done} of {len(futures)} files")
            finally:
                client.cancel(futures)
        return written

    def _survivors(self) -> list[Any]:
        columns = self.columns
        spare = (box[0] for box in columns.spare_boxes)
        checked = *columns.ambiguous, *columns.angles, *spare
        names = list(dict.fromkeys([*columns.numeric, *columns.labels, *checked, *self.changed]))
        pieces = [[(piece.fragment.path, *piece[1:]) for piece in part.pieces] for part in self.partitions]
        with dask.config.set({"dataframe.convert-string": False}):  # which would turn lists into text
            meta = Partition([], self.schema).frame(names)
            frame = dd.from_map(
                Partition.frame, self.partitions, args=[names], meta=meta, enforce_metadata=False
            )
            return suppress(frame, columns, self.settings, partial(_place, pieces)).to_delayed()


def _head(dataset: ds.Dataset) -> pa.Table:
    """The first rows, and the first that have a cell in each column that starts blank."""
    heads = [dataset.head(PEEK, batch_readahead=0, fragment_readahead=0)]
    for name in (cells.name for cells in to_polars(heads[0]) if not first_filled(cells)):
        for batch in dataset.to_batches(filter=ds.field(name).is_valid(), fragment_readahead=1):
            table = pa.Table.from_batches([batch])
            if rows := first_filled(to_polars(table.select([name]))[name]):
                heads.append(table.take(list(rows)))
                break
    return pa.concat_tables(heads)


def _packed(fragments: list[ds.ParquetFileFragment]) -> Iterator[list[Piece]]:
    pieces: list[Piece] = []
    filled = 0.0
    for fragment in fragments:
        first_row = 0
        for group in fragment.split_by_row_group():
            rows, size = group.row_groups[0].num_rows, group.row_groups[0].total_byte_size
            share = max(rows / PARTITION_ROWS, size / PARTITION_BYTES)
            if filled and filled + share > 1.1:
                yield pieces
                pieces, filled = [], 0
            pieces.append(Piece(group, first_row, rows))
            first_row, filled = first_row + rows, filled + share
    yield pieces


@contextmanager
def connected(scheduler: str | None, workers: int | None, memory: str | None) -> Iterator[None]:
    """The user's cluster, or one started here that listens on loopback only."""
    try:
        with ExitStack() as stack:
            stack.enter_context(distributed.Client(scheduler or stack.enter_context(_local(workers, memory))))
            yield
    except distributed.KilledWorker:
        raise MemoryError("a task killed its worker again and again: give the workers more memory") from None
    except RuntimeError as error:  # how Dask reports a shuffle that failed, as on a full disk
        raise OSError(f"the cluster failed: {error.__cause__ or error}") from error


def _local(workers: int | None, memory: str | None) -> distributed.LocalCluster:
    total = distributed.system.MEMORY_LIMIT
    each = dask.utils.parse_bytes(memory) if memory else WORKER_MEMORY
    if each < WORKER_MEMORY / 2:
        raise InputError(f"a worker needs at least 1GB of memory, not {memory}")
    workers = workers or max(min(dask.system.CPU_COUNT, total // each), 1)
    with dask.config.set(LOCAL_SETTINGS):
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=each if memory else max(total // workers, WORKER_MEMORY),
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            # Ctrl-C is for the command.
            preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
        )
