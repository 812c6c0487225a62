"""The task graph: shuffle rows into cells, resolve the cells from the leaves up, shuffle survivors home."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from dask.dataframe.dispatch import concat

from nonmax._api.methods import METHODS
from nonmax._core.errors import InputError, Option
from nonmax.tables import _names as usual
from nonmax.tables import _pandas_frames as pandas_frames
from nonmax.tables._cluster.borders import resolve
from nonmax.tables._cluster.cells import CUT, IMAGE, Cell, Extents, X, Y, divide, extents_of
from nonmax.tables._columns import Columns, Hints
from nonmax.tables._methods import Settings, Survivors, survivors, with_absent
from nonmax.tables._predictions import Predictions, from_frame
from nonmax.tables._questions import refuse_unrecognised
from nonmax.tables._shapes import first_filled, geometries
from nonmax.tables._tiling import in_scene, names_tiles, scenes_of

# The columns that a row carries on its way: its index, its number in the input, and where it goes next.
INDEX, ROW, DESTINATION = "__nonmax_index", "__nonmax_row", "__nonmax_destination"
POSITIONS = 1 << 40  # a row's number is its partition, then its position there
BORDER_BATCH = 16  # cells
SAMPLE = 500  # rows of each partition
IN_PARTITION = "partition {}, row {}".format


@dataclass(frozen=True)
class Job:
    """What every task knows. Its methods are the tasks."""

    columns: Columns
    settings: Settings
    place: Callable[[int, int], str]
    index: str  # the column in which the index travels
    tile_names: tuple[str, ...] = ()  # the image columns that count as the scenes of the tiles that they name
    among_polygons: bool = False  # rectangles count as boxes only if the whole table has nothing else

    def number(self, part: pd.DataFrame, partition_info: dict[str, int] | None = None) -> pd.DataFrame:
        first = partition_info["number"] * POSITIONS if partition_info else 0
        carried = {self.index: part.index, ROW: first + np.arange(len(part))}
        return part.assign(**carried).reset_index(drop=True)

    def sample(self, part: pd.DataFrame) -> pd.DataFrame:
        """Some rows, weighted by how many they stand for. Among them is one of each kind that matters."""
        rows = np.random.default_rng(0).choice(len(part), min(len(part), SAMPLE), replace=False)
        for name in self.columns.ambiguous:
            codes = pandas_frames.coded(pandas_frames.column_of(part, name))
            repeat = codes.is_in(codes.filter(~codes.is_first_distinct()).drop_nulls().head(1).implode())
            rows = np.union1d(rows, np.concatenate([codes.arg_unique()[:2], repeat.arg_true()[:2]]))
        if self.columns.box_format == "polygon" and self.settings.changes_shapes:
            slanted = ~geometries().are_upright(self.predictions(part).boxes)
            rows = np.union1d(rows, np.flatnonzero(slanted)[:1])
        return part.take(rows).assign(**{DESTINATION: len(part) / max(len(rows), 1)})

    def send_to_cells(self, part: pd.DataFrame, root: Cell) -> pd.DataFrame:
        shares = list(root.share_out(self.extents(part), np.arange(len(part))))
        leaves = np.repeat(np.arange(len(shares), dtype=np.int32), list(map(len, shares)))
        return part.take(np.concatenate(shares)).assign(**{DESTINATION: leaves})

    def resolve(self, cell: Cell, *parts: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The survivors that are final, and the rows that the enclosing cell must see."""
        rows = _joined(*parts)
        numbers = rows[ROW].to_numpy()
        if not (numbers[1:] > numbers[:-1]).all():  # input order breaks ties, and a crossing box counts once
            rows = rows.take(np.unique(numbers, return_index=True)[1])
        predictions, shift = self.predictions(rows), self.settings.shift
        if not cell.has_borders:
            self.refuse_mixed_names(predictions)
            kept = survivors(predictions, self.settings)
            return pandas_frames.edited(rows, kept, self.columns), rows.take([])
        scene, present = self.scene(predictions)
        crossing = cell.crossed_by(extents_of(np.zeros(len(scene)), scene, slice(None)))
        final, pending = resolve(scene, self.settings, crossing)
        kept = Survivors(np.flatnonzero(final), scene.boxes[final] if shift else None, shifted=shift)
        passed_on = rows.take(np.arange(len(rows))[present][pending])
        return pandas_frames.edited(rows, with_absent(kept, predictions), self.columns), passed_on

    def as_it_came(self, part: pd.DataFrame, index_name: Any) -> pd.DataFrame:
        part = part.take(part[ROW].to_numpy().argsort(kind="stable"))
        return part.set_index(self.index).rename_axis(index_name).drop(columns=ROW)

    def predictions(self, rows: pd.DataFrame) -> Predictions:
        columns = self.columns.not_asking(self.columns.ambiguous)  # the sample settles that
        numbers, cells = rows[ROW].to_numpy(), pandas_frames.to_polars(rows, columns)
        found = from_frame(cells, columns, lambda row: self.place(*divmod(int(numbers[row]), POSITIONS)))
        return replace(found, among_polygons=self.among_polygons)

    def scene(self, predictions: Predictions) -> tuple[Predictions, np.ndarray | slice]:
        """The rows that have a shape, in their scene's coordinates; and which they are."""
        self.refuse_mixed_names(predictions)
        rows = slice(None) if predictions.absent is None else ~predictions.absent
        return in_scene(predictions.present(), self.settings), rows

    def refuse_mixed_names(self, predictions: Predictions) -> None:
        """A task sees only some names, and must read them as the others do."""
        if _tile_names(predictions, self.settings) not in (None, self.tile_names):
            raise InputError("only some of the images are named as tiles: on Dask, run those by themselves")

    def extents(self, rows: pd.DataFrame) -> Extents:
        images = np.zeros(len(rows))
        for name in self.columns.groups:
            codes, labels = pd.factorize(pandas_frames.column_of(rows, name), use_na_sentinel=False)
            if name in self.tile_names:
                labels = pd.Index(scenes_of(pl.Series(list(map(str, labels)))).to_list(), object)
            elif pd.api.types.is_numeric_dtype(labels):  # 1 in one partition is 1.0 in another
                labels = labels.astype(float) + 0.0
            images = images * np.pi + pd.util.hash_pandas_object(labels).to_numpy(float)[codes]
        return extents_of(images, *self.scene(self.predictions(rows)))


