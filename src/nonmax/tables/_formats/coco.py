"""COCO results, and any other JSON whose records each hold a shape and a score."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import nonmax
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.errors import InputError, Option
from nonmax.tables._columns import Columns, Hints, Kinds
from nonmax.tables._editing import columns_of, flattened
from nonmax.tables._formats.json_columns import column, frame_of, records_of, table_of
from nonmax.tables._formats.json_text import Document, Steps
from nonmax.tables._formats.records import RecordFinder, Records
from nonmax.tables._formats.source import Parts, Tabular, write_bytes
from nonmax.tables._methods import Survivors
from nonmax.tables._predictions import boxes_of
from nonmax.tables._shapes import WHOLE

EMPTY: dict[str, Any] = {
    "image_id": pl.Int64,
    "category_id": pl.Int64,
    "bbox": pl.Array(pl.Float64, 4),
    "score": pl.Float64,
}
SPELLED_OUT = ["bbox_left", "bbox_top", "bbox_width", "bbox_height"]  # names that leave no doubt in a table
NUSCENES = "translation+size+rotation"
NO_OUTLINES = ("circle", "line", "linestrip", "point", "points", "mask", "cuboid")  # LabelMe's shape types
# The lists that give ids their meaning: the key that refers to each, and the key that names an entry.
CATALOGUES = {"images": ("image_id", "file_name"), "categories": ("category_id", "name")}


class Coco(Records, Tabular):
    def load(self) -> None:
        self._find_records()
        self.renumbered: dict[str, dict[Any, Any]] = {}
        self.catalogues: dict[str, list[Any]] = {}  # those that other inputs have added to
        frame, self.paths = frame_of(self.document.values, self.is_known)
        self.frame = frame.hstack(self.inherited(frame.columns)) if len(frame) else pl.DataFrame(schema=EMPTY)
        self._as_labelme()
        known = self._known_kinds()
        defaults = Hints(score_column="score" if "bbox" in known and "score" in self.frame else None)
        self.columns = columns_of(self.frame, self.hints.over(defaults) if len(frame) else Hints(), known)
        self.keep_lists_apart()

    def _find_records(self) -> None:
        finder = RecordFinder(self.hints)
        document = self.parse(finder)
        if not document.values:  # whatever lies in the usual places, so that the error can name its keys
            usual = [(), ("annotations",), ("predictions",), ("detections",)]
            is_nested = any(listing.steps not in usual for listing in document.lists)
            document = document if is_nested else self.parse(lambda steps, value: steps in usual)
        if not document.values and not _found_nothing(document):
            raise InputError(f"{self.path}: expected a JSON list of records, each with a box and a score")
        # Beside predictions, a list without any score holds labels or regions, and stays as it is.
        scored = [
            any(finder.judge(document.values[row])[1] for row in listing.rows) for listing in document.lists
        ]
        keys = {listing.steps[-1:] for listing, has in zip(document.lists, scored, strict=True) if has}
        lists = [listing for listing in document.lists if listing.steps[-1:] in keys or not listing.rows]
        if keys and len(lists) < len(document.lists):
            document.keep_only(lists)
        self.document = document

    def _as_labelme(self) -> None:
        """Give a rectangle of two corners all four, and refuse the shapes whose points are no outline."""
        if not {"shape_type", "points"} <= {*self.paths} or self.hints.box_format not in (None, "polygon"):
            return
        if list(self.hints.box_columns or ["points"]) != ["points"]:
            return
        outlines = [record.get("points") for record in self.document.values]
        for row, record in enumerate(self.document.values):
            if (kind := record.get("shape_type")) in NO_OUTLINES:
                raise InputError(f"shape_type is {kind!r}: only polygons and rectangles are compared").at(
                    self.place(row)
                )
            if _has_two_corners(record):
                (x1, y1), (x2, y2) = record["points"]
                outlines[row] = [[x1, y1], [x2, y1], [x2, y2], [x1, y2]]
        self.frame = self.frame.with_columns(pl.Series("points", outlines, pl.Object))

    def _known_kinds(self) -> Kinds:
        """The formats that the file's other keys tell."""
        names = set(self.frame.columns)
        if {"translation", "size", "rotation"} <= names and "bbox" not in names:
            self.frame = self.frame.with_columns(pl.Series(NUSCENES, self._cuboids()))
            return {NUSCENES: "cxcyczlwh_rad"}
        around = {key for listing in self.document.lists[:9] for holder in listing.holders for key in holder}
        is_megadetector = "conf" in names and around & {"detection_categories", "max_detection_conf"}
        is_coco = names & {"image_id", "category_id"} and "bbox_mode" not in names  # Detectron2's has several
        if "bbox" in names and (is_megadetector or is_coco):
            return {"bbox": "xywh"}
        return {"rbox": "cxcywh_rad"} if {"rbox", "poly"} <= names else {}  # Ultralytics

    def _cuboids(self) -> np.ndarray:
        centres, sizes = (
            boxes_of(self.frame, [name], "point", self.place) for name in ("translation", "size")
        )
        if centres.shape[1] + sizes.shape[1] != 6:
            raise InputError("translation and size need three numbers each")
        w, x, y, z = boxes_of(self.frame, ["rotation"], "xyxy", self.place).T
        headings = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        return np.column_stack([centres, sizes[:, [1, 0, 2]], headings])  # nuScenes has the width first

    def placed(self, record: dict[str, Any], name: str, cell: Any) -> dict[Steps, Any]:
        if name == "points" and record.get("shape_type") == "rectangle":
            return super().placed(record, name, cell) | _rectangle(record, cell)
        if name != NUSCENES:
            return super().placed(record, name, cell)
        *centre, length, width, height, heading = cell
        rotation = [float(np.cos(heading / 2)), 0.0, 0.0, float(np.sin(heading / 2))]
        return {("translation",): centre, ("size",): [width, length, height], ("rotation",): rotation}

    def align(self, others: Sequence["Coco"]) -> None:
        """Give the images and categories of the others this file's ids, and new ids where it lacks them."""
        for key, (reference, name) in CATALOGUES.items():
            if (entries := self._catalogue(key)) is None:
                if sum(other._catalogue(key) is not None for other in others) > 1:
                    raise InputError(f"{self.path} lacks the list of {key} that the others have: put it last")
                continue
            count = len(entries)
            for other in others:
                other._renumber(reference, _united(entries, other._catalogue(key) or [], name))
            if len(entries) > count:
                self.catalogues[key] = entries
        if "images" in self.document.members and all(
            s.frame.schema.get("id") == pl.Int64 for s in (self, *others)
        ):
            taken = set(self.frame["id"].drop_nulls())  # tools index annotations by these
            for other in others:
                ids = other.frame["id"].drop_nulls().to_list()
                offset = 0 if taken.isdisjoint(ids) else max(taken) + 1 - min(ids)
                other._renumber("id", {old: old + offset for old in ids if offset})
                taken.update(old + offset for old in ids)

    def _catalogue(self, key: str) -> list[dict[str, Any]] | None:
        entries = self.document.member(key) if CATALOGUES[key][0] in self.paths else None
        is_proper = type(entries) is list and all(
            type(e) is dict and type(e.get("id")) in (int, str) for e in entries
        )
        return entries if is_proper and entries else None

    def _renumber(self, name: str, ids: dict[Any, Any]) -> None:
        if ids and name in self.paths:
            self.renumbered[name] = ids
            given = (record.get(name) for record in self.document.values)
            values = [ids.get(old, old) if isinstance(old, int | float | str) else old for old in given]
            self.frame = self.frame.with_columns(column(name, values))
            vars(self).pop("predictions", None)

    def new_values(self, survivors: Survivors) -> dict[int, dict[Steps, Any]]:
        values = super().new_values(survivors)
        for name, ids in self.renumbered.items():
            for at, row in enumerate(survivors.rows.tolist()):
                if isinstance(old := self.document.values[row].get(name), int | float | str) and old in ids:
                    values.setdefault(at, {})[(name,)] = ids[old]
        return values

    def members(self, parts: Parts) -> dict[str, Any]:
        return self.catalogues

    def table(self, survivors: Survivors, typed: bool = False) -> pl.DataFrame:
        if not self.paths:
            return pl.DataFrame(schema=EMPTY)
        if not len(survivors.rows):
            return self.table(Survivors(np.arange(1)), typed).clear()
        if survivors.are_unchanged and not self.renumbered:
            records = [self.document.values[row] for row in survivors.rows.tolist()]
        else:
            records = list(map(json.loads, self.texts(survivors)))
        with self.naming_errors():
            table = table_of(records, typed)
        unused = {"key"} - {*self.columns.labels}
        around = [name for name in self.frame.columns if name not in (*self.paths, NUSCENES, *unused)]
        return self.frame.select(around)[survivors.rows].hstack(table) if around else table


