"""`suppress`: a data frame in, the same kind out."""

import sys
from collections.abc import Sequence
from typing import Any, TypeVar

import polars as pl

from nonmax.tables._columns import Hints
from nonmax.tables._editing import columns_of, edited, flattened
from nonmax.tables._methods import Settings, survivors
from nonmax.tables._predictions import from_frame

Frame = TypeVar("Frame")


def suppress(
    frame: Frame,
    iou_threshold: float | None = None,
    *,
    method: str = "nms",
    score_threshold: float | None = None,
    max_detections: int | None = None,
    metric: str | None = None,
    class_agnostic: bool = False,
    sigma: float | None = None,
    weights: Sequence[float] | None = None,
    conf_type: str | None = None,
    radius: float | None = None,
    sigmas: float | Sequence[float] | None = None,
    shift: bool = False,
    tile_size: float | None = None,
    box_format: str | None = None,
    box_columns: str | Sequence[str] | None = None,
    score_column: str | None = None,
    class_column: str | None = None,
    group_columns: str | Sequence[str] | None = None,
    tile_columns: Sequence[str] | None = None,
    model_column: str | None = None,
) -> Frame:
    """Suppress the rows of a pandas, GeoPandas, Polars or Dask frame or an Arrow table, per image and class.

    Columns are found by their usual names, in any letter case. Rows are compared by their polygon or mask if
    they have one, else by their box. An option left at None takes the default of the method's own function.

    Args:
        frame: a row a detection. A Dask frame gives a lazy result with the rows that one machine would keep.
        iou_threshold: 0.5, except 0.3 for "soft-linear", 0.55 for "fuse" and 0.9 for keypoints.
        method: "nms", "soft", "soft-linear", "soft-matrix", "merge", "merge-weighted", "stitch", "join"
            or "fuse".
        score_threshold: drop scores below this.
        max_detections: keep at most this many rows of each image.
        metric: "iou", "ios", "giou", "diou", "ciou" or "iou_bev".
        class_agnostic: let boxes of different classes suppress each other.
        sigma: the width of the decay of "soft" and "soft-matrix".
        weights: for "fuse", one a model, in the order of their names or numbers.
        conf_type: for "fuse", how a cluster is scored.
        radius: for points, the distance within which a better point removes another.
        sigmas: for keypoints, as in `keypoint_nms`.
        shift: the coordinates are each tile's own; move them into the scene's.
        tile_size: the side of tiles whose image names give only their origin, as DOTA's do.
        box_format: what the box columns hold; needed where their names leave it open.
        box_columns: a name a coordinate, or of one column of lists or shapes. Boxes named here are
            compared even where the rows have polygons.
        score_column: the column of scores.
        class_column: the column of classes; "" if there is none.
        group_columns: the columns that together name a box's image; [] if all rows are one image.
        tile_columns: for "stitch" and "join", the four columns with the corners of each box's tile.
        model_column: for "fuse", the column that names each box's model.

    Returns:
        The surviving rows in input order, with every column, and in pandas and Dask their index. Where the
        method makes new scores or boxes, they replace those in the row of the best member.

    Raises:
        InputError: a column is missing or ambiguous, or a row is bad.

    Examples:
        >>> import polars as pl
        >>> from nonmax.tables import suppress
        >>> rows = [("a.jpg", 0, 0, 10, 10, 0.8), ("a.jpg", 1, 0, 11, 10, 0.9), ("b.jpg", 0, 0, 10, 10, 0.7)]
        >>> frame = pl.DataFrame(rows, ["image", "x1", "y1", "x2", "y2", "score"], orient="row")
        >>> suppress(frame, 0.5)["score"].to_list()
        [0.9, 0.7]
    """
    settings = Settings(
        method,
        iou_threshold,
        score_threshold,
        max_detections,
        metric,
        class_agnostic,
        sigma,
        weights,
        conf_type,
        radius,
        sigmas,
        shift,
        tile_size,
    )
    box, groups, tile = map(_names, (box_columns, group_columns, tile_columns))
    score, label, model = map(_name, (score_column, class_column, model_column))
    hints = Hints(box_format, box, score, label, groups, tile, model)
    return _by_kind(frame, settings.completing(hints), settings)


def _by_kind(frame: Any, hints: Hints, settings: Settings) -> Any:
    if isinstance(frame, pl.DataFrame):
        return _polars(frame, hints, settings)
    if isinstance(frame, pl.LazyFrame):
        return _polars(frame.collect(), hints, settings).lazy()
    if _is_frame_of("pandas", frame):
        return _pandas(frame, hints, settings)
    if _is_frame_of("pyarrow", frame, "Table"):
        return _arrow(frame, hints, settings)
    if _is_frame_of("dask.dataframe", frame):
        from nonmax.tables._cluster import graph

        return graph.suppress(frame, graph.columns_of(frame, hints), settings)
    raise TypeError(
        f"frame must be a pandas, Polars or Dask data frame or an Arrow table, not {type(frame).__name__}"
    )


def _polars(frame: pl.DataFrame, hints: Hints, settings: Settings) -> pl.DataFrame:
    cells = flattened(frame)
    columns = columns_of(cells, hints)
    return edited(frame, survivors(from_frame(cells, columns, "row {}".format), settings), columns)


def _pandas(frame: Any, hints: Hints, settings: Settings) -> Any:
    from nonmax.tables import _pandas_frames as pandas_frames

    columns = pandas_frames.columns_of(frame, hints)
    predictions = from_frame(pandas_frames.to_polars(frame, columns), columns, "row {}".format)
    return pandas_frames.edited(frame, survivors(predictions, settings), columns)


def _arrow(table: Any, hints: Hints, settings: Settings) -> Any:
    from nonmax.tables._formats import arrow

    cells, columns = arrow.read(table, hints)
    kept = survivors(from_frame(cells, columns, "row {}".format), settings)
    return arrow.edited(table, cells, kept, columns)


def _is_frame_of(module: str, frame: object, kind: str = "DataFrame") -> bool:
    return module in sys.modules and isinstance(frame, getattr(sys.modules[module], kind))


def _name(given: object) -> str | None:
    return None if given is None else str(given)  # pandas also has numbers for names


def _names(given: str | Sequence[str] | None) -> list[str] | None:
    if given is None:
        return None
    return [str(name) for name in ([given] if isinstance(given, str | int) else given)]
