"""Measuring the overlap of boxes."""

import numpy as np

from nonmax._core.arrays import Array, ArrayLike, First, like, outside_graphs
from nonmax._core.box_formats import UPRIGHT
from nonmax._core.boxes import box_error, read_boxes, read_metric, to_shapes
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.threads import parallel_map, slices
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.engine.checks import first_bad_box
from nonmax._cpu.methods.pairwise import box_ratios, chosen_pairs, each_with_each
from nonmax._cpu.shapes.upright import CIOU

MAX_PAIRS = 1 << 32
PAIRS_A_TASK = 1 << 18


@outside_graphs
def iou(
    a: First[Array], b: ArrayLike, *, box_format: str = "xyxy", metric: str = "iou", paired: bool = False
) -> Array:
    """The overlap of each box in `a` with each box in `b`, worked out in float64.

    Args:
        a: (N, 4), or as many columns as `box_format` has.
        b: (M, 4), likewise.
        box_format: As for `nms`.
        metric: "iou" or "ios"; for upright 2-D boxes also "giou", "diou" and "ciou".
        paired: Compare only `a[i]` with `b[i]`.

    Returns:
        (N, M), or (N,) if `paired`. It is float32 if both inputs are, or are narrower; else float64.

    Examples:
        >>> iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [20, 20, 30, 30]])
        array([[0.5, 0. ]])
    """
    first, second = read_boxes(a, box_format, "a"), read_boxes(b, box_format, "b")
    code, rows, columns = read_metric(metric, box_format in UPRIGHT), len(first), len(second)
    if paired and rows != columns:
        raise InputError(
            Option("paired", True), f"needs as many boxes in a as in b, not {rows} and {columns}"
        )
    if not paired and rows * columns > MAX_PAIRS:
        raise InputError(
            Argument("b"),
            f"makes a {rows:,} x {columns:,} matrix, over the limit of {MAX_PAIRS:,}: work in slices",
        )
    both = np.concatenate([first, second])
    shapes = to_shapes(both, box_format)
    if (row := first_bad_box(shapes.bounds)) >= 0:
        culprit = (first, box_format, row, "a") if row < rows else (second, box_format, row - rows, "b")
        raise box_error(*culprit)

    out = np.empty(rows if paired else (rows, columns), both.dtype)
    tasks = slices(rows, PAIRS_A_TASK // (1 if paired else columns + 1) + 1)
    if paired:
        left, right = np.arange(2 * rows, dtype=np.int64).reshape(2, rows)
        parallel_map(lambda part: chosen_pairs(shapes, left[part], right[part], code, out[part]), tasks)
    elif box_format in UPRIGHT and code != CIOU and columns >= LANES:
        others = np.empty((5, columns))
        others[:4] = shapes.bounds[rows:].T
        with np.errstate(all="ignore"):
            others[4] = (others[2] - others[0]) * (others[3] - others[1])
        parallel_map(lambda part: box_ratios(shapes.bounds[part], others, code, out[part]), tasks)
    else:
        parallel_map(lambda part: each_with_each(shapes, part.start, rows, code, out[part]), tasks)
    return like(a, out)