def _has_two_corners(record: dict[str, Any]) -> bool:
    points = record.get("points") if record.get("shape_type") == "rectangle" else None
    return type(points) is list and [type(point) is list and len(point) for point in points] == [2, 2]


def _rectangle(record: dict[str, Any], points: list[list[float]]) -> dict[Steps, Any]:
    """A LabelMe rectangle's new outline as two corners, if it had two; or as a polygon, if it is now one."""
    low, high = np.min(points, axis=0), np.max(points, axis=0)
    if len(points) != 4 or not ((points == low) | (points == high)).all():
        return {("shape_type",): "polygon"}
    return {("points",): [low.tolist(), high.tolist()]} if _has_two_corners(record) else {}


def _found_nothing(document: Document) -> bool:
    """Whether a file without records is a detector's empty result, rather than one of another layout."""
    has_lists = any(listing.steps[-1:] != ("images",) for listing in document.lists)
    has_scores = re.search(r'(score|conf|confidence)s?"\s*:\s*\[?\s*[-\d]', document.text, re.IGNORECASE)
    has_rows = re.search(r"\[\s*\[\s*[-\d.eE+]+(\s*,\s*[-\d.eE+]+){3}", document.text)
    return has_lists and not has_scores and not has_rows


def _united(entries: list[dict[str, Any]], others: list[dict[str, Any]], name: str) -> dict[Any, Any]:
    """Add to `entries` those of `others` that it lacks, and return the new id of each whose id changes."""

    def named(catalogue: list[dict[str, Any]]) -> dict[tuple[str, int], dict[str, Any]]:
        counts: Counter[str] = Counter()  # a name may recur, in several folders
        found = {}
        for entry in catalogue:
            key = json.dumps(entry.get(name, entry), sort_keys=True)
            counts[key] += 1
            found[key, counts[key]] = entry
        return found

    known, taken, ids = named(entries), {entry["id"] for entry in entries}, {}
    free = 1 + max((entry["id"] for entry in (*entries, *others) if type(entry["id"]) is int), default=0)
    for key, entry in named(others).items():
        if key not in known:
            known[key], free = (entry | {"id": free}, free + 1) if entry["id"] in taken else (entry, free)
            entries.append(known[key])
        if known[key]["id"] != entry["id"]:
            ids[entry["id"]] = known[key]["id"]
    return ids


