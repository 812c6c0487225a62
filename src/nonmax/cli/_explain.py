"""`nonmax explain`."""

from collections.abc import Iterator

import numpy as np
from rich.cells import cell_len

import nonmax
from nonmax._core.errors import InputError
from nonmax.cli._job import Job
from nonmax.cli._options import Explain
from nonmax.cli._terminal import printable


def explain(options: Explain) -> None:
    job = Job(options)
    for line in _aligned(_table(job, _chosen(job, options.image, options.line))):
        print(line)


def _chosen(job: Job, image: str | None, lines: list[int] | None) -> np.ndarray:
    chosen = np.ones(len(job.predictions), bool) if image is None else job.predictions.in_image(image)
    positions = job.places()[1]
    for line in lines or []:
        if line not in positions[chosen]:
            paths = " or ".join(str(source.path) for source in job.sources)
            raise InputError(f"{paths} has no box in {job.sources[0].unit} {line}")
    return chosen & np.isin(positions, lines) if lines else chosen


def _table(job: Job, chosen: np.ndarray) -> dict[str, list[str]]:
    """The columns to print."""
    predictions, (inputs, positions) = job.predictions, job.places()
    labels = [*predictions.group_labels, predictions.class_labels]
    if job.settings.method == "fuse" and len(job.sources) == 1:
        labels.append(predictions.model_labels)
    paths = [printable(str(path)) for path in job.options.inputs]
    table = {"input": [paths[number] for number in inputs[chosen]]} if inputs.any() else {}
    return table | {
        job.sources[0].unit: list(map(str, positions[chosen].tolist())),
        **{
            f"{column.name} ": [printable(str(label)) for label in column.filter(chosen)]
            for column in labels
            if column is not None
        },
        "score": [f"{score:.6g}" for score in predictions.scores[chosen].tolist()],
        "verdict": _verdicts(job, chosen, paths),
    }


def _verdicts(job: Job, chosen: np.ndarray, paths: list[str]) -> list[str]:
    """Only the images of the chosen boxes are worked through."""
    groups, absent = job.predictions.groups, job.predictions.absent
    wanted = np.ones(len(chosen), bool) if groups is None else np.isin(groups, groups[chosen])
    rows = np.flatnonzero(wanted if absent is None else wanted & ~absent)
    predictions, (inputs, positions) = job.predictions.take(rows), job.places()
    with predictions.placing_errors():
        explanation = nonmax.explain(predictions.boxes, predictions.scores, **job.arguments(rows))
    files = [f" of {path}" if len(paths) > 1 else "" for path in paths]
    places = zip(inputs[rows].tolist(), positions[rows].tolist(), strict=True)
    names = [f"{job.sources[0].unit} {position}{files[number]}" for number, position in places]
    verdicts = np.full(len(chosen), "kept: it has no shape to compare", object)
    verdicts[rows] = explanation.sentences(names)
    return verdicts[chosen].tolist()


def _aligned(table: dict[str, list[str]]) -> Iterator[str]:
    padded = []
    for title, cells in table.items():
        cells = [printable(title.strip()), *cells]
        widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        widest = max(widths)
        padded.append([cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)])
    return ("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))
