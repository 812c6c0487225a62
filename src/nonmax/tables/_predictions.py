"""From a table's cells to the engine's arrays."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import InputError, Option, Row
from nonmax._core.labels import join_labels
from nonmax.tables._columns import Columns, looks_like_images, refuse_unrecognised_images

Place = Callable[[int], str]  # where a row is, for messages: "boxes.csv, line 7"


@dataclass(frozen=True, eq=False)
class Predictions:
    """N boxes, in the order of their table.

    Attributes:
        coordinates: the columns of `boxes`.
        scores: (N,).
        class_labels: each row's class as the table has it (text, in a text file), or None.
        group_labels: the columns that together name each row's image; none if there is one image.
        tiles: (N, 4) the corners of each row's tile, or None.
        model_labels: the model that made each row, or None.
        place: says where a row is.
    """

    coordinates: pl.DataFrame
    scores: np.ndarray
    box_format: str
    class_labels: pl.Series | None
    group_labels: list[pl.Series]
    tiles: np.ndarray | None
    model_labels: pl.Series | None
    place: Place

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(N, 4), or as many columns as `box_format` has."""
        return _matrix(self.coordinates.get_columns())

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
        labels = _labels(self.model_labels, self.place) if len(self) else self.model_labels
        if isinstance(labels.dtype, pl.Enum):  # which also knows the models that found nothing
            return _code(labels), len(labels.dtype.categories)
        numbers = labels.cast(pl.String).cast(pl.Float64, strict=False)
        ranks = (labels.cast(pl.String) if numbers.has_nulls() else numbers).rank("dense")
        return _code(ranks) - 1, ranks.n_unique()

    def take(self, rows: np.ndarray | slice) -> "Predictions":
        """These rows alone."""

        def part(values: Any) -> Any:
            return None if values is None else values[rows]

        return Predictions(
            coordinates=self.coordinates[rows],
            scores=self.scores[rows],
            box_format=self.box_format,
            class_labels=part(self.class_labels),
            group_labels=[labels[rows] for labels in self.group_labels],
            tiles=part(self.tiles),
            model_labels=part(self.model_labels),
            place=lambda row: self.place(int(np.arange(len(self))[rows][row])),
        )

    def stretches(self, size: int) -> list[slice]:
        """The rows cut between images, about `size` at a time. One stretch if an image's rows lie apart."""
        if not self.group_labels or len(self) < 2 * size:
            return [slice(0, len(self))]
        images = self.group_labels[0] if len(self.group_labels) == 1 else pl.Series(self.groups)
        lengths, names = images.to_physical().rle().struct.unnest()
        if 4 * len(names) > len(self) or names.n_unique() < len(names):
            return [slice(0, len(self))]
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

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Have an error about a row name that row's place instead."""
        try:
            yield
        except InputError as error:
            raise (error if error.row is None else error.at(self.place(error.row))) from None


def from_frame(frame: pl.DataFrame, columns: Columns, place: Place) -> Predictions:
    """Take the arrays out of `frame`, raising ValueError at the first cell that is unusable."""
    refuse_unrecognised_images(columns, lambda name: looks_like_images(frame[name], frame, columns))
    scores, *box = _numbers([frame[columns.score], *_box_cells(frame, columns, place)], place)
    return Predictions(
        coordinates=pl.DataFrame(box),
        scores=scores.to_numpy(),
        box_format=columns.box_format,
        class_labels=None if columns.label is None else _labels(frame[columns.label], place),
        group_labels=[_labels(frame[name], place) for name in columns.groups],
        tiles=_matrix(_numbers([frame[name] for name in columns.tile], place)) if columns.tile else None,
        model_labels=None if columns.model is None else frame[columns.model],
        place=place,
    )