def spelled_out(table: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    """A table from COCO JSON with its `bbox` as four columns, whose names say what they are."""
    is_xywh = ("xywh", ("bbox",)) in ((columns.box_format, columns.box), *columns.descriptions)
    if not is_xywh or table.schema.get("bbox") != pl.Array(pl.Float64, 4):
        return table
    box = pl.DataFrame(boxes_of(table, ["bbox"], "xywh"), schema=SPELLED_OUT, orient="row").fill_nan(None)
    at = table.columns.index("bbox")
    return pl.DataFrame([*table.get_columns()[:at], *box, *table.get_columns()[at + 1 :]])


def write_table(table: pl.DataFrame, columns: Columns, output: Path | None) -> None:
    """Write a table as COCO results. Its other columns become further keys."""
    shapes = [(columns.box_format, columns.box), *columns.descriptions]
    box_format, box = next(((kind, box) for kind, box in shapes if kind in UPRIGHT), (None, ()))
    if box_format is None and columns.box_format not in WHOLE:
        raise InputError(
            f"COCO JSON holds upright boxes, outlines, masks or keypoints, not {columns.box_format}"
        )
    images = ["image_id"] if "image_id" in columns.groups else columns.groups
    if len(images) != 1:
        raise InputError(
            "COCO JSON needs one column that names each image: choose it with", Option("group_columns")
        )
    cells = flattened(table)
    coco = {
        "image_id": cells[images[0]],
        "category_id": cells[columns.label] if columns.label else pl.repeat(1, len(cells), eager=True),
    }
    if box_format is not None:
        boxes = pl.Series(nonmax.convert(boxes_of(cells, box, box_format), box_format, "xywh"))
        coco["bbox"] = pl.select(pl.when(boxes.arr.first().is_not_nan()).then(boxes)).to_series()
    if columns.score is not None:
        coco["score"] = cells[columns.score]
    taken = [*images, columns.label, columns.score, *box]
    rest = {f"{c.name}_" if c.name in coco else c.name: c for c in table if c.name not in taken}
    write_bytes(output, records_of(pl.DataFrame(coco | rest)).encode())
