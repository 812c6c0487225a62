"""Time `nonmax run` on each format, beside its library reading the same file and writing it with no NMS.

    python benchmarks/files.py [csv shuffled.csv ...] [--rows 1000000] [--repeats 3] [--processes]

The files repeat the real candidates in tests/data under new image names, each time shifted a little.
"""

import argparse
import contextlib
import gc
import io
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import polars as pl
import shapely
from harness import scenes, timed

CORNERS = ["xmin", "ymin", "xmax", "ymax"]

NONMAX = "from nonmax.cli._app import app; app(['run', given, '-o', output], standalone_mode=False)"
CSV = "import polars; polars.read_csv(given, infer_schema=False).write_csv(output)"
TEXT = (
    "import polars; style = dict(separator='{}'); "
    "frame = polars.read_csv(given, has_header=False, infer_schema=False, **style); "
    "frame.write_csv(output, include_header=False, **style)"
)
ARROW = "import pyarrow.parquet as pq; pq.write_table(pq.ParquetFile(given).read(), output)"
JSON = "import json, pathlib; pathlib.Path(output).write_text(json.dumps(json.load(open(given))))"
GEOPARQUET = "import geopandas; geopandas.read_parquet(given).to_parquet(output)"
LAYER = "import pyogrio; pyogrio.write_dataframe(pyogrio.read_dataframe(given), output, use_arrow=True)"
FOLDER = """
import os, polars
os.mkdir(output)
for name in os.listdir(given):
    frame = polars.read_csv(f"{given}/{name}", separator=" ", has_header=False, infer_schema=False)
    frame.write_csv(f"{output}/{name}", separator=" ", include_header=False)
"""


def candidates(rows: int) -> pl.DataFrame:
    real = scenes.real_candidates()
    repeat, row = np.divmod(np.arange(rows), len(real["scores"]))
    boxes = (real["boxes"][row] + 0.37 * repeat[:, None]).round(2)
    columns = {
        "image": pl.Series(real["image_ids"][row] + 10**6 * repeat).cast(pl.String).str.zfill(12) + ".jpg",
        "label": "class_" + pl.Series(real["classes"][row]).cast(pl.String),
        "score": real["scores"][row].astype(float).round(5),
    }
    return pl.DataFrame(columns | dict(zip(CORNERS, boxes.T, strict=True)))


X, Y, IMAGE, CLASS = (
    pl.col("xmin"),
    pl.col("ymin"),
    pl.col("image").rle_id() + 1,
    pl.col("label").str.slice(6),
)
W, H = (pl.col("xmax") - X).round(2).alias("w"), (pl.col("ymax") - Y).round(2).alias("h")


def write_mot(frame: pl.DataFrame, path: Path) -> None:
    unused = [pl.lit(-1).alias(name) for name in ("id", "x", "y", "z")]
    frame.select(IMAGE, unused[0], X, Y, W, H, "score", *unused[1:]).write_csv(path, include_header=False)


def write_dota(frame: pl.DataFrame, path: Path) -> None:
    corners = (pl.col(CORNERS[at]).alias(str(place)) for place, at in enumerate([0, 1, 2, 1, 2, 3, 0, 3]))
    frame.select("image", "score", *corners).write_csv(path, include_header=False, separator=" ")


def write_yolo(frame: pl.DataFrame, path: Path) -> None:
    path.mkdir()
    box = ((value / 2000).round(6) for value in (X + W / 2 + 500, Y + H / 2 + 500, W, H))
    for (image,), rows in frame.select("image", CLASS, *box, "score").group_by("image"):
        rows.drop("image").write_csv(path / f"{image}.txt", include_header=False, separator=" ")


def write_coco(frame: pl.DataFrame, path: Path) -> None:
    keys = {"image_id": IMAGE, "category_id": CLASS.cast(int), "bbox": pl.concat_list(X, Y, W, H)}
    frame.select(**keys, score="score").write_json(path)


