"""From a table's cells to the engine's arrays."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from nonmax._api.convert import convert
from nonmax._core.box_formats import BOX_FORMATS, UPRIGHT
from nonmax._core.errors import InputError, Option
from nonmax._core.labels import join_labels
from nonmax.tables._cell_values import Place, box_cells, labels_of, numbers_of
from nonmax.tables._columns import Columns
from nonmax.tables._questions import refuse_lone_boxes, refuse_turned_boxes, refuse_unrecognised
from nonmax.tables._shapes import WHOLE, bounds_of, geometries, kinds_of, read_shapes


@dataclass(frozen=True, eq=False)
class Predictions:
    """N shapes, in the order of their table.

    Attributes:
        coordinates: `boxes`, or its columns.
        scores: (N,); all 1 for labels.
        class_labels: each row's class as the table has it (text, in a text file), or None.
        group_labels: the columns that together name each row's image; none if there is one image.
        tiles: (N, 4) the corners of each row's tile, or None.
        model_labels: the model that made each row, or None.
        place: says where a row is.
        absent: (N,) which rows have no shape, and so pass through; None if all have one.
        groups_chosen: whether the user said which columns name the image.
        among_polygons: whether these rows are part of a table that has polygons other than rectangles.
    """

    coordinates: pl.DataFrame | np.ndarray
    scores: np.ndarray
    box_format: str
    class_labels: pl.Series | None
    group_labels: list[pl.Series]
    tiles: np.ndarray | None
    model_labels: pl.Series | None
    place: Place
    absent: np.ndarray | None = None
    groups_chosen: bool = False
    among_polygons: bool = False

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def boxes(self) -> np.ndarray:
        """The shapes as the public functions take them. Polygons and masks are an array of objects."""
        given = self.coordinates
        return given if isinstance(given, np.ndarray) else _matrix(given.get_columns())

    @cached_property
    def bounds(self) -> np.ndarray:
        """(N, 4) the corners of the upright box around each shape."""
        return bounds_of(self.boxes, self.box_format)

    @property
    def tiles_as_taken(self) -> np.ndarray | None:
        """The public functions take them in the format of upright boxes."""
        if self.tiles is None or self.box_format not in UPRIGHT:
            return self.tiles
        return convert(self.tiles, "xyxy", self.box_format)

    def present(self) -> "Predictions":
        """Without the rows that have no shape, which the public functions would refuse."""
        return self if self.absent is None else replace(self.take(np.flatnonzero(~self.absent)), absent=None)

    def upright(self) -> "Predictions":
        """As corners, if these are polygons and all are upright rectangles."""
        may_be = self.box_format == "polygon" and not self.among_polygons
        if may_be and geometries().are_upright(self.boxes).all():
            return replace(self, coordinates=np.nan_to_num(self.bounds), box_format="xyxy")
        return self

    @cached_property
    def classes(self) -> np.ndarray | None:
        """(N,) int64 codes to pass as `classes`."""
        return None if self.class_labels is None else _codes([self.class_labels])

    @cached_property
    def groups(self) -> np.ndarray | None:
        """(N,) int64 codes to pass as `groups`."""
        return _codes(self.group_labels) if self.group_labels else None

    def models(self) -> tuple[np.ndarray, int]:
        """Each row's model, numbered from 0 in the order of their names; and how many there are."""
        if self.model_labels is None:
            raise InputError(
                "fusing needs each box's model: give one file a model, or name a", Option("model_column")
            )
        labels = labels_of(self.model_labels, self.place) if len(self) else self.model_labels
        models = labels.dtype
        if not isinstance(models, pl.Enum):  # which also knows the models that found nothing
            names = labels.unique().cast(pl.String).sort()
            numbers = names.cast(pl.Float64, strict=False)
            models = pl.Enum(names if numbers.has_nulls() else names[numbers.arg_sort()])
            labels = labels.cast(pl.String).cast(models)
        return _code(labels), len(models.categories)

    def take(self, rows: np.ndarray | slice) -> "Predictions":
        """These rows alone."""
        if not isinstance(rows, slice):
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows

        def part(values: Any) -> Any:
            return None if values is None else values[rows]

        return replace(
            self,
            coordinates=self.coordinates[rows] if isinstance(rows, slice) else self.boxes.take(rows, axis=0),
            scores=self.scores[rows],
            absent=part(self.absent),
            class_labels=part(self.class_labels),
            group_labels=[labels[rows] for labels in self.group_labels],
            tiles=part(self.tiles),
            model_labels=part(self.model_labels),
            place=lambda row: self.place(int(np.arange(len(self))[rows][row])),
        )

    def batches(self, size: int) -> list[slice]:
        """The rows cut between images, about `size` at a time; or all at once, if an image's lie apart."""
        whole = [slice(0, len(self))]
        if not self.group_labels or len(self) < 2 * size:
            return whole
        images = (
            self.group_labels[0] if len(self.group_labels) == 1 else pl.Series(self.groups)
        ).to_physical()
        if 4 * len(images.head(size).rle()) > size:
            return whole
        lengths, names = images.rle().struct.unnest()
        if names.n_unique() < len(names):
            return whole
        ends = lengths.cum_sum().to_numpy()
        cuts = np.unique([0, *ends[ends.searchsorted(np.arange(size, len(self), size))], len(self)])
        return [slice(int(start), int(stop)) for start, stop in pairwise(cuts)]

    def in_image(self, name: str) -> np.ndarray:
        """(N,) which rows have `name` in one of their image columns, with or without folder and suffix."""
        texts = [labels.cast(pl.String) for labels in self.group_labels]
        files = [text.str.replace(r"^.*[/\\]", "") for text in texts]
        for spellings in (texts, files, [file.str.replace(r"\.\w+$", "") for file in files]):
            rows = np.any([(text == name).to_numpy() for text in spellings], axis=0)
            if rows.any():
                return rows
        known = ", ".join(map(repr, texts[0].unique(maintain_order=True)[:5])) if texts else "none"
        raise InputError(f"there is no image {name!r}; the first names are {known}")

    def placing_errors(self) -> AbstractContextManager[None]:
        """Have an error about a row name that row's place instead."""
        return _placing_errors(self.place)


