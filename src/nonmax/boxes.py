"""Measuring the overlap of boxes, and writing them in another format."""

import numpy as np

from nonmax._arrays import Array, like, outside_graphs
from nonmax._cpu.overlap import CIOU
from nonmax._cpu.pairwise import box_ratios, chosen_pairs, each_with_each
from nonmax._cpu.polygons import ANCHOR, XS, YS, enclosing_rectangles
from nonmax._cpu.screening import first_bad_box
from nonmax._cpu.simd import LANES
from nonmax._cpu.threads import slices, spread
from nonmax._formats import (
    COLUMNS,
    CUBOIDS,
    QUADS,
    QUARTER_TURNS,
    UPRIGHT,
    box_fault,
    read_boxes,
    read_metric,
    rewritten,
    to_shapes,
)
from nonmax._inputs import read_choice, read_reals

MAX_PAIRS = 1 << 32
PAIRS_A_TASK = 1 << 18


@outside_graphs
def iou(a: Array, b: Array, *, box_format: str = "xyxy", metric: str = "iou", paired: bool = False) -> Array:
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
        raise ValueError(f"paired=True needs as many boxes in a as in b, not {rows} and {columns}")
    if not paired and rows * columns > MAX_PAIRS:
        raise ValueError(
            f"a {rows:,} x {columns:,} matrix is over the limit of {MAX_PAIRS:,}: work in slices"
        )
    both = np.concatenate([first, second])
    shapes = to_shapes(both, box_format)
    if (row := first_bad_box(shapes.bounds)) >= 0:
        culprit = (first, box_format, row, "a") if row < rows else (second, box_format, row - rows, "b")
        raise ValueError(box_fault(*culprit))

    out = np.empty(rows if paired else (rows, columns), both.dtype)
    tasks = slices(rows, PAIRS_A_TASK // (1 if paired else columns + 1) + 1)
    if paired:
        left, right = np.arange(2 * rows, dtype=np.int64).reshape(2, rows)
        spread(lambda part: chosen_pairs(shapes, left[part], right[part], code, out[part]), tasks)
    elif box_format in UPRIGHT and code != CIOU and columns >= LANES:
        others = np.empty((5, columns))
        others[:4] = shapes.bounds[rows:].T
        with np.errstate(all="ignore"):
            others[4] = (others[2] - others[0]) * (others[3] - others[1])
        spread(lambda part: box_ratios(shapes.bounds[part], others, code, out[part]), tasks)
    else:
        spread(lambda part: each_with_each(shapes, part.start, rows, code, out[part]), tasks)
    return like(a, out)


@outside_graphs
def convert(boxes: Array, source: str, target: str) -> Array:
    """The same boxes in another format.

    Where the target cannot hold a shape, it gets the smallest box around it: the upright box around a
    rotated one, or the rotated box around a convex quadrilateral. Values are not checked.

    Args:
        boxes: (..., 4), or as many columns as `source` has.
        source: A box format, as for `nms`.
        target: Another.

    Returns:
        A new array: float32 if `boxes` is, or is narrower; else float64.

    Examples:
        >>> convert([[10, 20, 30, 60]], "xyxy", "cxcywh")
        array([[20., 40., 20., 40.]])
    """
    source, target = read_choice(source, "source", COLUMNS), read_choice(target, "target", COLUMNS)
    if source != target and CUBOIDS in (source, target):
        raise ValueError(f"{source!r} cannot become {target!r}: one is 3-D and the other 2-D")
    given = read_reals(boxes, "boxes")
    if given.shape[-1:] != (COLUMNS[source],):
        given = read_boxes(given, source)
    rows = given.reshape(-1, COLUMNS[source])
    if source == target:
        result = rows.copy()
    elif source in UPRIGHT and target in UPRIGHT:
        result = rewritten(rows, source, target, rows.dtype)
    else:
        with np.errstate(all="ignore"):
            result = _convert_rotated(rows, source, target).astype(rows.dtype, copy=False)
    return like(boxes, result.reshape(*given.shape[:-1], COLUMNS[target]))


def _convert_rotated(boxes: np.ndarray, source: str, target: str) -> np.ndarray:
    if source in UPRIGHT and target == QUADS:
        return rewritten(boxes, source, "xyxy").take([0, 1, 2, 1, 2, 3, 0, 3], axis=1)
    if source in UPRIGHT:
        return np.column_stack([rewritten(boxes, source, "cxcywh"), np.zeros(len(boxes))])
    if source in QUARTER_TURNS and target in QUARTER_TURNS:
        return boxes * np.array([1, 1, 1, 1, QUARTER_TURNS[target] / QUARTER_TURNS[source]])
    if source in QUARTER_TURNS:
        records = to_shapes(boxes, source).records
        points = np.stack([records[:, XS : XS + 4], records[:, YS : YS + 4]], axis=2)
        boxes = (points + records[:, None, ANCHOR : ANCHOR + 2]).reshape(-1, 8)
    if target == QUADS:
        return boxes
    if target in UPRIGHT:
        xs, ys = boxes.T[0::2].copy(), boxes.T[1::2].copy()
        return rewritten(np.column_stack([xs.min(0), ys.min(0), xs.max(0), ys.max(0)]), "xyxy", target)
    out = np.empty((len(boxes), 5))
    enclosing_rectangles(boxes, QUARTER_TURNS[target], out)
    return out
