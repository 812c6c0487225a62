"""The options and the help of each subcommand. Nothing slow is imported, so that `--help` is quick."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from typer import Argument, Option

from nonmax._api.methods import METHODS, TUNED
from nonmax._core.box_formats import BOX_FORMATS, METRICS

AS_FOR_PREDICTIONS = "As the option without truth-, for the labels."


def valued(metavar: str, help: str, default: Any = None, **limits: Any) -> Any:
    return Option(default, metavar=metavar, help=help, **limits)


def written(help: str, default: Path | None = None) -> Any:
    return Option(default, "--output", "-o", metavar="PATH", help=help)


def either(names: Iterable[str]) -> str:
    """For a help text: "a, b or c"."""
    *others, last = names
    return f"{', '.join(others)} or {last}"


@dataclass
class Reading:
    """How to read predictions."""

    inputs: list[Path] = Argument(
        metavar="INPUT...", help="A file, a folder or - for standard input. Each counts as a model."
    )
    shift: bool = Option(
        False, "--shift", help="Move boxes from each tile's own coordinates into the scene's."
    )
    tile_size: float | None = valued("PIXELS", "The side of tiles whose names give only their origin.")
    format: str | None = valued(
        "NAME",
        "If the file does not tell: csv, parquet, coco, jsonl, arrays, geojson, gpkg, shp, yolo,"
        " yolo-seg, yolo-pose, visdrone, mot, dota, voc or kitti.",
    )
    columns: str | None = valued(
        "A,B,...", "For text without a header, its fields: class,score,cx,cy,w,h. _ skips one."
    )
    layer: str | None = valued("NAME", "Of a GeoPackage.  [default: the one with scores]")
    box_format: str | None = valued("NAME", f"{either(BOX_FORMATS)}.")
    box_columns: str | None = valued("A,B,C,D", "The box's columns, or one column of lists or shapes.")
    score_column: str | None = valued("NAME", "The column of scores.")
    class_column: str | None = valued("NAME", "The column of classes, or '' if none is.")
    group_columns: str | None = valued(
        "A,B", "The column, or the columns together, that name each box's image."
    )
    one_image: bool = Option(False, "--one-image", help="All rows belong to one image or scene.")
    tile_columns: str | None = valued("A,B,C,D", "For stitch and join: the corners of each box's tile.")
    model_column: str | None = valued("NAME", "For fuse on one file: the column of models.")


@dataclass
class Suppressing(Reading):
    """And which method to run."""

    method: str = valued("NAME", f"{either(METHODS)}.", "nms")
    iou: float | None = valued("T", "Remove boxes that overlap a kept one by more.  [default: 0.5]")
    score: float | None = valued("S", "Drop scores below this.")
    class_agnostic: bool = Option(False, "--class-agnostic", help="Suppress across classes.")
    max_detections: int | None = valued("K", "Keep at most this many boxes an image.")
    metric: str | None = valued("NAME", f"The overlap: {either(METRICS)}.")
    sigma: float | None = valued("S", "For soft: the width of the decay.  [default: 0.5]")
    weights: str | None = valued("2,1", "For fuse: a weight for each model.")
    conf_type: str | None = valued("NAME", "For fuse: avg, max, box_and_model_avg or absent_model_aware_avg.")
    radius: float | None = valued("R", "For points: remove those this near a kept one.")
    sigmas: str | None = valued("A,B", "For keypoints: one sigma, or one each.  [default: COCO's]")


@dataclass
class Demo:
    """Run NMS on a real detector's candidates in four photos, and draw it.

    Needs no network or model: the photos and the boxes, by YOLOX-nano, come with nonmax.
    """

    output: Path = written("Where to write the picture.", Path("nonmax-demo.png"))
    iou: float = valued("T", "Remove boxes that overlap a kept one by more.", 0.5)
    score: float = valued("S", "Drop scores below this.", 0.25)


@dataclass
class Run(Suppressing):
    """Remove the duplicate boxes from a prediction file.

    Suppresses per image and class, and writes the surviving rows in input order, as they were. Compares
    polygons and masks where the file has them. Reads CSV, Parquet, JSON, GeoJSON, GeoPackage, shapefiles
    and text without a header, also as .gz. A folder of Parquet files runs on Dask, and may be larger
    than memory.
    """

    output: Path | None = written("Where to write; its suffix converts.  [default: standard output]")
    _: KW_ONLY
    scheduler: str | None = valued(
        "ADDRESS", "For a Parquet folder: your Dask cluster.  [default: a local one]"
    )
    workers: int | None = valued("N", "Of the local cluster.  [default: one a core, memory allowing]", min=1)
    worker_memory: str | None = valued("2GB", "For each worker of the local cluster.")


@dataclass
class Explain(Suppressing):
    """Say why each box of a prediction file is kept, removed, merged, fused, joined or decayed.

    Prints a table with a row a box, in input order. Its verdicts are those of `nonmax run`.
    """

    image: str | None = valued("NAME", "Only the boxes of this image.")
    line: list[int] | None = valued("N", "Only the box in this line, row or record. May repeat.")


@dataclass
class Plot(Suppressing):
    """Draw one image's shapes before and after NMS or another method, on its photo or a blank grid."""

    output: Path | None = written("Where to write.  [default: nonmax-plot.png or .gif]")
    image: str | None = valued("NAME", "Which image's boxes to draw.  [default: the first]")
    photo: Path | None = valued("PATH", "The photo, or a folder to find it in.  [default: beside INPUT]")
    region: str | None = valued("L,T,R,B", "Show only this part, in the boxes' coordinates.")
    extent: str | None = valued(
        "L,T,R,B", "The photo's edges in the boxes' coordinates, if it is not georeferenced."
    )
    animate: bool = Option(False, "--animate", help="Show the algorithm step by step.")
    names: str | None = valued("A,B,C", "What to call the classes 0, 1, 2, ...")
    size: int = valued("PIXELS", "The longer side of each panel.", 720)


