"""What both ways in, `rows` and `selecting`, do with a candidate that they find."""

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
def is_finite(value: tl.tensor) -> tl.tensor:
    return tl.abs(value) < float("inf")
