"""COCO results, and any other JSON list of objects that each hold a box and a score."""

from pathlib import Path
from typing import Any

import polars as pl

import nonmax
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import InputError, Option
from nonmax.tables._atomic import new_file
from nonmax.tables._columns import Columns, Hints
from nonmax.tables._editing import flattened
from nonmax.tables._formats.json_text import JsonSource, frame_of, read_records, with_value
from nonmax.tables._formats.source import Tabular
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import boxes_of

EMPTY: dict[str, Any] = {
    "image_id": pl.Int64,
    "category_id": pl.Int64,
    "bbox": pl.Array(pl.Float64, 4),
    "score": pl.Float64,
}
SPELLED_OUT = ["bbox_left", "bbox_top", "bbox_width", "bbox_height"]  # names that leave no doubt in a table


class Coco(JsonSource, Tabular):
    def load(self) -> None:
        self.records = read_records(self.path, ["annotations", "predictions", "detections"])
        self.frame, self.paths = frame_of(self.records.values)
        if not self.records.values:
            self.frame = pl.DataFrame(schema=EMPTY)
        is_coco = "bbox" in self.frame and ("image_id" in self.frame or "category_id" in self.frame)
        defaults = Hints("xywh", ["bbox"], "score" if "score" in self.frame else None) if is_coco else None
        self.columns = self.find_columns(self.frame.columns, defaults)

    def texts(self, survivors: Survivors) -> list[str]:
        texts = [self.records.own_text(row) for row in survivors.rows.tolist()]
        for name, values in survivors.changes(self.columns).items():
            texts = [
                with_value(text, self.paths[name], new)
                for text, new in zip(texts, values.tolist(), strict=True)
            ]
        return texts


def spelled_out(table: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    """A table from COCO JSON with its `bbox` as four columns, whose names say what they are."""
    if columns.box != ("bbox",) or columns.box_format != "xywh":
        return table
    box = pl.DataFrame(boxes_of(table, columns, str), schema=SPELLED_OUT, orient="row")
    at = table.columns.index("bbox")
    return pl.DataFrame([*table.get_columns()[:at], *box, *table.get_columns()[at + 1 :]])


def write_table(table: pl.DataFrame, columns: Columns, output: Path | None) -> None:
    """Write a table as COCO results. Its other columns become further keys."""
    if BOX_FORMATS[columns.box_format].columns != 4:
        raise InputError(f"COCO JSON holds upright boxes, not {columns.box_format}")
    image = (
        "image_id"
        if "image_id" in columns.groups
        else columns.groups[0]
        if len(columns.groups) == 1
        else None
    )
    if image is None:
        raise InputError(
            "COCO JSON needs one column that names each image: choose it with", Option("group_columns")
        )
    cells = flattened(table)
    boxes = nonmax.convert(boxes_of(cells, columns, str), columns.box_format, "xywh")
    taken = [image, columns.label, columns.score, *columns.box]
    coco = {
        "image_id": cells[image],
        "category_id": cells[columns.label] if columns.label else pl.repeat(1, len(cells), eager=True),
        "bbox": pl.Series(boxes),
        "score": cells[columns.score],
    }
    rest = {f"{c.name}_" if c.name in coco else c.name: c for c in table if c.name not in taken}
    with new_file(output) as stream:
        pl.DataFrame(coco | rest).with_columns(pl.col(pl.Binary).bin.encode("hex")).write_json(stream)
