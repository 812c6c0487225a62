"""`nonmax run`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nonmax._api.methods import METHODS
from nonmax._core.errors import InputError
from nonmax.cli import _options as options
from nonmax.cli._terminal import progress, say

if TYPE_CHECKING:
    from nonmax.tables._columns import Hints
    from nonmax.tables._methods import Settings

Inputs = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...", help="A file, a folder or - for standard input; several count as several models."
    ),
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="PATH",
        help="Where to write; its suffix converts.  [default: standard output]",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="For a Parquet folder: your Dask cluster.  [default: a local one]"),
]
Workers = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Of the local cluster.  [default: one a core, memory allowing]"),
]
WorkerMemory = Annotated[str | None, Option(metavar="2GB", help="For each worker of the local cluster.")]


def run(
    inputs: Inputs,
    output: Output = None,
    iou: options.Iou = None,
    score: options.Score = None,
    class_agnostic: options.ClassAgnostic = False,
    max_detections: options.MaxDetections = None,
    method: options.Method = "nms",
    metric: options.Metric = None,
    sigma: options.Sigma = None,
    weights: options.Weights = None,
    conf_type: options.ConfType = None,
    radius: options.Radius = None,
    sigmas: options.Sigmas = None,
    shift: options.Shift = False,
    tile_size: options.TileSize = None,
    format: options.Format = None,
    columns: options.Columns = None,
    layer: options.Layer = None,
    box_format: options.BoxFormat = None,
    box_columns: options.BoxColumns = None,
    score_column: options.ScoreColumn = None,
    class_column: options.ClassColumn = None,
    group_columns: options.GroupColumns = None,
    one_image: options.OneImage = False,
    tile_columns: options.TileColumns = None,
    model_column: options.ModelColumn = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    worker_memory: WorkerMemory = None,
) -> None:
    """Remove the duplicate boxes from a prediction file.

    Suppresses per image and class, and writes the surviving rows in input order, as they were. Compares
    polygons and masks where the file has them. Reads CSV, Parquet, JSON, GeoJSON, GeoPackage, shapefiles
    and text without a header, also as .gz. A folder of Parquet files runs on Dask, and may be larger
    than memory.
    """
    from nonmax.tables._files import is_parquet_folder
    from nonmax.tables._inputs import refuse_address
    from nonmax.tables._methods import Settings

    settings = Settings(
        method,
        iou,
        score,
        max_detections,
        metric,
        class_agnostic,
        sigma,
        options.numbers(weights, "--weights"),
        conf_type,
        radius,
        options.numbers(sigmas, "--sigmas"),
        shift,
        tile_size,
    )
    hints = options.hints(
        box_format,
        box_columns,
        score_column,
        class_column,
        group_columns,
        one_image,
        tile_columns,
        model_column,
        columns,
        radius,
        layer=layer,
    )
    output = None if output == Path("-") else output
    if output is not None:
        refuse_address(output)
    if any(is_parquet_folder(path, format) for path in inputs):
        _on_cluster(inputs, output, hints, settings, scheduler, workers, worker_memory)
    elif scheduler or workers or worker_memory:
        raise InputError("--scheduler, --workers and --worker-memory are for a folder of Parquet files")
    else:
        _in_memory(inputs, output, format, hints, settings)


def _on_cluster(
    inputs: list[Path],
    output: Path | None,
    hints: "Hints",
    settings: "Settings",
    scheduler: str | None,
    workers: int | None,
    worker_memory: str | None,
) -> None:
    from nonmax.tables._cluster.folders import Folder, connected

    if len(inputs) > 1:
        raise InputError("a folder of Parquet files must be the only input")
    if output is None:
        raise InputError("a folder in gives a folder out: name it with -o")
    if inputs[0].resolve() in Path(os.path.realpath(output)).parents:
        raise InputError(f"{output} lies inside {inputs[0]}, where a later run would read it as input")
    if scheduler and (workers or worker_memory):
        raise InputError("--workers and --worker-memory are for a local cluster, not with --scheduler")
    folder = Folder(inputs[0], hints, settings)
    say(f"{folder.path}: {folder.columns}")
    with progress() as step:
        step("reaching the cluster")
        with connected(scheduler, workers, worker_memory):
            kept = folder.suppress(output, step)
    say(f"kept {kept:,} of {folder.rows:,} boxes")


def _in_memory(
    inputs: list[Path], output: Path | None, format: str | None, hints: "Hints", settings: "Settings"
) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from nonmax.tables import _files as files
    from nonmax.tables._methods import survivors
    from nonmax.tables._tiling import names_tiles

    with progress() as step:
        sources = []
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(_load_the_engine)
            for path in inputs:
                step(f"reading {path}")
                sources.append(options.read(path, hints, format))
            if not METHODS[settings.method].needs:  # else the inputs are models, or tiles
                files.refuse_unrelated(sources)
            predictions = files.combined(sources)
        step(f"suppressing {len(predictions):,} boxes")
        done: list[int] = []  # by several threads

        def count(rows: int) -> None:
            done.append(rows)
            step(f"suppressing {len(predictions):,} boxes: {sum(done) / len(predictions):.0%}")

        kept = survivors(predictions, settings, count)
        if output is not None:
            step(f"writing {output}")
            files.write(sources, kept, output)
    if output is None:  # after the display is gone, since both may be on one terminal
        files.write(sources, kept, None)
    passing = 0 if predictions.absent is None else int(predictions.absent.sum())
    summary = f"kept {len(kept.rows) - passing:,} of {len(predictions) - passing:,} boxes"
    say(summary + f", and {passing:,} without a shape to compare" * bool(passing))
    by_tile = not (settings.shift or settings.tile_size) and METHODS[settings.method].needs != "tiles"
    if by_tile and any(map(names_tiles, predictions.group_labels)):
        say(
            "the images seem to be tiles, each taken by itself: --shift puts them together,"
            " or --tile-size if the coordinates are the scene's already"
        )


def _load_the_engine() -> None:
    """Loading takes a third of a second, which can pass while Polars reads."""
    import nonmax

    nonmax.nms([[0.0, 0.0, 1.0, 1.0]], [1.0], groups=[0])
