"""Heads with one tensor of boxes and one of scores: SSD, RetinaNet, and plain boxes."""

from collections.abc import Sequence
from functools import partial
from math import inf

import numpy as np

from nonmax._core.box_formats import UPRIGHT
from nonmax._core.errors import Argument, InputError, Option
from nonmax._core.validation import read_choice
from nonmax._cpu.heads.activations import SIGMOID
from nonmax._cpu.heads.decode import Decoded, Offsets
from nonmax._cpu.heads.select import Scoring
from nonmax._cpu.shapes.corners import YXYX
from nonmax.heads._layouts import slips
from nonmax.heads._layouts.head import QUERIES, Block, Head, Layout, Level, Shape
from nonmax.heads._layouts.options import (
    ACTIVATIONS,
    Options,
    count_classes,
    read_activation,
    read_background,
    read_input_size,
    read_pair,
    read_positives,
)


def ssd_priors(
    input_size: int | tuple[int, int] = 300,
    *,
    grids: Sequence[int | tuple[int, int]] = (38, 19, 10, 5, 3, 1),
    scales: Sequence[float] = (0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05),
    aspect_ratios: Sequence[Sequence[float]] = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,)),
    steps: Sequence[float] | None = None,
    clip: bool = True,
) -> np.ndarray:
    """The default boxes of SSD, in the order of its output: by map, row, column, then shape.

    Each cell has a square of its map's scale, a square between that and the next scale, and a wide and a
    tall box for each aspect ratio. The defaults are the 8,732 boxes of SSD300 for COCO.

    Args:
        input_size: The model's input as (height, width), or one number for a square.
        grids: The cells of each feature map, likewise.
        scales: Fractions of the input: one for each map, and one more.
        aspect_ratios: For each map, its ratios other than 1.
        steps: For each map, the pixels from one cell to the next. By default its cells fill the input.
        clip: Whether no box is wider or taller than the input.

    Returns:
        (N, 4) float32 corners in pixels, for `postprocess(..., "ssd", priors=...)`.

    Examples:
        >>> ssd_priors(300, steps=[8, 16, 32, 64, 100, 300]).shape
        (8732, 4)
    """
    extent, sizes = np.array(read_input_size(input_size)[::-1]), read_positives(scales, "scales")
    pitches = None if steps is None else read_positives(steps, "steps")
    if not len(grids) == len(aspect_ratios) == sizes.size - 1 == len(grids if steps is None else steps) > 0:
        raise InputError("grids, aspect_ratios and steps must each have one entry a map, and scales one more")
    priors = []
    for level, (grid, ratios) in enumerate(zip(grids, aspect_ratios, strict=True)):
        rows, columns = read_pair(grid if np.ndim(grid) else (grid, grid), "each of grids")
        roots = np.sqrt(read_positives(ratios, "aspect_ratios")).ravel() if np.size(ratios) else ()
        between = np.sqrt(sizes[level + 1] / sizes[level])
        shapes = [(1, 1), (between, between), *(pair for r in roots for pair in ((r, 1 / r), (1 / r, r)))]
        halves = np.minimum(sizes[level] * np.array(shapes), 1 if clip else inf) * extent / 2
        step = extent / (columns, rows) if pitches is None else pitches[level]
        centres = (np.indices((rows, columns)).reshape(2, -1, 1)[::-1].transpose(1, 2, 0) + 0.5) * step
        priors.append(np.concatenate([centres - halves, centres + halves], axis=2).reshape(-1, 4))
    return np.vstack(priors).astype(np.float32)


def _fits(shapes: list[Shape]) -> bool:
    boxes, scores = shapes
    return len(scores) == 3 and boxes == (*scores[:2], 4) and scores[2] > 0


def _head(
    shapes: list[Shape],
    options: Options,
    activation: str = "none",
    background: int = -1,
    variances: tuple[float, float] | None = None,
) -> Head:
    _, anchors, channels = shapes[1]
    box_format = UPRIGHT[read_choice(options.box_format or "xyxy", "box_format", UPRIGHT)]
    coding: Decoded | Offsets = Decoded(box_format)
    if variances:
        pair = read_positives(variances if options.variances is None else options.variances, "variances")
        if pair.shape != (2,):
            raise InputError(
                Argument("variances"),
                f"must be two numbers, for the centre and the size, not {pair.tolist()}",
            )
        coding = Offsets(box_format, float(pair[0]), float(pair[1]), np.empty((0, 4)))
    scores, boxes = Block(1, anchors, channels), Block(0, anchors, 4)
    scoring = Scoring(
        first_class=0,
        classes=count_classes(channels, options),
        activation=read_activation(options, activation, *ACTIVATIONS),
        background=read_background(options, channels, background),
        ceiling=inf,
    )
    if variances:
        found = slips.boxes_for_offsets(boxes)
        if activation == "sigmoid" and options.background is None and options.activation != "softmax":
            found += slips.softmax_for_sigmoid(scores, last=False)
    else:
        remedy = ": pass", Option("box_format", "xyxy")
        found = slips.corners_for_sizes(boxes, *remedy) if box_format > YXYX else []
        if options.activation is None and isinstance(low := options.score_threshold, float) and 0 < low < 1:
            found += slips.logits_for_probabilities(scores, 0, "sigmoid")
    if anchors in QUERIES and scoring.activation == SIGMOID and options.background is None:
        found += slips.has_background(scores)
    level = Level(scores, boxes, coding)
    return Head([level], scoring, clipped=bool(variances), strict=not variances, slips=found)


_PAIR, _TAKES = "(B, N, 4) and (B, N, C)", ("normalized", "box_format", "activation", "background")
_PRIORS = (*_TAKES, "priors", "variances"), ("priors",)
_SSD = partial(_head, activation="softmax", background=0, variances=(0.1, 0.2))
_RETINANET = partial(_head, activation="sigmoid", variances=(1, 1))
LAYOUTS = {
    "ssd": Layout(_PAIR, 2, _fits, _SSD, *_PRIORS, resize="stretch"),
    "retinanet": Layout(_PAIR, 2, _fits, _RETINANET, *_PRIORS, resize="letterbox_top_left"),
    "boxes": Layout(_PAIR, 2, _fits, _head, _TAKES),
}
