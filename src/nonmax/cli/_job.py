"""What `run`, `explain` and `plot` share: the inputs, how to read them, and the method."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from nonmax._api.methods import METHODS
from nonmax._core import errors
from nonmax._core.errors import InputError
from nonmax.cli import _options as options
from nonmax.cli._terminal import say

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
    shift: options.Shift = False
    tile_size: options.TileSize = None
    format: options.Format = None
    columns: options.Columns = None
    layer: options.Layer = None
    box_format: options.BoxFormat = None
    box_columns: options.BoxColumns = None
    score_column: options.ScoreColumn = None
    class_column: options.ClassColumn = None
    group_columns: options.GroupColumns = None
    one_image: options.OneImage = False
    tile_columns: options.TileColumns = None
    model_column: options.ModelColumn = None

    @cached_property
    def hints(self) -> "Hints":
        from nonmax.tables._columns import Hints

        if self.one_image and self.group_columns:
            raise InputError("--one-image and --group-columns contradict each other")
        return Hints(
            box_format=self.box_format or ("point" if vars(self).get("radius") is not None else None),
            box_columns=options.names(self.box_columns),
            score_column=self.score_column,
            class_column=self.class_column,
            group_columns=[] if self.one_image else options.names(self.group_columns),
            tile_columns=options.names(self.tile_columns),
            model_column=self.model_column,
            columns=options.names(self.columns),
            layer=self.layer,
            class_agnostic=vars(self).get("class_agnostic", False),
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

    method: options.Method = "nms"
    iou: options.Iou = None
    score: options.Score = None
    class_agnostic: options.ClassAgnostic = False
    max_detections: options.MaxDetections = None
    metric: options.Metric = None
    sigma: options.Sigma = None
    weights: options.Weights = None
    conf_type: options.ConfType = None
    radius: options.Radius = None
    sigmas: options.Sigmas = None

    @cached_property
    def settings(self) -> "Settings":
        from nonmax.tables._methods import Settings

        own = {field.name: vars(self)[field.name] for field in fields(Settings) if field.name in vars(self)}
        own |= {name: options.numbers(own[name], f"--{name}") for name in ("weights", "sigmas")}
        return Settings(iou_threshold=self.iou, score_threshold=self.score, **own)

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
