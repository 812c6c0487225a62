"""From the tables that `nonmax run` reads to candidates and to labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nonmax._api.nms import nms
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import InputError, Option
from nonmax.tables import _files as files
from nonmax.tables._columns import Hints, matching
from nonmax.tables._formats.plain_text import CLASS_LISTS, PlainText, text_files
from nonmax.tables._formats.source import Source
from nonmax.tables._methods import Settings
from nonmax.tables._names import plain
from nonmax.tables._predictions import Predictions
from nonmax.tables._tiling import in_scene, names_tiles
from nonmax.tuning._trials import DetectorOutput, Labels, labels_of
from nonmax.tuning._truth import Truth, in_order
from nonmax.tuning._tune import read_candidates

CLASS_FILE = r"(?i)^(task\d_|comp\d_det_[a-z]+_)?(?<name>.*)\.txt$"


def truth_in(path: Path, hints: Hints, format: str | None, names: Sequence[str] | None) -> Truth:
    source = files.read(path, hints, format)
    crowd, any_class = _ignored(source)
    table = _with_shapes(source.predictions)
    images = _images(table)
    known = set(map(str, images.names))
    images = images._replace(
        names=images.names + [name for name in _listed(source) if str(name) not in known]
    )
    if names is None and (path / "classes.txt").is_file():
        names = (path / "classes.txt").read_text("utf-8-sig", "replace").splitlines()
    named = {number: name for number, name in enumerate(names or ()) if name.strip()}
    own = np.flatnonzero(~any_class)
    classes = labels_of(_classes(table.take(own)), "classes", len(own))
    if named.keys() & classes.names:  # a detection of a listed class without objects is wrong
        classes = classes._replace(names=classes.names + sorted(named.keys() - classes.names))
    # A region that is ignored whatever the class is a crowd of each. KITTI gives those no 3-D box.
    regions = np.flatnonzero(any_class & (table.box_format != "cxcyczlwh_rad"))
    each = np.arange(len(classes.names))
    rows = np.concatenate([own, regions.repeat(len(each))])
    table, images = table.take(rows), images._replace(codes=images.codes[rows])
    classes = classes._replace(codes=np.concatenate([classes.codes, np.tile(each, len(regions))]))
    with table.placing_errors():
        nms(table.boxes, table.scores, groups=table.groups, box_format=table.box_format, max_detections=1)
    classes = in_order(classes._replace(aliases=([named.get(label, label) for label in classes.names],)))
    is_yolo = path.is_dir() and isinstance(source, PlainText) and source.preset.format.startswith("yolo")
    with source.naming_errors():
        truth = Truth(table.boxes, table.box_format, in_order(images), classes, (crowd | any_class)[rows])
    return replace(truth, omits_background=is_yolo)


def _listed(source: Source) -> list[Any]:
    """The images, even those without objects: an empty file in a folder, or a row without a shape."""
    if source.path.is_dir() and source.columns.groups == ("file",):
        return [file.name for file in text_files(source.path) if file.name not in CLASS_LISTS]
    if source.predictions.absent is None or len(source.columns.groups) != 1:
        return []
    return _values(source.frame[source.columns.groups[0]].drop_nulls().unique()).tolist()


def in_scenes(sources: Sequence[Source], truth: Truth, shift: bool, tile_size: float | None) -> Predictions:
    """All the predictions. Images that are named as tiles become their scene, unless the labels' are too."""
    table = _with_shapes(files.combined(sources))
    if table.groups is None and len(truth.images.names) > 1:
        raise InputError(
            f"the truth has {len(truth.images.names):,} images: pass a folder, or name each box's image with",
            Option("group_columns"),
        )
    labelled = (pl.Series(list(map(str, names))) for names in (truth.images.names, *truth.images.aliases))
    if not shift and any(map(names_tiles, labelled)):
        return replace(table, tiles=None)
    if shift or tile_size is not None or table.tiles is not None or any(map(names_tiles, table.group_labels)):
        return in_scene(table, Settings("join", shift=shift, tile_size=tile_size))
    return table


