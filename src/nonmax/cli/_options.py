"""The options that several subcommands share."""

from typing import Annotated

from typer import Option

from nonmax._api.methods import METHODS
from nonmax._core.box_formats import BOX_FORMATS, METRICS
from nonmax._core.errors import InputError
from nonmax.cli._terminal import either

Iou = Annotated[
    float | None,
    Option("--iou", metavar="T", help="Remove boxes that overlap a kept one by more.  [default: 0.5]"),
]
Score = Annotated[float | None, Option("--score", metavar="S", help="Drop scores below this.")]
MaxDetections = Annotated[int | None, Option(metavar="K", help="Keep at most this many boxes an image.")]
Metric = Annotated[str | None, Option(metavar="NAME", help=f"The overlap: {either(METRICS)}.")]
ClassAgnostic = Annotated[bool, Option("--class-agnostic", help="Suppress across classes.")]

Method = Annotated[str, Option(metavar="NAME", help=f"{either(METHODS)}.")]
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
BoxFormat = Annotated[str | None, Option(metavar="NAME", help=f"{either(BOX_FORMATS)}.")]
BoxColumns = Annotated[
    str | None, Option(metavar="A,B,C,D", help="The box's columns, or one column of lists or shapes.")
]
ScoreColumn = Annotated[str | None, Option(metavar="NAME", help="The column of scores.")]
ClassColumn = Annotated[str | None, Option(metavar="NAME", help="The column of classes, or '' if none is.")]
GroupColumns = Annotated[
    str | None, Option(metavar="A,B", help="The column, or the columns together, that name each box's image.")
]
OneImage = Annotated[bool, Option("--one-image", help="All rows belong to one image or scene.")]


def numbers(text: str | None, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers with commas between, not {text!r}") from None


def names(text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")