@contextmanager
def _placing_errors(place: Place) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise (error if error.row is None else error.at(place(error.row))) from None


def from_frame(frame: pl.DataFrame, columns: Columns, place: Place) -> Predictions:
    """Take the arrays out of `frame`, raising InputError at the first cell that is unusable."""
    coordinates, absent = _shapes(frame, columns, place)
    if absent is not None:  # these need no score or label either, so they borrow another row's
        if coordinates is not None:
            refuse_lone_boxes(frame, columns, absent, place)
        frame = frame[np.where(absent, absent.argmin(), np.arange(len(absent)))]
        if absent.all():
            frame = frame.with_columns(pl.lit(0.0).alias(name) for name in columns.numeric)
            if coordinates is None and len(columns.box) == 1:
                coordinates = np.zeros((len(frame), BOX_FORMATS[columns.box_format].columns))
    refuse_unrecognised(frame if absent is None else frame.filter(~absent), columns)
    refuse_turned_boxes(frame, columns, place)
    cells = [] if coordinates is not None else box_cells(frame, columns.box, columns.box_format, place)
    scores = pl.Series(np.ones(len(frame))) if columns.score is None else frame[columns.score]
    scores, *box = numbers_of([scores, *cells], place)
    return Predictions(
        coordinates=pl.DataFrame({str(at): axis for at, axis in enumerate(box)})
        if coordinates is None
        else coordinates,
        scores=scores.to_numpy(),
        box_format=columns.box_format,
        class_labels=None if columns.label is None else labels_of(frame[columns.label], place),
        group_labels=[labels_of(frame[name], place) for name in columns.groups],
        tiles=_matrix(numbers_of([frame[name] for name in columns.tile], place)) if columns.tile else None,
        model_labels=None if columns.model is None else frame[columns.model],
        place=place,
        absent=absent,
        groups_chosen=columns.groups_chosen,
    )


