"""What `run`, `explain` and `plot` share: the inputs, how to read them, and the method."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nonmax._api.methods import METHODS
from nonmax._core import errors
from nonmax._core.box_formats import BOX_FORMATS, METRICS
from nonmax._core.errors import InputError
from nonmax.cli._options import names, numbers, valued
from nonmax.cli._terminal import either, say

if TYPE_CHECKING:
    import numpy as np

    from nonmax.tables._columns import Hints
    from nonmax.tables._formats.source import Source
    from nonmax.tables._methods import Settings
    from nonmax.tables._predictions import Predictions

Inputs = Annotated[
    list[Path],
    Argument(metavar="INPUT...", help="A file, a folder or - for standard input. Each counts as a model."),
]


@dataclass
class Reading:
    """The options that say how to read predictions."""

    inputs: Inputs
    shift: Annotated[
        bool, Option("--shift", help="Move boxes from each tile's own coordinates into the scene's.")
    ] = False
    tile_size: Annotated[
        float | None, valued("PIXELS", "The side of tiles whose names give only their origin.")
    ] = None
    format: Annotated[
        str | None,
        valued(
            "NAME",
            "If the file does not tell: csv, parquet, coco, jsonl, arrays, geojson, gpkg, shp, yolo,"
            " yolo-seg, yolo-pose, visdrone, mot, dota, voc or kitti.",
        ),
    ] = None
    columns: Annotated[
        str | None,
        valued("A,B,...", "For text without a header, its fields: class,score,cx,cy,w,h. _ skips one."),
    ] = None
    layer: Annotated[str | None, valued("NAME", "Of a GeoPackage.  [default: the one with scores]")] = None
    box_format: Annotated[str | None, valued("NAME", f"{either(BOX_FORMATS)}.")] = None
    box_columns: Annotated[
        str | None, valued("A,B,C,D", "The box's columns, or one column of lists or shapes.")
    ] = None
    score_column: Annotated[str | None, valued("NAME", "The column of scores.")] = None
    class_column: Annotated[str | None, valued("NAME", "The column of classes, or '' if none is.")] = None
    group_columns: Annotated[
        str | None, valued("A,B", "The column, or the columns together, that name each box's image.")
    ] = None
    one_image: Annotated[bool, Option("--one-image", help="All rows belong to one image or scene.")] = False
    tile_columns: Annotated[
        str | None, valued("A,B,C,D", "For stitch and join: the corners of each box's tile.")
    ] = None
    model_column: Annotated[str | None, valued("NAME", "For fuse on one file: the column of models.")] = None

    @property
    def hints(self) -> "Hints":
        from nonmax.tables._columns import Hints

        if self.one_image and self.group_columns:
            raise InputError("--one-image and --group-columns contradict each other")
        return Hints(
            box_format=self.box_format,
            box_columns=names(self.box_columns),
            score_column=self.score_column,
            class_column=self.class_column,
            group_columns=[] if self.one_image else names(self.group_columns),
            tile_columns=names(self.tile_columns),
            model_column=self.model_column,
            columns=names(self.columns),
            layer=self.layer,
        )

    @cached_property
    def sources(self) -> list["Source"]:
        """Read the inputs, and say which columns were taken."""
        from nonmax.tables import _files as files

        sources = []
        for path in self.inputs:
            sources.append(files.read(path, self.hints, self.format))
            say(str(sources[-1]))
        return sources


@dataclass
class Job(Reading):
    """With those that choose the method."""

    method: Annotated[str, valued("NAME", f"{either(METHODS)}.")] = "nms"
    iou: Annotated[
        float | None, valued("T", "Remove boxes that overlap a kept one by more.  [default: 0.5]")
    ] = None
    score: Annotated[float | None, valued("S", "Drop scores below this.")] = None
    class_agnostic: Annotated[bool, Option("--class-agnostic", help="Suppress across classes.")] = False
    max_detections: Annotated[int | None, valued("K", "Keep at most this many boxes an image.")] = None
    metric: Annotated[str | None, valued("NAME", f"The overlap: {either(METRICS)}.")] = None
    sigma: Annotated[float | None, valued("S", "For soft: the width of the decay.  [default: 0.5]")] = None
    weights: Annotated[str | None, valued("2,1", "For fuse: a weight for each model.")] = None
    conf_type: Annotated[
        str | None, valued("NAME", "For fuse: avg, max, box_and_model_avg or absent_model_aware_avg.")
    ] = None
    radius: Annotated[float | None, valued("R", "For points: remove those this near a kept one.")] = None
    sigmas: Annotated[
        str | None, valued("A,B", "For keypoints: one sigma, or one each.  [default: COCO's]")
    ] = None

    @cached_property
    def settings(self) -> "Settings":
        from nonmax.tables._methods import Settings

        own = {field.name: vars(self)[field.name] for field in fields(Settings) if field.name in vars(self)}
        own |= {name: numbers(own[name], f"--{name}") for name in ("weights", "sigmas")}
        return Settings(iou_threshold=self.iou, score_threshold=self.score, **own)

    @property
    def hints(self) -> "Hints":
        return self.settings.completing(super().hints)

    def combined(self) -> "Predictions":
        """All the inputs, one after another."""
        from nonmax.tables import _files as files

        if not METHODS[self.settings.method].needs:  # else the inputs are models, or tiles
            files.refuse_unrelated(self.sources)
        return files.combined(self.sources)

    @cached_property
    def predictions(self) -> "Predictions":
        """As `run` gives them to the method: all inputs together, in their scene's coordinates."""
        from nonmax.tables._methods import as_taken

        predictions = as_taken(self.combined(), self.settings)[1]
        if predictions.box_format == "keypoints":
            raise InputError(
                "poses cannot be explained or drawn: name their boxes with", errors.Option("box_columns")
            )
        if predictions.box_format != "point" and not METHODS[self.method].accepts(predictions.box_format):
            raise InputError(
                errors.Option("method", self.method), f"is not for the shape {predictions.box_format}"
            )
        return predictions

    def arguments(self, rows: "np.ndarray") -> dict[str, Any]:
        """Those of `explain`, for these rows."""
        arguments = self.settings.arguments(self.predictions) | {"method": self.method}
        if self.radius is not None:
            arguments["radius"] = self.radius
        by_row = arguments.keys() & {"classes", "groups", "tiles", "models"}
        return arguments | {name: arguments[name][rows] for name in by_row}

    def places(self) -> tuple["np.ndarray", "np.ndarray"]:
        """Each row's input, and its line or record there."""
        import numpy as np

        positions = [source.positions() for source in self.sources]
        return np.repeat(np.arange(len(positions)), list(map(len, positions))), np.concatenate(positions)


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of the command's first parameter, a dataclass, as parameters of its own."""
    first, *own = inspect.signature(command).parameters.values()
    inputs, *shared = inspect.signature(first.annotation).parameters.values()

    def wrapper(**given: Any) -> None:
        command(first.annotation(**{each.name: given.pop(each.name) for each in (inputs, *shared)}), **given)

    # The help lists the method's options before those of reading, and keyword-only ones last.
    shared.sort(key=lambda each: each.name in inspect.signature(Reading).parameters)
    parameters = sorted([inputs, *own, *shared], key=lambda each: each.kind)
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
    return wrapper
