"""`nonmax run`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from nonmax._core.errors import InputError
from nonmax.cli._job import Job, with_shared_options
from nonmax.cli._options import valued
from nonmax.cli._terminal import progress, say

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
    str | None, valued("ADDRESS", "For a Parquet folder: your Dask cluster.  [default: a local one]")
]
Workers = Annotated[
    int | None, valued("N", "Of the local cluster.  [default: one a core, memory allowing]", min=1)
]
WorkerMemory = Annotated[str | None, valued("2GB", "For each worker of the local cluster.")]


@with_shared_options
def run(
    job: Job,
    output: Output = None,
    *,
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

    output = None if output == Path("-") else output
    if output is not None:
        refuse_address(output)
    if any(is_parquet_folder(path, job.format) for path in job.inputs):
        _on_cluster(job, output, scheduler, workers, worker_memory)
    elif scheduler or workers or worker_memory:
        raise InputError("--scheduler, --workers and --worker-memory are for a folder of Parquet files")
    else:
        _in_memory(job, output)


def _on_cluster(
    job: Job, output: Path | None, scheduler: str | None, workers: int | None, memory: str | None
) -> None:
    from nonmax.tables._cluster.folders import Folder, connected

    path, *others = job.inputs
    if others:
        raise InputError("a folder of Parquet files must be the only input")
    if output is None:
        raise InputError("a folder in gives a folder out: name it with -o")
    if path.resolve() in Path(os.path.realpath(output)).parents:
        raise InputError(f"{output} lies inside {path}, where a later run would read it as input")
    if scheduler and (workers or memory):
        raise InputError("--workers and --worker-memory are for a local cluster, not with --scheduler")
    folder = Folder(path, job.hints, job.settings)
    say(f"{folder.path}: {folder.columns}")
    with progress() as step:
        step("reaching the cluster")
        with connected(scheduler, workers, memory):
            kept = folder.suppress(output, step)
    say(f"kept {kept:,} of {folder.rows:,} boxes")


def _in_memory(job: Job, output: Path | None) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from nonmax.tables import _files as files
    from nonmax.tables._methods import survivors
    from nonmax.tables._tiling import names_tiles

    settings = job.settings
    with progress() as step:
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(_load_the_engine)
            step(f"reading {', '.join(map(str, job.inputs))}")
            predictions, sources = job.combined(), job.sources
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
    if not settings.unites_tiles and any(map(names_tiles, predictions.group_labels)):
        say(
            "the images seem to be tiles, each taken by itself: --shift puts them together,"
            " or --tile-size if the coordinates are the scene's already"
        )


def _load_the_engine() -> None:
    """Loading takes a third of a second, which can pass while Polars reads."""
    import nonmax

    nonmax.nms([[0.0, 0.0, 1.0, 1.0]], [1.0], groups=[0])
