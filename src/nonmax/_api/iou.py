"""Measuring the overlap of boxes."""

from collections.abc import Callable

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.boxes import box_error, read_kind, read_metric
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax._core.kinds.kind import Given, Kind
from nonmax._core.labels import NO_LABELS
from nonmax._core.threads import parallel_map, slices
from nonmax._cpu.engine.checks import first_bad_box
from nonmax._cpu.methods.box_ratios import box_ratios
from nonmax._cpu.methods.pairwise import chosen_pairs, each_with_each
from nonmax._cpu.shapes import Geometry
from nonmax._cpu.shapes.upright import CIOU, Upright

MAX_PAIRS = 1 << 32
PAIRS_A_TASK = 1 << 18
FEW_COLUMNS = 2  # are quicker one by one than in a vector
LEAST_ROWS = 16  # of a task that first lays out its columns as vectors


@outside_graphs
def iou(
    a: First[Array], b: ArrayLike, *, box_format: str = "xyxy", metric: str = "iou", paired: bool = False
) -> Array:
    """The overlap of each box in `a` with each box in `b`, worked out in float64.

    Args:
        a: (N, 4), or N shapes of another `box_format`.
        b: (M, 4), likewise.
        box_format, metric: As for `nms`.
        paired: Compare only `a[i]` with `b[i]`.

    Returns:
        (N, M), or (N,) if `paired`. Float64, unless both inputs are boxes in float32 or narrower.

    Examples:
        >>> iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [20, 20, 30, 30]])
        array([[0.5, 0. ]])
    """
    kind = read_kind(box_format)
    first, second = kind.read(a, "a"), kind.read(b, "b")
    code, rows, columns = read_metric(metric, kind), len(first), len(second)
    if paired and rows != columns:
        raise InputError(
            Option("paired", True), f"needs as many boxes in a as in b, not {rows} and {columns}"
        )
    if not paired and rows * columns > MAX_PAIRS:
        raise InputError(
            Argument("b"),
            f"makes a {rows:,} x {columns:,} matrix, over the limit of {MAX_PAIRS:,}: work in slices",
        )
    both = kind.joined(first, second)
    shapes = kind.shapes(both, metric)
    _check(kind, first, second, both, shapes, paired)

    out = np.empty(rows if paired else (rows, columns), both.dtype if kind.columns else np.float64)
    pairs_a_task = PAIRS_A_TASK if kind.columns else PAIRS_A_TASK >> 6
    if paired:
        left, right = np.arange(2 * rows, dtype=np.int64).reshape(2, rows)
        tasks = slices(rows, pairs_a_task)
        parallel_map(lambda part: chosen_pairs(shapes, left[part], right[part], code, out[part]), tasks)
    else:
        is_plain = type(shapes) is Upright and code != CIOU and columns > FEW_COLUMNS
        write: Callable[..., None] = box_ratios if is_plain else each_with_each
        tasks = slices(rows, pairs_a_task // (columns + 1) + (LEAST_ROWS if is_plain else 1))
        parallel_map(lambda part: write(shapes, part.start, rows, code, out[part]), tasks)
    return like(a, out)


def _check(kind: Kind, first: Given, second: Given, both: Given, shapes: Geometry, paired: bool) -> None:
    rows, box_format = len(first), kind.box_format
    if (row := first_bad_box(shapes.bounds)) >= 0:
        given, row, name = (first, row, "a") if row < rows else (second, row - rows, "b")
        raise box_error(given, box_format, row, name)
    if type(kind).check_together is Kind.check_together:
        return
    everything = np.arange(len(both))
    groups = everything % max(rows, 1) if paired else NO_LABELS
    try:
        for some in everything[:rows], everything[rows:], everything:  # a and b may have different sources
            kind.check_together(both, shapes, some, groups, "a")
    except InputError as error:
        row, (_, fault, _, cause, *_) = error.row or 0, error.parts  # what follows speaks of `groups`
        name, row = ("a", row) if row < rows else ("b", row - rows)
        raise InputError(Argument(name), fault, Row(row), cause) from None
