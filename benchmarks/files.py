"""Time `nonmax run` on a large CSV file, as a whole process, beside two other processes.

    python benchmarks/files.py [--rows 5000000] [--repeats 3] [--shuffled]

The file repeats the real candidates in tests/data under new image names, each time shifted a little.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import scenes, timed

CORNERS = ["xmin", "ymin", "xmax", "ymax"]

POLARS = """
import sys, polars
polars.read_csv(sys.argv[1], infer_schema=False).write_csv(sys.argv[2])
"""

PANDAS = f"""
import sys, numpy, pandas, torch, torchvision
frame = pandas.read_csv(sys.argv[1])
boxes, scores = torch.tensor(frame[{CORNERS}].to_numpy()), torch.tensor(frame["score"].to_numpy())
classes = torch.tensor(pandas.factorize(frame["label"])[0])
kept = [
    rows[torchvision.ops.batched_nms(boxes[rows], scores[rows], classes[rows], 0.5).numpy()]
    for rows in frame.groupby("image").indices.values()
]
frame.take(numpy.sort(numpy.concatenate(kept))).to_csv(sys.argv[2], index=False)
"""


def write_input(path: Path, rows: int, shuffled: bool) -> None:
    real = scenes.real_candidates()
    order = np.random.default_rng(0).permutation(rows) if shuffled else np.arange(rows)
    repeat, row = np.divmod(order, len(real["scores"]))
    boxes = (real["boxes"][row] + 0.37 * repeat[:, None]).round(2)
    columns = {
        "image": pl.Series(real["image_ids"][row] + 10**6 * repeat).cast(pl.String).str.zfill(12) + ".jpg",
        "label": "class_" + pl.Series(real["classes"][row]).cast(pl.String),
        "score": real["scores"][row].astype(float).round(5),
    }
    pl.DataFrame(columns | dict(zip(CORNERS, boxes.T, strict=True))).write_csv(path)


def seconds(arguments: list, output: Path) -> float:
    output.unlink(missing_ok=True)
    return timed(subprocess.run, [sys.executable, *arguments, output], check=True, capture_output=True)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shuffled", action="store_true", help="put the rows in random order")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given, output = Path(folder, "in.csv"), Path(folder, "out.csv")
        write_input(given, options.rows, options.shuffled)
        print(f"{options.rows:,} rows, {given.stat().st_size / 1e6:.0f} MB")
        contenders = {
            "nonmax run": (["-m", "nonmax", "run", given, "-o"], options.repeats + 1),  # one may compile
            "Polars, reading and writing text": (["-c", POLARS, given], options.repeats),
            "pandas and torchvision": (["-c", PANDAS, given], 1),
        }
        times = []
        for name, (arguments, repeats) in contenders.items():
            times.append(min(seconds(arguments, output) for _ in range(repeats)))
            written = pl.scan_csv(output).select(pl.len()).collect().item()
            print(f"{name:34}{times[-1]:7.2f} s{times[-1] / times[0]:7.2f}x{written:12,} rows out")
        help_time = min(seconds(["-m", "nonmax", "--help"], output) for _ in range(options.repeats))
        print(f"{'nonmax --help':34}{help_time:7.2f} s")


if __name__ == "__main__":
    main()