def columns_of(frame: Any, hints: Hints) -> Columns:
    """The frame's columns. Only cells tell a polygon, so this may read the first rows."""
    labels = usual.CLASSES + usual.MODELS + usual.GROUPS
    others = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufbMm"]
    blank, head = [str(name) for name in others if usual.plain(str(name)) not in labels], frame._meta
    for parts in (frame.partitions[0], frame):  # all of it only for a column that starts blank
        if blank := [name for name in blank if not _filled_rows(head, name)]:
            head = concat([head, *dask.compute(*(_first_rows(part, blank) for part in parts.to_delayed()))])
    return pandas_frames.columns_of(head, hints)


@dask.delayed
def _first_rows(part: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The first row, and some that have a cell in each of these columns."""
    rows = {row for name in names for row in _filled_rows(part, name)}
    return part.take(sorted({*range(len(part))[:1], *rows}))


def _filled_rows(part: pd.DataFrame, name: str) -> list[int]:
    return list(first_filled(pandas_frames.first_cells(pandas_frames.column_of(part, name))))


def suppress(
    frame: Any, columns: Columns, settings: Settings, place: Callable[[int, int], str] = IN_PARTITION
) -> Any:
    """The lazy result, in the input's partitions and order. Reads the input once now, for a sample."""
    if METHODS[settings.method].needs == "models":
        raise InputError(
            Option("method", settings.method),
            "does not run on Dask: fuse the images in batches that fit in memory",
        )
    index_name = frame.index.name  # under which it may tell images apart
    is_taken = index_name is None or str(index_name) in map(str, frame.columns)
    job = Job(columns, settings, place, INDEX if is_taken else str(index_name))
    frame = _with_room_for_changes(frame, columns, settings).optimize()  # fixes the number of partitions
    numbered = _mapped(frame, job.number)
    meta = numbered._meta
    survivors(job.predictions(meta), settings)  # a bad option fails here, not on a worker

    sample = _mapped(numbered, job.sample).compute()
    job = _settled(job, sample)
    root = _cells(sample, numbered.npartitions, job)
    resolved = _resolved(root, _shuffle(_mapped(numbered, job.send_to_cells, root), root.leaves()), job)
    with dask.config.set({"dataframe.convert-string": False}):  # which would turn any object into text
        kept = dd.from_delayed(resolved, meta=meta, verify_meta=False)
    kept = kept.assign(**{DESTINATION: kept[ROW] // POSITIONS})
    home = _shuffle(kept, frame.npartitions)
    return _mapped(home, job.as_it_came, index_name, meta=frame._meta).clear_divisions()


def _mapped(frame: Any, task: Callable[..., pd.DataFrame], *arguments: Any, meta: Any = None) -> Any:
    meta = task(frame._meta, *arguments) if meta is None else meta
    return frame.map_partitions(task, *arguments, meta=meta, enforce_metadata=False)


def _with_room_for_changes(frame: Any, columns: Columns, settings: Settings) -> Any:
    """Dask needs the types in advance, so a type that may not hold the new values is widened at the start."""
    wider = {}
    for name, dtype in frame.dtypes.items():
        if str(name) in settings.changed_columns(columns):
            if isinstance(dtype, pd.CategoricalDtype):
                wider[name] = dtype.categories.dtype
            elif str(name) not in columns.groups and (dtype.kind in "iu" or dtype == np.float16):
                wider[name] = float
    return frame.astype(wider) if wider else frame


def _settled(job: Job, sample: pd.DataFrame) -> Job:
    """Ask the questions that need the whole table, and tell the tasks the answers."""
    refuse_unrecognised(pandas_frames.to_polars(sample, job.columns), job.columns)
    predictions = job.predictions(sample).present()
    job.settings.arguments(in_scene(predictions, job.settings))
    return replace(
        job,
        columns=replace(job.columns, groups_chosen=True),
        tile_names=_tile_names(predictions, job.settings) or (),
        among_polygons=predictions.upright().box_format == "polygon",
    )


def _tile_names(predictions: Predictions, settings: Settings) -> tuple[str, ...] | None:
    """The image columns that name tiles, if that matters and the rows can tell."""
    if not settings.unites_tiles or not len(predictions := predictions.present()):
        return None
    return tuple(labels.name for labels in predictions.group_labels if names_tiles(labels))


def _cells(sample: pd.DataFrame, leaves: int, job: Job) -> Cell:
    cuts = job.settings.method == "nms" and job.columns.box_format in CUT  # no other method crosses borders
    if job.columns.box_format == "polygon" and job.settings.metric not in (None, "iou", "ios"):
        cuts = False  # such a metric needs rectangles, which `survivors` checks
    axes = [IMAGE, X, Y] if cuts else [IMAGE]
    return divide(job.extents(sample), sample[DESTINATION].to_numpy(), leaves, axes)


def _shuffle(frame: Any, partitions: int) -> Any:
    """Move each row to the partition that it names."""
    return frame.set_index(DESTINATION, divisions=list(range(partitions + 1)))


def _resolved(root: Cell, shuffled: Any, job: Job) -> list[Any]:
    """The survivors, as delayed frames."""
    leaves = iter(shuffled.to_delayed())
    from_leaves: list[Any] = []
    from_borders: list[Any] = []

    def pending_from(cell: Cell) -> list[Any]:
        parts = [part for half in cell.halves for part in pending_from(half)]
        if cell.halves and not parts:
            return []
        region = Cell(cell.low, cell.high)
        final, pending = dask.delayed(job.resolve, nout=2)(region, *(parts or [next(leaves)]))
        (from_borders if parts else from_leaves).append(final)
        return [pending] if cell.has_borders else []

    pending_from(root)
    # A shuffle pays for each pair of partitions, so the few rows from the borders travel together.
    batches = (from_borders[at : at + BORDER_BATCH] for at in range(0, len(from_borders), BORDER_BATCH))
    return from_leaves + [dask.delayed(_joined)(*batch) for batch in batches]


def _joined(*parts: pd.DataFrame) -> pd.DataFrame:
    return concat(list(parts), ignore_index=True)  # unlike pandas' own, it unites categories
