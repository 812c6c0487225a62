"""Does one box overlap another by more than the threshold? Asked of every pair from two blocks of boxes."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

METRICS = "iou", "ios", "giou", "diou"  # not CIoU: no two arctangent routines round alike
IOS, GIOU = tl.constexpr(METRICS.index("ios")), tl.constexpr(METRICS.index("giou"))


class Boxes(NamedTuple):
    x1: Any
    y1: Any
    x2: Any
    y2: Any
    label: Any


@triton.jit
def broadcast(boxes: Boxes, AXIS: tl.constexpr) -> Boxes:
    """Add an axis, so that one block runs down and another across."""
    return Boxes(
        tl.expand_dims(boxes.x1, AXIS),
        tl.expand_dims(boxes.y1, AXIS),
        tl.expand_dims(boxes.x2, AXIS),
        tl.expand_dims(boxes.y2, AXIS),
        tl.expand_dims(boxes.label, AXIS),
    )


@triton.jit
def widen(boxes: Boxes) -> Boxes:
    x1, y1, x2, y2, label = boxes
    return Boxes(x1.to(tl.float64), y1.to(tl.float64), x2.to(tl.float64), y2.to(tl.float64), label)


@triton.jit
def area(boxes: Boxes) -> tl.tensor:
    return (boxes.x2 - boxes.x1) * (boxes.y2 - boxes.y1)


@triton.jit
def intersect(a: Boxes, b: Boxes) -> Any:
    """Whether the boxes are of one class and meet, and if so the area that they share."""
    width = tl.minimum(a.x2, b.x2) - tl.maximum(a.x1, b.x1)
    height = tl.minimum(a.y2, b.y2) - tl.maximum(a.y1, b.y1)
    return (width > 0) & (height > 0) & (a.label == b.label), width * height


@triton.jit
def penalty(a: Boxes, b: Boxes, union: tl.tensor, METRIC: tl.constexpr) -> tl.tensor:
    """What GIoU or DIoU takes off the IoU."""
    width = tl.maximum(a.x2, b.x2) - tl.minimum(a.x1, b.x1)
    height = tl.maximum(a.y2, b.y2) - tl.minimum(a.y1, b.y1)
    if METRIC == GIOU:
        amount = (width * height - union) / (width * height)
    else:
        dx, dy = ((a.x1 + a.x2) - (b.x1 + b.x2)) * 0.5, ((a.y1 + a.y2) - (b.y1 + b.y2)) * 0.5
        amount = (dx * dx + dy * dy) / (width * width + height * height)
    return tl.where(amount > 0, amount, 0)


@triton.jit
def exactly(a: Boxes, b: Boxes, threshold: tl.tensor, METRIC: tl.constexpr) -> tl.tensor:
    """The rule itself: inf for yes, -inf for no. Triton rounds a float64 division correctly."""
    wide_a, wide_b = widen(a), widen(b)
    meet, shared = intersect(wide_a, wide_b)
    union = area(wide_a) + area(wide_b) - shared
    overlap = shared / (tl.minimum(area(wide_a), area(wide_b)) if METRIC == IOS else union)
    if METRIC >= GIOU:
        overlap -= penalty(wide_a, wide_b, union, METRIC)
    return tl.where(meet & (overlap > threshold), float("inf"), float("-inf"))


@triton.jit
def estimate(a: Boxes, b: Boxes, threshold: tl.tensor, METRIC: tl.constexpr) -> tl.tensor:
    """By how much area a pair is over the threshold, found without dividing.

    The sign agrees with `exactly` wherever the estimate is further from zero than `error_bound(a)`. Areas
    so large that they might overflow give NaN.
    """
    factor = (threshold if METRIC == IOS else threshold / (1 + threshold)).to(a.x1.dtype)
    share_a = tl.where(area(a) < 2.0**60, factor * area(a), float("nan"))
    share_b = tl.where(area(b) < 2.0**60, factor * area(b), float("nan"))
    meet, shared = intersect(a, b)
    over = shared - (
        tl.minimum(share_a, share_b, tl.PropagateNan.ALL) if METRIC == IOS else share_a + share_b
    )
    if METRIC >= GIOU:  # these are never above the IoU, which can only say no
        over = tl.where(over > 0, 0, over)
    return tl.where(meet, over, float("-inf"))


@triton.jit
def error_bound(a: Boxes) -> tl.tensor:
    """A bound on the error of `estimate` near zero, where both of its terms are at most the area of `a`.

    Ten roundings of 2**-24 go into it, and the constant covers what underflow loses.
    """
    return tl.minimum(area(a), 2.0**60) * 2.0**-19 + 2.0**-80
