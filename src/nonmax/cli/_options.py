"""The options that several subcommands share, and reading predictions as they say."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nonmax._core.box_formats import BOX_FORMATS, METRICS
from nonmax._core.errors import InputError
from nonmax.cli._terminal import either, say

if TYPE_CHECKING:
    from nonmax.tables._columns import Hints
    from nonmax.tables._formats.source import Source

Input = Annotated[Path, Argument(metavar="INPUT", help="A file or folder of predictions.")]

Iou = Annotated[
    float | None,
    Option("--iou", metavar="T", help="Remove boxes that overlap a kept one by more.  [default: 0.5]"),
]
Score = Annotated[float | None, Option("--score", metavar="S", help="Drop scores below this.")]
MaxDetections = Annotated[int | None, Option(metavar="K", help="Keep at most this many boxes an image.")]
Metric = Annotated[str | None, Option(metavar="NAME", help=f"The overlap: {either(METRICS)}.")]
ClassAgnostic = Annotated[bool, Option("--class-agnostic", help="Suppress across classes.")]

Format = Annotated[
    str | None,
    Option(metavar="NAME", help="csv, parquet, coco, geojson, yolo, mot or dota, if the name does not tell."),
]
BoxFormat = Annotated[
    str | None,
    Option(metavar="NAME", help=f"{either(BOX_FORMATS)}."),
]
BoxColumns = Annotated[
    str | None, Option(metavar="A,B,C,D", help="The box's columns, or one column of lists.")
]
ScoreColumn = Annotated[str | None, Option(metavar="NAME", help="The column of scores.")]
ClassColumn = Annotated[str | None, Option(metavar="NAME", help="The column of classes.")]
GroupColumns = Annotated[
    str | None, Option(metavar="A,B", help="The column, or the columns together, that name each box's image.")
]
OneImage = Annotated[bool, Option("--one-image", help="All rows belong to one image or scene.")]


def hints(
    box_format: str | None = None,
    box_columns: str | None = None,
    score_column: str | None = None,
    class_column: str | None = None,
    group_columns: str | None = None,
    one_image: bool = False,
    tile_columns: str | None = None,
    model_column: str | None = None,
) -> "Hints":
    """What the column options say."""
    from nonmax.tables._columns import Hints

    if one_image and group_columns:
        raise InputError("--one-image and --group-columns contradict each other")
    groups = [] if one_image else _split(group_columns)
    return Hints(
        box_format,
        _split(box_columns),
        score_column,
        class_column,
        groups,
        _split(tile_columns),
        model_column,
    )


def read(path: Path, hints: "Hints | None" = None, format: str | None = None) -> "Source":
    """Read a file or folder, and say which columns were taken. The result's `predictions` are its arrays."""
    from nonmax.tables import _files as files

    source = files.read(path, hints, format)
    say(f"{path}: {source.columns}")
    return source


def _split(names: str | None) -> list[str] | None:
    return None if names is None else names.split(",")