def _shapes(
    frame: pl.DataFrame, columns: Columns, place: Place
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The shapes and which rows have none, if a cell holds a whole shape rather than numbers."""
    column = frame[columns.box[0]]
    is_point = columns.box_format == "point" and len(columns.box) == 1
    if columns.box_format not in WHOLE and not (is_point and (kinds_of([column]) or not column.count())):
        return None, _without_detections(frame, columns)
    with _placing_errors(place):
        shapes, absent = read_shapes(column, columns.box_format)
    return shapes, absent if absent.any() else None


def _without_detections(frame: pl.DataFrame, columns: Columns) -> np.ndarray | None:
    """The rows with neither a box nor a score, which stand for an image in which nothing was found."""
    cells = [frame[name] for name in (*columns.box, columns.score or columns.box[0])]
    if not all(column.has_nulls() for column in cells):
        return None
    absent = np.all([column.is_null().to_numpy() for column in cells], axis=0)
    return absent if absent.any() else None


def boxes_of(frame: pl.DataFrame, box: Sequence[str], box_format: str, place: Place = str) -> np.ndarray:
    """The shapes in the columns `box`. A row that lacks its numbers has NaN."""
    columns = Columns(box_format, tuple(box), None, None, (), (), None)
    found = from_frame(frame[list(dict.fromkeys(box))], columns, place)
    if found.absent is None or found.boxes.ndim != 2:
        return found.boxes
    return np.where(found.absent[:, None], np.nan, found.boxes)


def concatenate(parts: Sequence[Predictions]) -> Predictions:
    """One model's predictions after another's. The parts must have the same kinds of columns."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)])

    def place(row: int) -> str:
        part = int(starts.searchsorted(row, side="right")) - 1
        return parts[part].place(row - int(starts[part]))

    def joined(labels: Sequence[pl.Series]) -> pl.Series:
        if any(column.dtype in (pl.String, pl.Categorical) for column in labels):  # one's 3 is another's 3.0
            labels = [column.cast(pl.String).str.replace(r"^(\d+)\.0+$", "$1") for column in labels]
        frames = [column.to_frame(labels[0].name) for column in labels]
        return pl.concat(frames, how="vertical_relaxed").to_series()

    models = pl.Series(list(map(str, range(len(parts)))))
    filled = [part for part in parts if len(part)] or parts[:1]  # an empty file may not show its columns
    classes = [part.class_labels for part in filled if part.class_labels is not None]
    tiles = [part.tiles for part in filled if part.tiles is not None]
    absent = np.concatenate([np.zeros(len(p), bool) if p.absent is None else p.absent for p in filled])
    return replace(
        filled[0],
        coordinates=np.concatenate([part.boxes for part in filled]),
        scores=np.concatenate([part.scores for part in filled]),
        class_labels=joined(classes) if classes else None,
        group_labels=[joined(labels) for labels in zip(*(part.group_labels for part in filled), strict=True)],
        tiles=np.concatenate(tiles) if len(tiles) == len(filled) else None,
        model_labels=models.cast(pl.Enum(models))[np.repeat(np.arange(len(parts)), np.diff(starts))],
        place=place,
        absent=absent if absent.any() else None,
    )


def _codes(labels: Sequence[pl.Series]) -> np.ndarray:
    """One integer a row, equal where all the labels are."""
    return reduce(join_labels, map(_code, labels))


def _code(column: pl.Series) -> np.ndarray:
    if column.dtype == pl.String:
        column = column.cast(pl.Categorical)
    column = column.to_physical()
    if not column.dtype.is_integer() or column.dtype == pl.Int128:
        column = column.rank("dense")
    return column.to_numpy().astype(np.int64, copy=False)


def _matrix(columns: list[pl.Series]) -> np.ndarray:
    return np.stack([column.to_numpy() for column in columns], axis=1)
