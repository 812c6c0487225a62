"""`nonmax tune`."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nonmax._api.methods import TUNED
from nonmax._core.errors import InputError, Option, Part
from nonmax.cli._job import hints_of, numbers, options_in, read_inputs
from nonmax.cli._options import Reading, Tune
from nonmax.cli._pictures import check_output, write_picture
from nonmax.cli._terminal import as_flag, printable, progress, say
from nonmax.tuning import Truth, Tuning, _tables, read_truth
from nonmax.tuning._sweep import SIGMAS, THRESHOLDS, sweep
from nonmax.tuning._trials import is_filtered_after

TRUTH_OPTIONS = "format", "columns", "layer", "box_format", "box_columns", "class_column", "group_columns"


def tune(options: Tune) -> None:
    if options.plot is not None:
        check_output(options.plot, options.truth, *options.inputs)
    category_ids = "sorted" if options.category_ids == "sorted" else _items(options.category_ids)
    thresholds = numbers(options.thresholds, "--thresholds") or THRESHOLDS
    sigmas = numbers(options.sigmas, "--sigmas") or SIGMAS
    methods, baseline, objective = _items(options.methods), options.baseline, options.objective.lower()
    with progress() as step:
        step(f"reading {options.truth}")
        truth = _truth(options)
        say(f"{options.truth}: {truth}")
        step("reading the predictions")
        sources = read_inputs(options, hints_of(options))
        table = _tables.in_scenes(sources, truth, options.shift, options.tile_size)
        given = _tables.candidates_in(table, sources)
        with _said_of_truth(), table.placing_errors():
            result = sweep(given, truth, category_ids, methods, thresholds, sigmas, baseline, objective, step)
    for warning in result.warnings:
        say(f"warning: {warning}")
    if options.json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
    else:
        command = _run_command(result, options, _tables.run_options(table, sources))
        print(
            result.table(), result.verdict(), f"{command}\n{result.recommended.call}", sep="\n\n", flush=True
        )
    if options.plot is not None:
        write_picture(result.plot(), options.plot)


def _truth(options: Tune) -> Truth:
    given = {name: getattr(options, f"truth_{name}") for name in TRUTH_OPTIONS}
    given |= {name: _items(text) for name, text in given.items() if name.endswith("columns")}
    if options.truth_group_columns == "":
        given["group_columns"] = []
    with _said_of_truth():
        return read_truth(options.truth, photos=options.photos, names=_items(options.names), **given)


@contextmanager
def _said_of_truth() -> Iterator[None]:
    """Have an error name the labels' own options: --truth-format for --format."""

    def renamed(part: Part) -> Part:
        if isinstance(part, Option) and part.name in TRUTH_OPTIONS:
            return part._replace(name=f"truth_{part.name}")
        return part

    try:
        yield
    except InputError as error:
        raise InputError(*map(renamed, error.parts)) from None


def _run_command(result: Tuning, reading: Reading, for_images: dict[str, Any]) -> str:
    """The `nonmax run` that gives the recommended setting's figures."""
    read = options_in(Reading, reading)
    inputs, shift, tile_size = list(map(str, read.pop("inputs"))), read.pop("shift"), read.pop("tile_size")
    trial, method = result.recommended, TUNED[result.recommended.method]
    given = read | {"shift": shift} | for_images
    if method.needs == "tiles" or shift:  # either takes tiles by scene
        given["tile_size"] = tile_size
    given |= dict(method.fixed) if method.function == "nms" else {"method": trial.method}
    given |= {"class_agnostic": method.class_agnostic, trial.parameter: trial.value}
    given |= {"weights": trial.weights, "conf_type": trial.conf_type}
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
    options = (
        Option(name, value) for name, value in given.items() if value is not None and value is not False
    )
    return printable(" ".join([shlex.join(["nonmax", "run", *inputs]), *map(as_flag, options)]))


def _items(text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",")]
