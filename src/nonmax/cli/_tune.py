"""`nonmax tune`."""

import json
import shlex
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
    from nonmax.tuning import Trial, Truth, Tuning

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
    from nonmax.tuning import _sweep, _tables

    if plot is not None:
        check_output(plot, truth, *reading.inputs)
    chosen: dict[str, Any] = {
        "objective": objective.lower(),
        "baseline": baseline,
        "methods": _items(methods),
    }
    chosen["category_ids"] = category_ids if category_ids == "sorted" else _items(category_ids)
    for name, text in ("thresholds", thresholds), ("sigmas", sigmas):
        chosen |= {} if text is None else {name: options.numbers(text, f"--{name}")}
    with progress() as step:
        step(f"reading {truth}")
        labels = _read_truth(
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
        step("reading the predictions")
        table = _tables.in_scenes(reading.sources, labels, reading.shift, reading.tile_size)
        given = _tables.candidates_in(table, reading.sources)
        with table.placing_errors():
            result = _sweep.sweep(given, labels, on_trial=step, **chosen)
    _report(result, reading, as_json)
    if plot is not None:
        write_picture(result.plot(), plot)


def _read_truth(path: Path, **hints: Any) -> "Truth":
    from nonmax.tuning import read_truth

    def for_truth(part: errors.Part) -> errors.Part:
        if not isinstance(part, errors.Option) or part.name in ("photos", "names") or part.name not in hints:
            return part
        return errors.Option(f"truth_{part.name}", part.value)

    try:
        truth = read_truth(path, **hints)
    except InputError as error:
        raise InputError(*map(for_truth, error.parts)) from None
    say(f"{path}: {truth}")
    return truth


def _report(result: "Tuning", reading: Reading, as_json: bool) -> None:
    for warning in result.warnings:
        say(f"warning: {warning}")
    if as_json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
        return
    trial = result.recommended
    calls = _run_command(trial, reading, result.objective in ("f1", "count")), trial.call
    print(result.table(), result.verdict(), "\n".join(calls), sep="\n\n", flush=True)


def _run_command(trial: "Trial", reading: Reading, with_score: bool) -> str:
    """The `nonmax run` for a setting."""
    from nonmax.tuning._trials import is_filtered_after

    method, inputs = TUNED[trial.method], list(map(str, reading.inputs))
    read = {field.name: getattr(reading, field.name) for field in fields(reading)[1:]}
    tiling = {"shift": read.pop("shift"), "tile_size": read.pop("tile_size")}
    given = read | (tiling if method.needs == "tiles" else {"shift": reading.shift})
    given |= dict(method.fixed) if method.function == "nms" else {"method": trial.method}
    given |= {
        "class_agnostic": method.class_agnostic,
        "sigma" if trial.parameter == "sigma" else "iou": trial.value,
        "weights": trial.weights and ",".join(map(str, trial.weights)),
        "conf_type": trial.conf_type,
    }
    score = {"score": trial.score_threshold} if with_score else {}
    if score and is_filtered_after(trial.method):
        first = reading.inputs[0]
        between = f"nonmax-{trial.method}" + "".join(first.suffixes[-1 - (first.suffix == ".gz") :])
        return f"{_run(inputs, given | {'output': between})} && {_run([between], read | {'iou': 1} | score)}"
    if trial.model is None or len(inputs) > 1:
        return _run(inputs if trial.model is None else [trial.model], given | score)
    return _run(inputs, given | score) + printable(f"  # on a file with only the rows of {trial.model!r}")


def _run(inputs: list[str], given: dict[str, Any]) -> str:
    words = ["nonmax", "run", *inputs]
    for name, value in given.items():
        if value is not None and value is not False:
            words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return printable(shlex.join(words))


def _items(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]