def run_options(table: Predictions, sources: Sequence[Source]) -> dict[str, Any]:
    """What plain NMS in `run` must be told, to divide the rows into images as `in_scenes` has."""
    options: dict[str, Any] = {}
    filled = [source for source in sources if len(source.frame)]
    if table.tiles is not None and any(map(names_tiles, filled[0].predictions.group_labels)):
        options["tile_size"] = float((table.tiles[:, 2:] - table.tiles[:, :2]).max())
    if len(sources) > 1 and not all(source.columns.name_files for source in filled):
        groups = ",".join(filled[0].columns.groups)
        options |= {"group_columns": groups} if groups else {"one_image": True}
    return options


def candidates_in(table: Predictions, sources: Sequence[Source]) -> DetectorOutput:
    labels = _classes(table), table.groups, None
    with table.placing_errors():
        given = read_candidates(table.boxes, table.scores, *labels, table.tiles_as_taken, table.box_format)
    return replace(given, images=_images(table), models=_models(table, sources))


def _with_shapes(table: Predictions) -> Predictions:
    if table.box_format not in BOX_FORMATS:
        raise InputError(
            f"tuning needs shapes that overlap, not {table.box_format} rows: if they also have boxes, see",
            Option("box_columns"),
        )
    return table.present().upright()


def _images(table: Predictions) -> Labels:
    """Named by each column that tells them apart by itself, `image_id` first, and by all of them together."""
    if table.groups is None:
        return labels_of(None, "groups", len(table))
    _, firsts, codes = np.unique(table.groups, return_index=True, return_inverse=True)
    ordered = sorted(table.group_labels, key=lambda column: column.name != "image_id")
    columns = [_values(column[firsts]).tolist() for column in ordered]
    names = [column for column in columns if len(set(column)) == len(column)]
    if len(columns) > 1 and len(names) < len(columns):  # a video and a frame
        names.append([" ".join(map(str, parts)) for parts in zip(*columns, strict=True)])
    return Labels(codes, names[0], tuple(names[1:]))


def _models(table: Predictions, sources: Sequence[Source]) -> Labels | None:
    """None if there is one model, or if the inputs only divide the images or the tiles among them."""
    if table.model_labels is None:
        return None
    codes, count = table.models()
    places = [np.zeros(len(table)) if table.groups is None else table.groups]
    seen = pl.DataFrame(
        np.column_stack(places + ([] if table.tiles is None else [table.tiles])), orient="row"
    )
    if count < 2 or (len(sources) > 1 and seen.with_columns(model=codes).n_unique() == seen.n_unique()):
        return None
    if len(sources) > 1:
        return Labels(codes, [str(source.path) for source in sources])
    return Labels(codes, _values(table.model_labels[np.unique(codes, return_index=True)[1]]).tolist())


def _ignored(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Of the rows with a shape, those that excuse a detection: of their own class, and of any class."""

    def holds(name: str | None, *values: str) -> np.ndarray:
        column = next(iter(matching(source.frame.columns, [plain(name or "")])), None)
        cells = source.frame[column].to_list() if column else [None] * len(source.frame)
        return np.array([str(cell).strip().lower().removesuffix(".0") in values for cell in cells], bool)

    own = holds("iscrowd", "1", "true") | holds("difficult", "1", "2", "true")  # COCO; VOC and DOTA
    any_class = holds("considered", "0") | holds(source.columns.label, "dontcare")  # MOT and VisDrone; KITTI
    present = slice(None) if source.predictions.absent is None else ~source.predictions.absent
    return own[present], any_class[present]


def _classes(table: Predictions) -> np.ndarray | None:
    """DOTA's and Pascal VOC's results are a file a class, named after it."""
    if (column := table.class_labels) is None:
        return None
    return _values(column.cast(str).str.replace(CLASS_FILE, "${name}") if column.name == "file" else column)


def _values(column: pl.Series) -> np.ndarray:
    """Whole numbers as such, even from a text file: they are compared much faster."""
    text = column.cast(str).str.replace(r"^(\d+)\.0+$", "$1")
    numbers = text.cast(int, strict=False)
    return numbers.to_numpy() if numbers.cast(str).eq_missing(text).all() else text.to_numpy().astype(str)
