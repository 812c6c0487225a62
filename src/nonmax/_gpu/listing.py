"""From the caller's tensors, of any strides and dtype, to corners and a key for each candidate."""

from typing import Any

import triton
import triton.language as tl

from nonmax._gpu.work import LISTED, REFUSED, Image, counter, key_of


@triton.jit
def enlist(image: Image, scores: tl.tensor, ids: tl.tensor, chosen: tl.tensor) -> None:
    """Append the keys of the chosen. Programs append in any order, which sorting undoes."""
    count = tl.sum(chosen.to(tl.int32))
    if count > 0:
        end = tl.atomic_add(counter(image, LISTED), count.to(tl.int64), sem="relaxed")
        tl.store(image.keys + end + tl.cumsum(chosen.to(tl.int32)) - 1, key_of(scores, ids), chosen)


@triton.jit
def refuse(image: Image, bad: tl.tensor) -> None:
    """Note a value that calls for an error. The CPU engine words it."""
    if tl.max(bad.to(tl.int32)) > 0:
        tl.store(counter(image, REFUSED), 1)


@triton.jit
def store_corners(
    target: tl.tensor, source: tl.tensor, step: tl.tensor, mask: tl.tensor, FORMAT: tl.constexpr
) -> Any:
    """Convert boxes, in the precision of `target`. Returns which are finite, and which are not inverted."""
    finite, upright = mask, mask
    for axis in tl.static_range(2):
        low = tl.load(source + axis * step, mask, other=0).to(target.dtype.element_ty)
        high = tl.load(source + (axis + 2) * step, mask, other=0).to(target.dtype.element_ty)
        if FORMAT == "xywh":
            high = low + high
        elif FORMAT == "cxcywh":
            low, high = low - high * 0.5, low + high * 0.5
        finite &= (tl.abs(low) < float("inf")) & (tl.abs(high) < float("inf"))
        upright &= low <= high
        tl.store(target + axis, low, mask)
        tl.store(target + axis + 2, high, mask)
    return finite, upright
