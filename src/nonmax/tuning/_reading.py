"""Reading labels from a file or a folder."""

import gzip
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from nonmax._core.extras import needs_extra
from nonmax.tuning._coco import from_coco, is_coco
from nonmax.tuning._truth import Truth


def read_truth(
    source: str | PathLike | Mapping[str, Any],
    *,
    photos: str | PathLike | None = None,
    names: Sequence[str] | None = None,
    format: str | None = None,
    box_format: str | None = None,
    box_columns: Sequence[str] | None = None,
    class_column: str | None = None,
    group_columns: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    layer: str | None = None,
) -> Truth:
    """Read labels: COCO annotations, or with the extra `tables` anything that `nonmax run` reads.

    `tune` calls it on a path. Call it yourself to pass options.

    Args:
        source: A file or folder, without scores; or the parsed content of a COCO annotation file.
        photos: The folder of the photos. Their sizes are read if only one of labels and predictions is in
            fractions of the image. By default the `images` folder that goes with YOLO's `labels`.
        names: Those of the classes 0, 1, 2, ... in labels that only number them. By default the lines of
            `classes.txt` in their folder.
        format, box_format, box_columns, class_column, group_columns, columns, layer: As the options of
            `nonmax run`, where the file does not tell.

    Example:
        >>> from pathlib import Path
        >>> from nonmax.tuning import read_truth, tune
        >>> _ = Path("labels.csv").write_text("left,top,right,bottom\\n0,0,10,10\\n")
        >>> tune([[0, 0, 10, 10]], [0.9], read_truth("labels.csv"), methods=["nms"]).best.map
        1.0
    """
    if not isinstance(source, str | PathLike):
        return replace(from_coco(source, "truth"), photos=None if photos is None else Path(photos))
    path = Path(source)
    if is_coco(content := _annotations_in(path)):
        truth = from_coco(content, str(path))
    else:
        with needs_extra("tables"):
            from nonmax.tuning._tables import Hints, truth_in

        named = box_format, box_columns, None, class_column, group_columns
        hints = Hints(*named, columns=columns, layer=layer, scored=False)
        truth = truth_in(path, hints, format, names)
    return replace(truth, photos=_photos_beside(path) if photos is None else Path(photos))


def _annotations_in(path: Path) -> Any:
    """The content of what may be COCO's file. What is wrong with another, the reader of tables will say."""
    data = path.read_bytes() if path.is_file() else b""
    try:
        data = gzip.decompress(data) if path.suffix.lower() == ".gz" else data
        return json.loads(data) if b'"annotations"' in data else None
    except (ValueError, OSError, EOFError, zlib.error):
        return None


def _photos_beside(path: Path) -> Path | None:
    """YOLO keeps the photos of data/labels/val in data/images/val, or else with the labels."""
    parts = path.resolve().parts
    if "labels" in parts:
        last = len(parts) - 1 - parts[::-1].index("labels")
        if (folder := Path(*parts[:last], "images", *parts[last + 1 :])).is_dir():
            return folder
    return path if path.is_dir() else path.parent
