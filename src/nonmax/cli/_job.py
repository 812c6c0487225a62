"""What the subcommands that take predictions share: reading the inputs, and the method."""

from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from nonmax._api.methods import METHODS
from nonmax._core.errors import InputError, Option
from nonmax.cli._options import Reading, Suppressing
from nonmax.cli._terminal import say
from nonmax.tables import _files as files
from nonmax.tables._columns import Hints
from nonmax.tables._formats.source import Source
from nonmax.tables._methods import Settings, as_taken
from nonmax.tables._predictions import Predictions


def numbers(text: str | None, flag: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers with commas between, not {text!r}") from None


def options_in(kind: type, options: Reading) -> dict[str, Any]:
    """Those that are fields of the dataclass `kind`."""
    return {field.name: vars(options)[field.name] for field in fields(kind) if field.name in vars(options)}


def hints_of(options: Reading) -> Hints:
    if options.one_image and options.group_columns:
        raise InputError("--one-image and --group-columns contradict each other")
    given = {name: text for name, text in options_in(Hints, options).items() if text is not None}
    given |= {name: text.split(",") for name, text in given.items() if name.endswith("columns")}
    if options.one_image:
        given["group_columns"] = []
    return Hints(**given)


def read_inputs(options: Reading, hints: Hints) -> list[Source]:
    """Also says which columns were taken."""
    sources = []
    for path in options.inputs:
        sources.append(files.read(path, hints, options.format))
        say(str(sources[-1]))
    return sources


class Job:
    """A method and its inputs, which are read when first needed."""

    def __init__(self, options: Suppressing) -> None:
        given = options_in(Settings, options)
        given |= {name: numbers(given[name], f"--{name}") for name in ("weights", "sigmas")}
        self.settings = Settings(iou_threshold=options.iou, score_threshold=options.score, **given)
        self.options, self.hints = options, self.settings.completing(hints_of(options))

    @cached_property
    def sources(self) -> list[Source]:
        return read_inputs(self.options, self.hints)

    def combined(self) -> Predictions:
        """All the inputs, one after another."""
        if not METHODS[self.settings.method].needs:  # else the inputs are models, or tiles
            files.refuse_unrelated(self.sources)
        return files.combined(self.sources)

    @cached_property
    def predictions(self) -> Predictions:
        """As `run` gives them to the method: all inputs together, in their scene's coordinates."""
        predictions, method = as_taken(self.combined(), self.settings)[1], self.settings.method
        if predictions.box_format == "keypoints":
            raise InputError(
                "poses cannot be explained or drawn: name their boxes with", Option("box_columns")
            )
        if predictions.box_format != "point" and not METHODS[method].accepts(predictions.box_format):
            raise InputError(Option("method", method), f"is not for the shape {predictions.box_format}")
        return predictions

    def arguments(self, rows: np.ndarray) -> dict[str, Any]:
        """Those of `explain`, for these rows."""
        arguments = self.settings.arguments(self.predictions)
        arguments |= {"method": self.settings.method, "radius": self.settings.radius}
        by_row = arguments.keys() & {"classes", "groups", "tiles", "models"}
        return arguments | {name: arguments[name][rows] for name in by_row}

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's input, and its line or record there."""
        positions = [source.positions() for source in self.sources]
        return np.repeat(np.arange(len(positions)), list(map(len, positions))), np.concatenate(positions)