def boxes_of(frame: pl.DataFrame, columns: Columns, place: Place) -> np.ndarray:
    return _matrix(_numbers(_box_cells(frame, columns, place), place))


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
        return pl.concat([column.to_frame("label") for column in labels], how="vertical_relaxed").to_series()

    models = pl.Series(list(map(str, range(len(parts)))))
    filled = [part for part in parts if len(part)] or parts[:1]  # an empty file may not show its columns
    classes = [part.class_labels for part in filled if part.class_labels is not None]
    tiles = [part.tiles for part in filled if part.tiles is not None]
    return Predictions(
        coordinates=pl.concat([part.coordinates for part in filled], how="vertical_relaxed"),
        scores=np.concatenate([part.scores for part in filled]),
        box_format=filled[0].box_format,
        class_labels=joined(classes) if classes else None,
        group_labels=[joined(labels) for labels in zip(*(part.group_labels for part in filled), strict=True)],
        tiles=np.concatenate(tiles) if len(tiles) == len(filled) else None,
        model_labels=models.cast(pl.Enum(models))[np.repeat(np.arange(len(parts)), np.diff(starts))],
        place=place,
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


def _labels(column: pl.Series, place: Place) -> pl.Series:
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if column.null_count() == len(column):  # a column that its writer never fills
        return column.cast(pl.String).fill_null("")
    refuse(column.is_null(), place, lambda row: f"{column.name} is empty")
    return column


def _box_cells(frame: pl.DataFrame, columns: Columns, place: Place) -> list[pl.Series]:
    """A column a coordinate, also out of one column of lists or of text such as "[10, 20, 30, 40]"."""
    if len(columns.box) > 1:
        return [frame[name] for name in columns.box]
    column, width = frame[columns.box[0]], BOX_FORMATS[columns.box_format].columns
    if column.is_empty():
        return [pl.Series(dtype=pl.Float64)] * width
    if column.dtype in (pl.String, pl.Null):
        lists = column.cast(pl.String).str.extract_all(r'[^\s,;"\[\]()]+')
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column.cast(pl.List(column.dtype.inner))
    else:
        raise InputError(f"{column.name} holds {column.dtype}, not lists of {width} numbers")
    sizes = lists.list.len().fill_null(0)
    refuse(sizes != width, place, lambda row: f"{column.name} has {sizes[row]} numbers, not {width}")
    return [lists.list.get(index) for index in range(width)]


def _numbers(cells: list[pl.Series], place: Place) -> list[pl.Series]:
    """The columns as floats. Text may have spaces around it, and decimal commas throughout."""
    for column in cells:
        if not (column.dtype.is_numeric() or column.dtype in (pl.String, pl.Null)):
            raise InputError(f"{column.name} holds {column.dtype}, not numbers")
    numbers = _floats(cells)
    if not any(column.has_nulls() for column in numbers):
        return numbers
    texts = [column.cast(pl.String).str.strip_chars() for column in cells]
    written = pl.concat(
        [text for text, column in zip(texts, cells, strict=True) if column.dtype == pl.String] or texts
    )
    commas = written.filter(written.str.contains(",", literal=True))
    could_be_thousands = commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all()
    mixed = not commas.is_empty() and written.str.contains(".", literal=True).any()
    if not could_be_thousands and not mixed:
        texts = [text.str.replace(",", ".", literal=True) for text in texts]
    numbers = _floats(
        [text if cell.dtype == pl.String else cell for text, cell in zip(texts, cells, strict=True)]
    )
    bad = [
        (int(column.is_null().arg_true()[0]), index)
        for index, column in enumerate(numbers)
        if column.has_nulls()
    ]
    if bad:
        row, index = min(bad)
        raise InputError(_not_a_number(cells[index].name, texts[index][row]), Row(row)).at(place(row))
    return numbers


def _not_a_number(name: str, text: str | None) -> str:
    if not text:
        return f"{name} is empty"
    if re.fullmatch(r"-?[\d.]*,[\d.,]*", text):
        return f"{name} is {text!r}, which is ambiguous here: use one decimal mark and no thousands separator"
    return f"{name} is {text[:40]!r}, not a number"


def _floats(cells: list[pl.Series]) -> list[pl.Series]:
    # As one query, the columns are parsed in parallel.
    frame = pl.DataFrame({str(index): column for index, column in enumerate(cells)})
    return frame.with_columns(pl.exclude(pl.Float16, pl.Float32).cast(pl.Float64, strict=False)).get_columns()


def _matrix(columns: list[pl.Series]) -> np.ndarray:
    return np.stack([column.to_numpy() for column in columns], axis=1)


def refuse(bad: pl.Series, place: Place, cause: Callable[[int], str]) -> None:
    """Raise the error of the first bad row, if there is one."""
    if bad.any():
        row = int(bad.arg_true()[0])
        raise InputError(cause(row), Row(row)).at(place(row))
