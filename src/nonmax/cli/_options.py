"""The options that several subcommands share, and reading predictions as they say."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nonmax._api.methods import METHODS
from nonmax._core.box_formats import BOX_FORMATS, METRICS
from nonmax._core.errors import InputError
from nonmax.cli._terminal import either, say

if TYPE_CHECKING:
    from nonmax.tables._columns import Hints
    from nonmax.tables._formats.source import Source

Input = Annotated[
    Path, Argument(metavar="INPUT", help="A file or folder of predictions, or - for standard input.")
]

Iou = Annotated[
    float | None,
    Option("--iou", metavar="T", help="Remove boxes that overlap a kept one by more.  [default: 0.5]"),
]
Score = Annotated[float | None, Option("--score", metavar="S", help="Drop scores below this.")]
MaxDetections = Annotated[int | None, Option(metavar="K", help="Keep at most this many boxes an image.")]
Metric = Annotated[str | None, Option(metavar="NAME", help=f"The overlap: {either(METRICS)}.")]
ClassAgnostic = Annotated[bool, Option("--class-agnostic", help="Suppress across classes.")]

Method = Annotated[
    str,
    Option(metavar="NAME", help=f"{either(METHODS)}."),
]
Sigma = Annotated[float | None, Option(metavar="S", help="For soft: the width of the decay.  [default: 0.5]")]
Weights = Annotated[str | None, Option(metavar="2,1", help="For fuse: a weight for each model.")]
ConfType = Annotated[
    str | None,
    Option(metavar="NAME", help="For fuse: avg, max, box_and_model_avg or absent_model_aware_avg."),
]
TileColumns = Annotated[
    str | None, Option(metavar="A,B,C,D", help="For stitch and join: the corners of each box's tile.")
]
ModelColumn = Annotated[
    str | None, Option(metavar="NAME", help="For fuse on one file: the column of models.")
]
Radius = Annotated[float | None, Option(metavar="R", help="For points: remove those this near a kept one.")]
Sigmas = Annotated[
    str | None, Option(metavar="A,B", help="For keypoints: one sigma, or one each.  [default: COCO's]")
]
Shift = Annotated[
    bool, Option("--shift", help="Move boxes from each tile's own coordinates into the scene's.")
]
TileSize = Annotated[
    float | None, Option(metavar="PIXELS", help="The side of tiles whose names give only their origin.")
]

Format = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="If the file does not tell: csv, parquet, coco, jsonl, arrays, geojson, yolo, yolo-seg,"
        " yolo-pose, visdrone, mot, dota, voc or kitti.",
    ),
]
Columns = Annotated[
    str | None,
    Option(
        metavar="A,B,...", help="For text without a header, its fields: class,score,cx,cy,w,h. _ skips one."
    ),
]
Layer = Annotated[str | None, Option(metavar="NAME", help="Of a GeoPackage.  [default: the one with scores]")]
BoxFormat = Annotated[
    str | None,
    Option(metavar="NAME", help=f"{either(BOX_FORMATS)}."),
]
BoxColumns = Annotated[
    str | None, Option(metavar="A,B,C,D", help="The box's columns, or one column of lists or shapes.")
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
    columns: str | None = None,
    radius: float | None = None,
    scored: bool = True,
    layer: str | None = None,
) -> "Hints":
    """What the column options say."""
    from nonmax.tables._columns import Hints

    if one_image and group_columns:
        raise InputError("--one-image and --group-columns contradict each other")
    groups = [] if one_image else _split(group_columns)
    return Hints(
        box_format or ("point" if radius is not None else None),
        _split(box_columns),
        score_column,
        class_column,
        groups,
        _split(tile_columns),
        model_column,
        _split(columns),
        layer,
        scored,
    )


def read(path: Path, hints: "Hints | None" = None, format: str | None = None) -> "Source":
    """Read a file or folder, and say which columns were taken. The result's `predictions` are its arrays."""
    from nonmax.tables import _files as files

    source = files.read(path, hints, format)
    say(str(source))
    return source


def numbers(text: str | None, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers with commas between, not {text!r}") from None


def _split(names: str | None) -> list[str] | None:
    return None if names is None else names.split(",")