def write_megadetector(frame: pl.DataFrame, path: Path) -> None:
    record = pl.struct(category=CLASS, conf="score", bbox=pl.concat_list(X, Y, W, H))
    images = frame.group_by(file="image", maintain_order=True).agg(detections=record)
    path.write_text(f'{{"detection_categories": {{}}, "images": {images.write_json()}}}')


def write_geojson(frame: pl.DataFrame, path: Path) -> None:
    ring = pl.format("[[{},{}],[{},{}],[{},{}],[{},{}],[{},{}]]", *(CORNERS[int(at)] for at in "0121230301"))
    properties = pl.struct("image", "label", "score").struct.json_encode()
    feature = '{"type":"Feature","properties":' + properties + ',"geometry":{"type":"Polygon","coordinates":['
    features = frame.select((feature + ring + "]}}").str.join(",\n")).item()
    path.write_text(f'{{"type":"FeatureCollection","features":[{features}]}}')


def layer(frame: pl.DataFrame) -> geopandas.GeoDataFrame:
    shapes = shapely.box(*frame[CORNERS].to_numpy().T)
    return geopandas.GeoDataFrame(frame.drop(CORNERS).to_pandas(), geometry=shapes, crs=32633)


# The name of each input, how to write it, and its library's own round trip.
FORMATS = {
    "csv": (pl.DataFrame.write_csv, "Polars", CSV),
    "shuffled.csv": (lambda f, to: f.sample(fraction=1, shuffle=True, seed=0).write_csv(to), "Polars", CSV),
    "parquet": (pl.DataFrame.write_parquet, "PyArrow", ARROW),
    "mot.txt": (write_mot, "Polars", TEXT.format(",")),
    "dota.txt": (write_dota, "Polars", TEXT.format(" ")),
    "yolo": (write_yolo, "Polars", FOLDER),
    "coco.json": (write_coco, "json", JSON),
    "megadetector.json": (write_megadetector, "json", JSON),
    "geojson": (write_geojson, "json", JSON),
    "geoparquet": (lambda frame, to: layer(frame).to_parquet(to), "GeoPandas", GEOPARQUET),
    "gpkg": (lambda frame, to: layer(frame).to_file(to, use_arrow=True), "pyogrio", LAYER),
    "shp": (lambda frame, to: layer(frame).to_file(to, use_arrow=True), "pyogrio", LAYER),
}


def seconds(code: str, given: Path, as_process: bool) -> float:
    with tempfile.TemporaryDirectory(dir=given.parent) as folder, contextlib.redirect_stderr(io.StringIO()):
        names = {"given": str(given), "output": str(Path(folder, given.name))}
        if not as_process:
            return timed(exec, code, names)[1]
        command = ["-m", "nonmax", "run", given, "-o", names["output"]]
        if code != NONMAX:
            command = ["-c", f"import gc; gc.disable(); globals().update({json.dumps(names)})\n{code}"]
        return timed(subprocess.run, [sys.executable, *command], check=True, capture_output=True)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=f"of {', '.join(FORMATS)}")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--processes", action="store_true", help="count starting Python and the imports too")
    options = parser.parse_args()
    frame = candidates(options.rows)
    gc.disable()  # as the command does, so the json module gets the same favour
    for name in options.formats:
        write, library, code = FORMATS[name]
        folder = Path(tempfile.mkdtemp())
        try:
            for rows, given in [(frame[:50_000], folder / f"warm.{name}"), (frame, folder / f"in.{name}")]:
                write(rows, given)
                repeats = options.repeats if rows is frame else 1
                times = [
                    [seconds(c, given, options.processes) for c in (NONMAX, code)] for _ in range(repeats)
                ]
                gc.collect()
        finally:
            shutil.rmtree(folder)
        ours, theirs = np.min(times, axis=0)
        print(
            f"{name:18} nonmax {ours:6.2f} s   {library:10}{theirs:6.2f} s{ours / theirs:7.2f}x", flush=True
        )


if __name__ == "__main__":
    main()
