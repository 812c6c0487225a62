"""`nonmax tune`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nonmax._api.methods import TUNED
from nonmax._core import errors
from nonmax._core.errors import InputError
from nonmax.cli import _options as options
from nonmax.cli._pictures import check_output, write_picture
from nonmax.cli._terminal import printable, progress, say

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from nonmax.tables._predictions import Predictions
    from nonmax.tuning import Tuning

PredictionsPath = Annotated[
    Path, Argument(metavar="PREDICTIONS", help="A file or folder of boxes from before NMS.")
]
Truth = Annotated[Path, Argument(metavar="TRUTH", help="The labels, as a COCO annotation file.")]
Objective = Annotated[str, Option(metavar="NAME", help="What best means: map, ap50 or f1.")]
Baseline = Annotated[float, Option(metavar="T", help="The IoU threshold to beat: the one you use now.")]
Methods = Annotated[
    str | None,
    Option(metavar="A,B", help=f"Of {', '.join(TUNED)}.  [default: all]"),
]
Thresholds = Annotated[
    str | None, Option(metavar="A,B", help="IoU thresholds to try.  [default: 0.3 to 0.9]")
]
Sigmas = Annotated[str | None, Option(metavar="A,B", help="Sigmas to try.  [default: 0.1 to 1]")]
CategoryIds = Annotated[
    str | None,
    Option(
        metavar="A,B,C", help="The truth's category for class 0, 1, 2, ..., or 'sorted' for all in id order."
    ),
]
Plot = Annotated[Path | None, Option(metavar="PATH", help="Also write a chart of every setting.")]
Json = Annotated[bool, Option("--json", help="Print every setting's figures as JSON, in place of the table.")]


def tune(
    path: PredictionsPath,
    truth: Truth,
    objective: Objective = "map",
    baseline: Baseline = 0.5,
    methods: Methods = None,
    thresholds: Thresholds = None,
    sigmas: Sigmas = None,
    category_ids: CategoryIds = None,
    plot: Plot = None,
    as_json: Json = False,
    format: options.Format = None,
    box_format: options.BoxFormat = None,
    box_columns: options.BoxColumns = None,
    score_column: options.ScoreColumn = None,
    class_column: options.ClassColumn = None,
    group_columns: options.GroupColumns = None,
) -> None:
    """Find the method and threshold that score best against ground truth.

    Reports mAP, AP50 and the best F1, says whether the gain is noise, and ends with the call to paste.
    """
    import nonmax.tuning

    if plot is not None:
        check_output(plot)
    truth.stat()
    sweep: dict[str, Any] = {"objective": objective.lower(), "baseline": baseline, "methods": _items(methods)}
    sweep["category_ids"] = category_ids if category_ids == "sorted" else _items(category_ids)
    sweep |= _numbers("thresholds", thresholds) | _numbers("sigmas", sigmas)
    columns: dict[str, Any] = {
        "box_format": box_format,
        "box_columns": box_columns,
        "score_column": score_column,
        "class_column": class_column,
        "group_columns": group_columns,
    }
    with progress() as step:
        step(f"reading {path}")
        given = options.read(path, options.hints(**columns), format).predictions
        sweep["classes"] = None if given.class_labels is None else _labels(given.class_labels)
        with given.placing_errors():
            result = nonmax.tuning.tune(
                given.boxes,
                given.scores,
                truth,
                groups=_images(given),
                box_format=given.box_format,
                on_trial=step,
                **sweep,
            )
    reading = [str(path)]
    for name, value in (columns | {"format": format}).items():
        reading += [] if value is None else ["--" + name.replace("_", "-"), value]
    _report(result, reading, as_json)
    if plot is not None:
        write_picture(result.plot(), plot)


def _report(result: "Tuning", reading: list[str], as_json: bool) -> None:
    for warning in result.warnings:
        say(f"warning: {warning}")
    if as_json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
        return
    calls = _run_command(result, reading), result.recommended.call
    print(result.table(), result.verdict(), "\n".join(calls), sep="\n\n", flush=True)


def _run_command(result: "Tuning", reading: list[str]) -> str:
    """The `nonmax run` for the recommended setting. `reading` names the input."""
    trial = result.recommended
    words, method = ["nonmax", "run", *reading], TUNED[trial.method]
    if method.function != "nms":
        words += ["--method", trial.method]
    else:
        words += [word for name, value in method.fixed for word in (f"--{name}", value)]
        words += ["--class-agnostic"] * method.class_agnostic
    words += ["--sigma" if trial.parameter == "sigma" else "--iou", str(trial.value)]
    if result.objective == "f1":
        words += ["--score", str(trial.score_threshold)]
    return printable(shlex.join(words))


def _images(predictions: "Predictions") -> "np.ndarray":
    """Of the columns that name the image, one that does so alone."""
    import numpy as np

    count = 0 if predictions.groups is None else len(np.unique(predictions.groups))
    for column in sorted(predictions.group_labels, key=lambda column: column.name != "image_id"):
        if column.n_unique() == count:
            return _labels(column)
    raise InputError(
        "tuning needs one column with each box's image id or file name: name it with",
        errors.Option("group_columns"),
    )


def _labels(column: "pl.Series") -> "np.ndarray":
    """Whole numbers as such, even from a text file: they are compared much faster."""
    text = column.cast(str)
    numbers = text.cast(int, strict=False)
    return numbers.to_numpy() if numbers.cast(str).eq_missing(text).all() else text.to_numpy().astype(str)


def _items(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]


def _numbers(name: str, text: str | None) -> dict[str, list[float]]:
    try:
        return {} if text is None else {name: [float(item) for item in text.split(",")]}
    except ValueError:
        raise InputError(f"--{name} takes numbers with commas between, not {text!r}") from None
