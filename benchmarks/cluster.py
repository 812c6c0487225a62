"""Time a folder of Parquet files on two Dask workers of 2 GB each, beside Dask just shuffling the table.

    python benchmarks/cluster.py [--boxes 10000000 100000000] [--images] [--check]

The boxes are one continuous scene in world coordinates, about six to an object, and every file has boxes
from all over it. With --images they belong to images of about 1,000 boxes instead. The folders go to the
temporary directory, which needs about 150 bytes a box. --check compares the result with `nonmax.nms` in this
process, row for row, in about 50 bytes of memory a box.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import distributed
import numpy as np
import polars as pl

import nonmax
from nonmax.tables._cluster.folders import Folder, connected
from nonmax.tables._columns import Hints
from nonmax.tables._methods import Settings

FILE_ROWS = 1_000_000
CORNERS = ["xmin", "ymin", "xmax", "ymax"]
CLASSES = 3


def write_scene(folder: Path, count: int, images: bool) -> None:
    folder.mkdir()
    side = 600 if images else 45 * (count / 6) ** 0.5
    for part, start in enumerate(range(0, count, FILE_ROWS)):
        rng, rows = np.random.default_rng(part), min(FILE_ROWS, count - start)
        objects = rows // 6 + 1
        owner = rng.integers(0, objects, rows)
        size = np.exp(rng.uniform(2, 4, (objects, 2)))[owner] * rng.uniform(0.8, 1.2, (rows, 2))
        centre = rng.uniform(0, side, (objects, 2))[owner] + size * rng.normal(0, 0.08, (rows, 2))
        corners = np.hstack([centre - size / 2, centre + size / 2]) + (0 if images else 5e6)
        columns = {
            **dict(zip(CORNERS, corners.T, strict=True)),
            "score": rng.random(rows, np.float32),
            "label": rng.integers(0, CLASSES, objects, np.int32)[owner],
            "image": rng.integers(0, count // 1000 + 1 if images else 1, objects)[owner],
        }
        pl.DataFrame(columns).write_parquet(folder / f"{part:05}.parquet", compression="snappy")


def peak_memory() -> float:
    """The most that any worker has held, in GB, as Dask samples it twice a second."""
    peaks = distributed.get_client().run(lambda dask_worker: max(dask_worker.monitor.quantities["memory"]))
    return max(peaks.values()) / 1e9


def compare(given: Path, output: Path) -> None:
    """A class at a time and then a column at a time, so that 100 million boxes fit in memory."""
    labels = pl.read_parquet(given, columns=["label"])["label"].to_numpy()
    kept = np.zeros(len(labels), bool)
    for label in range(CLASSES):
        rows = pl.scan_parquet(given).filter(label=label).collect(engine="streaming")
        boxes, scores = rows.select(CORNERS).to_numpy(order="c"), rows["score"].to_numpy()
        images = rows["image"].to_numpy()
        del rows
        kept[np.flatnonzero(labels == label)[nonmax.nms(boxes, scores, 0.5, groups=images)]] = True
        del boxes, scores, images
    for name in pl.scan_parquet(given).collect_schema():
        expected = pl.read_parquet(given, columns=[name]).filter(kept)
        assert pl.read_parquet(output, columns=[name]).equals(expected), f"{name} is not one machine's"
    print(f"  one machine keeps the same {kept.sum():,} rows, in the same order", flush=True)


def race(root: Path, count: int, images: bool, check: bool) -> None:
    given, output = root / "in", root / "out"
    write_scene(given, count, images)
    with connected(None, 2, "2GB"):
        start = time.perf_counter()
        kept = Folder(given, Hints(), Settings()).suppress(output)
        ours, memory = time.perf_counter() - start, peak_memory()
    print(
        f"{count:,} boxes, {kept:,} kept: {ours:.1f} s, worker peak {memory:.2f} GB",
        flush=True,
    )
    if check:
        compare(given, output)
    shutil.rmtree(output)
    with connected(None, 2, "2GB"):
        start = time.perf_counter()
        dd.read_parquet(given).shuffle("image" if images else "xmin").to_parquet(output, write_index=False)
        theirs = time.perf_counter() - start
    print(
        f"  Dask reading, shuffling and writing: {theirs:.1f} s; nonmax takes {ours / theirs:.2f}x that",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--images", action="store_true")
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    for count in options.boxes:
        with tempfile.TemporaryDirectory() as root:
            race(Path(root), count, options.images, options.check)


if __name__ == "__main__":
    main()
