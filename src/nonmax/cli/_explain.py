"""`nonmax explain`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nonmax._core.errors import InputError
from nonmax.cli._job import Job, with_shared_options
from nonmax.cli._terminal import printable

if TYPE_CHECKING:
    import numpy as np

Image = Annotated[str | None, Option(metavar="NAME", help="Only the boxes of this image.")]
Line = Annotated[
    list[int] | None,
    Option("--line", metavar="N", help="Only the box in this line, row or record. May repeat."),
]


@with_shared_options
def explain(job: Job, image: Image = None, lines: Line = None) -> None:
    """Say why each box of a prediction file is kept, removed, merged, fused, joined or decayed.

    Prints a table with a row a box, in input order. Its verdicts are those of `nonmax run`.
    """
    for line in _aligned(_table(job, _chosen(job, image, lines))):
        print(line)


def _chosen(job: Job, image: str | None, lines: list[int] | None) -> "np.ndarray":
    import numpy as np

    chosen = np.ones(len(job.predictions), bool) if image is None else job.predictions.in_image(image)
    positions = job.places()[1]
    for line in lines or []:
        if line not in positions[chosen]:
            paths = " or ".join(str(source.path) for source in job.sources)
            raise InputError(f"{paths} has no box in {job.sources[0].unit} {line}")
    return chosen & np.isin(positions, lines) if lines else chosen


def _table(job: Job, chosen: "np.ndarray") -> dict[str, list[str]]:
    """The columns to print."""
    predictions, (inputs, positions) = job.predictions, job.places()
    labels = [*predictions.group_labels, predictions.class_labels]
    if job.method == "fuse" and len(job.sources) == 1:
        labels.append(predictions.model_labels)
    paths = (
        {"input": [printable(str(job.inputs[number])) for number in inputs[chosen]]} if inputs.any() else {}
    )
    return paths | {
        job.sources[0].unit: list(map(str, positions[chosen].tolist())),
        **{
            f"{column.name} ": [printable(str(label)) for label in column.filter(chosen)]
            for column in labels
            if column is not None
        },
        "score": [f"{score:.6g}" for score in predictions.scores[chosen].tolist()],
        "verdict": _verdicts(job, chosen),
    }


def _verdicts(job: Job, chosen: "np.ndarray") -> list[str]:
    """Only the images of the chosen boxes are worked through."""
    import numpy as np

    import nonmax

    groups, absent = job.predictions.groups, job.predictions.absent
    wanted = np.ones(len(chosen), bool) if groups is None else np.isin(groups, groups[chosen])
    rows = np.flatnonzero(wanted if absent is None else wanted & ~absent)
    predictions, (inputs, positions) = job.predictions.take(rows), job.places()
    with predictions.placing_errors():
        explanation = nonmax.explain(predictions.boxes, predictions.scores, **job.arguments(rows))
    files = [f" of {printable(str(path))}" if len(job.inputs) > 1 else "" for path in job.inputs]
    places = zip(inputs[rows].tolist(), positions[rows].tolist(), strict=True)
    names = [f"{job.sources[0].unit} {position}{files[number]}" for number, position in places]
    verdicts = np.full(len(chosen), "kept: it has no shape to compare", object)
    verdicts[rows] = explanation.sentences(names)
    return verdicts[chosen].tolist()


def _aligned(table: dict[str, list[str]]) -> Iterator[str]:
    from rich.cells import cell_len

    padded = []
    for title, cells in table.items():
        cells = [printable(title.strip()), *cells]
        widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        widest = max(widths)
        padded.append([cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)])
    return ("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))
