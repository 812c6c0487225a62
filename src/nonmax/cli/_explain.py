"""`nonmax explain`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nonmax._core.errors import InputError
from nonmax.cli import _options as options
from nonmax.cli._terminal import printable

if TYPE_CHECKING:
    import numpy as np

    from nonmax.tables._formats.source import Source
    from nonmax.tables._methods import Settings

Image = Annotated[str | None, Option(metavar="NAME", help="Only the boxes of this image.")]
Line = Annotated[
    list[int] | None,
    Option("--line", metavar="N", help="Only the box in this line, row or record. May repeat."),
]


def explain(
    path: options.Input,
    image: Image = None,
    lines: Line = None,
    iou: options.Iou = None,
    score: options.Score = None,
    class_agnostic: options.ClassAgnostic = False,
    max_detections: options.MaxDetections = None,
    metric: options.Metric = None,
    format: options.Format = None,
    box_format: options.BoxFormat = None,
    box_columns: options.BoxColumns = None,
    score_column: options.ScoreColumn = None,
    class_column: options.ClassColumn = None,
    group_columns: options.GroupColumns = None,
    one_image: options.OneImage = False,
) -> None:
    """Say why NMS keeps or removes each box of a prediction file.

    Prints a table with a row a box, in input order. Its verdicts are those of `nonmax run`.
    """
    from nonmax.tables._methods import Settings

    settings = Settings("nms", iou, score, max_detections, metric, class_agnostic)
    hints = options.hints(box_format, box_columns, score_column, class_column, group_columns, one_image)
    source = options.read(path, hints, format)
    for line in _aligned(_table(source, _chosen(source, image, lines), settings)):
        print(line)


def _chosen(source: "Source", image: str | None, lines: list[int] | None) -> "np.ndarray":
    import numpy as np

    chosen = np.ones(len(source.frame), bool) if image is None else source.predictions.in_image(image)
    for line in lines or []:
        if line not in source.positions()[chosen]:
            raise InputError(f"{source.path} has no box in {source.unit} {line}")
    return chosen & np.isin(source.positions(), lines) if lines else chosen


def _table(source: "Source", chosen: "np.ndarray", settings: "Settings") -> dict[str, list[str]]:
    """The columns to print. Only the images of the chosen boxes are worked through."""
    import numpy as np

    import nonmax

    groups = source.predictions.groups
    rows = np.arange(len(chosen)) if groups is None else np.flatnonzero(np.isin(groups, groups[chosen]))
    predictions, positions, shown = source.predictions.take(rows), source.positions()[rows], chosen[rows]
    with predictions.placing_errors():
        explanation = nonmax.explain(predictions.boxes, predictions.scores, **settings.arguments(predictions))
    sentences = explanation.sentences([f"{source.unit} {position}" for position in positions.tolist()])
    labels = [
        *predictions.group_labels,
        *([] if predictions.class_labels is None else [predictions.class_labels]),
    ]
    return {
        source.unit: list(map(str, positions[shown].tolist())),
        **{f"{column.name} ": [printable(str(label)) for label in column.filter(shown)] for column in labels},
        "score": [f"{score:.6g}" for score in predictions.scores[shown].tolist()],
        "verdict": [sentences[row] for row in np.flatnonzero(shown)],
    }


def _aligned(table: dict[str, list[str]]) -> Iterator[str]:
    from rich.cells import cell_len

    padded = []
    for title, cells in table.items():
        cells = [printable(title.strip()), *cells]
        widths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        widest = max(widths)
        padded.append([cell + " " * (widest - width) for cell, width in zip(cells, widths, strict=True)])
    return ("  ".join(cells).rstrip() for cells in zip(*padded, strict=True))