@dataclass
class Tune(Reading):
    """Find the method and threshold that score best against ground truth.

    Reports mAP, AP50 and the best F1, says whether the gain is noise, and ends with the call to paste.
    With tiles it also tries stitch and join; with several inputs, fuse and each model alone.
    """

    truth: Path = Argument(
        metavar="TRUTH", help="The labels: COCO annotations, or any file or folder that run reads."
    )
    objective: str = valued("NAME", "What best means: map, ap50, f1 or count.", "map")
    baseline: float = valued("T", "The IoU threshold to beat: the one you use now.", 0.5)
    methods: str | None = valued("A,B", f"Of {', '.join(TUNED)}.  [default: all that apply]")
    thresholds: str | None = valued("A,B", "IoU thresholds to try.  [default: 0.3 to 0.9]")
    sigmas: str | None = valued("A,B", "Sigmas to try.  [default: 0.1 to 1]")
    category_ids: str | None = valued(
        "A,B,C", "The truth's category for class 0, 1, 2, ..., or 'sorted' for all in id order."
    )
    plot: Path | None = valued("PATH", "Also write a chart of every setting.")
    json: bool = Option(False, "--json", help="Print every setting's figures as JSON, in place of the table.")
    photos: Path | None = valued("PATH", "The photos' folder, for their sizes.  [default: YOLO's images]")
    names: str | None = valued("A,B,C", "Of the labels' classes 0, 1, 2, ...  [default: classes.txt]")
    truth_format: str | None = valued("TEXT", AS_FOR_PREDICTIONS)
    truth_columns: str | None = valued("TEXT", AS_FOR_PREDICTIONS)
    truth_layer: str | None = valued("TEXT", AS_FOR_PREDICTIONS)
    truth_box_format: str | None = valued("TEXT", AS_FOR_PREDICTIONS)
    truth_box_columns: str | None = valued("TEXT", AS_FOR_PREDICTIONS)
    truth_class_column: str | None = valued("TEXT", AS_FOR_PREDICTIONS)
    truth_group_columns: str | None = valued("TEXT", AS_FOR_PREDICTIONS)
