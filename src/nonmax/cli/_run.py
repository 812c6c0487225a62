"""`nonmax run`."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nonmax
from nonmax._core.errors import InputError
from nonmax.cli._job import Job
from nonmax.cli._options import Run
from nonmax.cli._terminal import progress, say
from nonmax.tables import _files as files
from nonmax.tables._inputs import refuse_address
from nonmax.tables._methods import survivors
from nonmax.tables._tiling import names_tiles


def run(options: Run) -> None:
    output = None if options.output == Path("-") else options.output
    if output is not None:
        refuse_address(output)
    if any(files.is_parquet_folder(path, options.format) for path in options.inputs):
        _on_cluster(Job(options), output, options.scheduler, options.workers, options.worker_memory)
    elif options.scheduler or options.workers or options.worker_memory:
        raise InputError("--scheduler, --workers and --worker-memory are for a folder of Parquet files")
    else:
        _in_memory(Job(options), output)


def _on_cluster(
    job: Job, output: Path | None, scheduler: str | None, workers: int | None, memory: str | None
) -> None:
    from nonmax.tables._cluster.folders import Folder, connected

    path, *others = job.options.inputs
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
    with progress() as step:
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(_load_the_engine)
            step(f"reading {', '.join(map(str, job.options.inputs))}")
            predictions, sources = job.combined(), job.sources
        step(f"suppressing {len(predictions):,} boxes")
        done: list[int] = []  # by several threads

        def count(rows: int) -> None:
            done.append(rows)
            step(f"suppressing {len(predictions):,} boxes: {sum(done) / len(predictions):.0%}")

        kept = survivors(predictions, job.settings, count)
        if output is not None:
            step(f"writing {output}")
            files.write(sources, kept, output)
    if output is None:  # after the display is gone, since both may be on one terminal
        files.write(sources, kept, None)
    passing = 0 if predictions.absent is None else int(predictions.absent.sum())
    summary = f"kept {len(kept.rows) - passing:,} of {len(predictions) - passing:,} boxes"
    say(summary + f", and {passing:,} without a shape to compare" * bool(passing))
    if not job.settings.unites_tiles and any(map(names_tiles, predictions.group_labels)):
        say(
            "the images seem to be tiles, each taken by itself: --shift puts them together,"
            " or --tile-size if the coordinates are the scene's already"
        )


def _load_the_engine() -> None:
    """Loading takes a third of a second, which can pass while Polars reads."""
    nonmax.nms([[0.0, 0.0, 1.0, 1.0]], [1.0], groups=[0])
