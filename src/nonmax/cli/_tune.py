"""`nonmax tune`."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nonmax._api.methods import TUNED
from nonmax._core import errors
from nonmax._core.errors import InputError
from nonmax.cli import _options as options
from nonmax.cli._job import Reading, with_shared_options
from nonmax.cli._pictures import check_output, write_picture
from nonmax.cli._terminal import printable, progress, say

if TYPE_CHECKING:
    from nonmax.tuning import Tuning

TRUTH_OPTIONS = "format", "columns", "layer", "box_format", "box_columns", "class_column", "group_columns"

TruthPath = Annotated[
    Path,
    Argument(metavar="TRUTH", help="The labels: COCO annotations, or any file or folder that run reads."),
]
Objective = Annotated[str, Option(metavar="NAME", help="What best means: map, ap50, f1 or count.")]
Baseline = Annotated[float, Option(metavar="T", help="The IoU threshold to beat: the one you use now.")]
Methods = Annotated[
    str | None,
    Option(metavar="A,B", help=f"Of {', '.join(TUNED)}.  [default: all that apply]"),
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
Photos = Annotated[
    Path | None,
    Option(metavar="PATH", help="The photos' folder, for their sizes.  [default: YOLO's images]"),
]
Names = Annotated[
    str | None, Option(metavar="A,B,C", help="Of the labels' classes 0, 1, 2, ...  [default: classes.txt]")
]
OfTruth = Annotated[str | None, Option(metavar="TEXT", help="As the option without truth-, for the labels.")]


@with_shared_options
def tune(
    reading: Reading,
    truth: TruthPath,
    objective: Objective = "map",
    baseline: Baseline = 0.5,
    methods: Methods = None,
    thresholds: Thresholds = None,
    sigmas: Sigmas = None,
    category_ids: CategoryIds = None,
    plot: Plot = None,
    as_json: Json = False,
    photos: Photos = None,
    names: Names = None,
    truth_format: OfTruth = None,
    truth_columns: OfTruth = None,
    truth_layer: OfTruth = None,
    truth_box_format: OfTruth = None,
    truth_box_columns: OfTruth = None,
    truth_class_column: OfTruth = None,
    truth_group_columns: OfTruth = None,
) -> None:
    """Find the method and threshold that score best against ground truth.

    Reports mAP, AP50 and the best F1, says whether the gain is noise, and ends with the call to paste.
    With tiles it also tries stitch and join; with several inputs, fuse and each model alone.
    """
    from nonmax.tuning import _sweep, _tables, read_truth

    if plot is not None:
        check_output(plot, truth, *reading.inputs)
    chosen: dict[str, Any] = {"objective": objective.lower(), "baseline": baseline}
    chosen["category_ids"] = category_ids if category_ids == "sorted" else _items(category_ids)
    for name, text in ("thresholds", thresholds), ("sigmas", sigmas):
        chosen |= {} if text is None else {name: options.numbers(text, f"--{name}")}
    with progress() as step:
        step(f"reading {truth}")
        with _said_of_truth():
            labels = read_truth(
                truth,
                photos=photos,
                names=_items(names),
                format=truth_format,
                columns=_items(truth_columns),
                layer=truth_layer,
                box_format=truth_box_format,
                box_columns=_items(truth_box_columns),
                class_column=truth_class_column,
                group_columns=[] if truth_group_columns == "" else _items(truth_group_columns),
            )
        say(f"{truth}: {labels}")
        step("reading the predictions")
        table = _tables.in_scenes(reading.sources, labels, reading.shift, reading.tile_size)
        given = _tables.candidates_in(table, reading.sources)
        with _said_of_truth(), table.placing_errors():
            result = _sweep.sweep(given, labels, methods=_items(methods), on_trial=step, **chosen)
    for warning in result.warnings:
        say(f"warning: {warning}")
    if as_json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
    else:
        command = _run_command(result, reading, _tables.run_options(table, reading.sources))
        print(
            result.table(), result.verdict(), f"{command}\n{result.recommended.call}", sep="\n\n", flush=True
        )
    if plot is not None:
        write_picture(result.plot(), plot)


@contextmanager
def _said_of_truth() -> Iterator[None]:
    """Have an error name the labels' own options: --truth-format for --format."""

    def renamed(part: errors.Part) -> errors.Part:
        if isinstance(part, errors.Option) and part.name in TRUTH_OPTIONS:
            return part._replace(name=f"truth_{part.name}")
        return part

    try:
        yield
    except InputError as error:
        raise InputError(*map(renamed, error.parts)) from None


def _run_command(result: "Tuning", reading: Reading, for_images: dict[str, Any]) -> str:
    """The `nonmax run` that gives the recommended setting's figures."""
    from nonmax.tuning._trials import is_filtered_after

    trial, inputs = result.recommended, list(map(str, reading.inputs))
    method = TUNED[trial.method]
    read = {field.name: getattr(reading, field.name) for field in fields(reading)[1:]}
    shift, tile_size = read.pop("shift"), read.pop("tile_size")
    given = read | {"shift": shift} | for_images
    if method.needs == "tiles" or shift:  # either takes tiles by scene
        given["tile_size"] = tile_size
    given |= dict(method.fixed) if method.function == "nms" else {"method": trial.method}
    given |= {
        "class_agnostic": method.class_agnostic,
        "sigma" if trial.parameter == "sigma" else "iou": trial.value,
        "weights": trial.weights and ",".join(map(str, trial.weights)),
        "conf_type": trial.conf_type,
    }
    score = {"score": trial.score_threshold} if result.objective in ("f1", "count") else {}
    if score and is_filtered_after(trial.method):
        first = reading.inputs[0]
        between = f"nonmax-{trial.method}" + "".join(first.suffixes[-1 - (first.suffix == ".gz") :])
        return f"{_run(inputs, given | {'output': between})} && {_run([between], read | {'iou': 1} | score)}"
    if trial.model is None or len(inputs) > 1:
        return _run(inputs if trial.model is None else [trial.model], given | score)
    # `run` cannot pick one model's rows, so this is no command to paste.
    return printable(f"# with only the rows of model {trial.model!r} in FILE: ") + _run(
        ["FILE"], given | score
    )


def _run(inputs: list[str], given: dict[str, Any]) -> str:
    words = ["nonmax", "run", *inputs]
    for name, value in given.items():
        if value is not None and value is not False:
            words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return printable(shlex.join(words))


def _items(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]
