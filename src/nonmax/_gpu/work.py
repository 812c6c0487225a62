"""The memory that the kernels of one call share: how the host makes it, and how a program finds its part."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

KEPT, LISTED, REFUSED = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


class Counters(NamedTuple):
    """Those three counters of each image, read back."""

    kept: list[int]
    listed: list[int]  # how many candidates reach the score threshold
    refused: list[int]  # whether a value calls for an error


class Style(NamedTuple):
    """What the kernels of a call are compiled for."""

    metric: int  # its place in METRICS
    double: bool  # whether corners are float64, not float32
    labelled: bool  # whether only boxes of the same class compete
    head: bool = False  # whether the candidates come from a raw head, and so have their class in their id
    class_bits: int = 0  # a candidate's id is its row, shifted left by this much


class Work(NamedTuple):
    """The first arguments of every kernel."""

    scratch: torch.Tensor
    counters: torch.Tensor  # (3, images)
    kept: torch.Tensor  # (images, limit), best first: rows, or for a head, keys
    rows: int  # boxes in an image
    capacity: int  # the most candidates that an image can have
    limit: int


def new_work(counters: torch.Tensor, kept: torch.Tensor, rows: int, capacity: int, chunk: int) -> Work:
    """The scratch has room for all that is carved from it. It is one tensor, as each costs microseconds."""
    limit = kept.shape[-1]
    words = 2 * capacity + 5 * rows + 5 * limit + (chunk // 32 + 2) * chunk // 2 + 8
    return Work(kept.new_empty(counters.shape[1] * words), counters, kept, rows, capacity, limit)


class Image(NamedTuple):
    """Pointers to one image's part of the work."""

    counters: Any
    keys: Any  # (2, capacity) sorted back and forth: the score, so that better is lower, over 32 bits of id
    boxes: Any  # (rows, 4) corners
    labels: Any  # (rows,)
    kept: Any  # (limit,)
    kept_boxes: Any  # (4, limit)
    kept_labels: Any  # (limit,)
    rest: Any  # where the scratch that is left begins, for all images
    limit: Any


@triton.jit
def this_image() -> tl.tensor:
    return tl.program_id(0).to(tl.int64)


@triton.jit
def carve(scratch: tl.tensor, count: tl.tensor, dtype: tl.constexpr) -> Any:
    """Give each image `count` items, aligned to 16 bytes. Returns this image's, and the scratch left."""
    words = (tl.cast(count, tl.int64) * dtype.primitive_bitwidth + 127) // 128 * 2
    return (scratch + this_image() * words).to(tl.pointer_type(dtype)), scratch + tl.num_programs(0) * words


@triton.jit
def open_image(
    scratch: tl.tensor,
    counters: tl.tensor,
    kept: tl.tensor,
    rows: tl.tensor,
    capacity: tl.tensor,
    limit: tl.tensor,
    STYLE: tl.constexpr,
) -> Image:
    keys, scratch = carve(scratch, 2 * capacity, tl.int64)
    boxes, scratch = carve(scratch, 4 * rows, tl.float64 if STYLE.double else tl.float32)
    labels, scratch = carve(scratch, rows, tl.int64)
    kept_boxes, scratch = carve(scratch, 4 * limit, boxes.dtype.element_ty)
    kept_labels, scratch = carve(scratch, limit, tl.int32 if STYLE.head else tl.int64)
    kept += this_image() * limit
    return Image(counters + this_image(), keys, boxes, labels, kept, kept_boxes, kept_labels, scratch, limit)


@triton.jit
def counter(image: Image, which: tl.constexpr) -> tl.tensor:
    return image.counters + which * tl.num_programs(0)


@triton.jit
def count_of(image: Image, which: tl.constexpr) -> tl.tensor:
    return tl.load(counter(image, which)).to(tl.int32)


@triton.jit
def key_of(scores: tl.tensor, ids: tl.tensor) -> tl.tensor:
    """Integers that rise as the float32 score falls, and then as the id rises. Both zeros rank alike."""
    magnitude = tl.abs(scores).to(tl.int32, bitcast=True)
    return (tl.where(scores < 0, magnitude, -magnitude).to(tl.int64) << 32) | ids


@triton.jit
def score_of(keys: tl.tensor) -> tl.tensor:
    falling = (keys >> 32).to(tl.int32)
    magnitude = tl.abs(falling).to(tl.float32, bitcast=True)
    return tl.where(falling > 0, -magnitude, magnitude)
