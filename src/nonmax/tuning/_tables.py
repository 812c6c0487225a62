"""From the tables that `nonmax run` reads to candidates and to labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from nonmax._api.convert import convert
from nonmax._api.nms import nms
from nonmax._core.box_formats import BOX_FORMATS, UPRIGHT
from nonmax._core.errors import InputError, Option
from nonmax.tables import _files as files
from nonmax.tables._columns import Hints
from nonmax.tables._formats.plain_text import CLASS_LISTS, text_files
from nonmax.tables._formats.source import Source
from nonmax.tables._methods import Settings
from nonmax.tables._predictions import Predictions
from nonmax.tables._tiling import in_scene, names_tiles
from nonmax.tuning._trials import DetectorOutput, Labels, labels_of
from nonmax.tuning._truth import Truth, assembled
from nonmax.tuning._tune import read_candidates

CLASS_FILE = r"(?i)^(task\d_|comp\d_det_[a-z]+_)?(?<name>.*)\.txt$"


def truth_in(path: Path, hints: Hints, format: str | None, names: Sequence[str] | None) -> Truth:
    source = files.read(path, hints, format)
    table = _with_shapes(source.predictions)
    images = _images(table)
    if path.is_dir() and source.columns.groups == ("file",):  # an empty file is an image without objects
        listed = {file.name for file in text_files(path) if file.name not in CLASS_LISTS}
        images = images._replace(names=images.names + sorted(listed - set(images.names)))
    with table.placing_errors():
        nms(table.boxes, table.scores, groups=table.groups, box_format=table.box_format, max_detections=1)
    classes = labels_of(_classes(table), "classes", len(table))
    with source.naming_errors():
        truth = assembled(table.boxes, table.box_format, images, classes, _crowds(source))
    if names is None and (path / "classes.txt").is_file():
        names = (path / "classes.txt").read_text("utf-8-sig", "replace").splitlines()
    named = dict(enumerate(names or ()))
    return replace(
        truth, categories=[kind | {"name": named.get(kind["id"], kind["id"])} for kind in truth.categories]
    )


def in_scenes(sources: Sequence[Source], truth: Truth, shift: bool, tile_size: float | None) -> Predictions:
    """All the predictions. Images that are named as tiles become their scene, unless the labels' are too."""
    table = _with_shapes(files.combined(sources))
    if table.groups is None and len(truth.images) > 1:
        raise InputError(
            f"the truth has {len(truth.images):,} images: pass a folder, or name each box's image with",
            Option("group_columns"),
        )
    labelled = (pl.Series(list(map(str, names))) for names in (truth.images, *truth.aliases))
    if not shift and any(map(names_tiles, labelled)):
        return replace(table, tiles=None)
    if shift or tile_size is not None or table.tiles is not None or any(map(names_tiles, table.group_labels)):
        return in_scene(table, Settings("join", shift=shift, tile_size=tile_size))
    return table


def candidates_in(table: Predictions, sources: Sequence[Source]) -> DetectorOutput:
    tiles = table.tiles
    if tiles is not None and table.box_format in UPRIGHT:
        tiles = convert(tiles, "xyxy", table.box_format)
    with table.placing_errors():
        given = read_candidates(
            table.boxes,
            table.scores,
            _classes(table),
            table.groups,
            None,
            tiles,
            table.box_format,
        )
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


def _crowds(source: Source) -> np.ndarray:
    """Which of the rows with a shape are crowd regions, in a table that has kept COCO's column for that."""
    flags = source.frame.get_column("iscrowd", default=pl.Series([0] * len(source.frame)))
    crowd = np.array([str(flag).lower() in ("1", "1.0", "true") for flag in flags.to_list()], bool)
    return crowd if source.predictions.absent is None else crowd[~source.predictions.absent]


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
