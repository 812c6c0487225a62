"""The checks of each call. A kernel samples a tensor, and what looks wrong is confirmed here in full."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.box_formats import UPRIGHT
from nonmax._core.errors import Argument, InputError, Option, Row
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.decode import Cells, Offsets
from nonmax._cpu.heads.probes import Probes, first_match
from nonmax._cpu.heads.views import TensorView
from nonmax._cpu.shapes.corners import YXYX
from nonmax.heads._layouts.head import OUTPUT, Block, Head, Misfit, Slip
from nonmax.heads._layouts.options import Options
from nonmax.heads._layouts.slips import follow_as_corners, sampling

FRACTION, PIXELS = 1.5, 4.0  # no centre in fractions is over the first, and no corner over the second
SMALLEST_INPUT = 96  # of any detector; a smaller one comes with a hand-made tensor
INVERTED = 0.05  # the share of its boxes that a model might turn inside out


class Check(NamedTuple):
    """The slips that one tensor can show."""

    tensor: int
    probes: Probes
    slips: dict[int, Slip]  # by their last test
    view: Callable[[Block], TensorView]


def make_checks(slips: Sequence[Slip], view: Callable[[Block], TensorView]) -> list[Check]:
    checks, slips = [], [slip for slip in slips if slip.block.cells >= slip.fewest]
    for block in dict.fromkeys(slip.block for slip in slips):
        own = [slip for slip in slips if slip.block == block]
        signs = [sign for slip in own for sign in slip.signs]
        ends = np.cumsum([len(slip.signs) for slip in own]) - 1
        tests = np.array([(sign.channel, sign.span, sign.minus, False) for sign in signs], np.int32)
        tests[ends, 3], bounds = True, np.empty((len(signs), 2 * LANES), np.float32)
        for row, sign in zip(bounds, signs, strict=True):
            row[:LANES], row[LANES:] = sign.low, sign.high
        probes = Probes(view(block), *sampling(block.cells), tests, bounds)
        checks.append(Check(block.tensor, probes, dict(zip(ends.tolist(), own, strict=True)), view))
    return checks


def as_numbers(tensor: np.ndarray) -> np.ndarray:
    """Kernels get float16 as its bits."""
    return tensor.view(np.float16) if tensor.dtype == np.uint16 else tensor


def numbers(tensor: np.ndarray, view: TensorView, image: int) -> np.ndarray:
    """What an image's raw items stand for, as (anchors, channels)."""
    blocks = as_numbers(tensor).reshape(
        -1, view.groups, *((view.channels, view.cells) if view.planar else (view.cells, view.channels))
    )
    rows = (blocks[image].swapaxes(1, 2) if view.planar else blocks[image]).reshape(-1, view.channels)
    if rows.dtype in (np.float32, np.float64) and (view.scale, view.zero_point) == (1, 0):
        return rows
    return (rows.astype(np.float32) - np.float32(view.zero_point)) * np.float32(view.scale)


def confirm_slips(check: Check, tensors: Sequence[np.ndarray], image: int, test: int) -> None:
    """Raise for the first slip that is real, from that whose last `test` has matched."""
    while test >= 0:
        block, _, error, confirm, _, boxes = check.slips[test]
        rows = (numbers(tensors[one.tensor], check.view(one), image) for one in (block, boxes) if one)
        with np.errstate(all="ignore"):
            if confirm is None or confirm(*rows):
                raise type(error)(*error.parts)
        test = first_match(tensors[check.tensor], check.probes, image, test + 1)


def usual_magnitudes(head: Head, options: Options) -> tuple[float, float]:
    """The range of the largest number in a level's boxes, unless they are in the wrong units."""
    if isinstance(head.levels[0].coding, Cells):
        return 0, math.inf
    if head.fractions or (options.normalized and options.input_size):
        return 0, PIXELS
    return PIXELS if options.input_size and min(options.input_size) >= SMALLEST_INPUT else 0, math.inf


def check_boxes(boxes: np.ndarray, coding: Any, head: Head, options: Options, image: int) -> None:
    """Raise if the (anchors, 4) raw `boxes` as a whole are inverted or in the wrong units."""
    culprit = OUTPUT
    if isinstance(coding, Offsets):
        culprit, boxes = Argument("priors"), coding.priors
    used = np.flatnonzero(np.isfinite(boxes).all(1) & boxes.any(1))
    boxes, (least, most) = boxes[used], usual_magnitudes(head, options)
    if len(boxes) == 0:
        return
    sizes = boxes[:, 2:] - boxes[:, :2] if coding.box_format <= YXYX else boxes[:, 2:]
    # Until it is trained, YOLO26 has distances of either sign.
    labelled = head.scoring.label >= 0
    excused = labelled and follow_as_corners(boxes)
    if head.strict and not excused and (inverted := (sizes < 0).any(1)).mean() > INVERTED:
        could_be_sizes = not (labelled or head.fractions) and (boxes[:, 2:] < 0).mean() < INVERTED / 2
        raise _inverted(Row(int(used[inverted.argmax()])), image, coding.box_format, could_be_sizes)
    magnitude = np.abs(boxes[:, :2]).max(1)
    if least and magnitude.max() <= FRACTION and np.median(sizes) <= FRACTION:
        cause = "has no centre or corner past the first pixel, so these are fractions of the input: pass"
        raise InputError(culprit, cause, Option("normalized", True))
    if np.median(np.abs(boxes).max(1)) > most:
        cause = f"has coordinates of up to {np.abs(boxes).max():.0f}, which are pixels and not fractions"
        if head.fractions:
            raise Misfit(culprit, cause)
        raise InputError(culprit, cause, ": pass", Option("normalized", False))


def _inverted(row: Row, image: int, box_format: int, could_be_sizes: bool) -> Misfit:
    cause = OUTPUT, "has inverted boxes, the first", row, f"of image {image}"
    if box_format > YXYX or not could_be_sizes:
        return Misfit(*cause)
    return Misfit(
        *cause,
        f", so they are not {list(UPRIGHT)[box_format]!r}: if they are centres and sizes, pass",
        Option("box_format", "cxcywh"),
        "; if a corner and sizes,",
        Option("box_format", "xywh"),
    )
