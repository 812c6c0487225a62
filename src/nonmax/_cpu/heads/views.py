"""A raw tensor is read where it lies, in the order and dtype that it came in."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Value,
    Vector,
    cast,
    load,
    load_apart,
    minimum,
    ordinal,
    store,
    unpack_half,
)
from nonmax._cpu.compiler.types import ArrayOf, Integers

# The dtype of a raw tensor, with float16 as uint16, decides those of its cuts and its results.
Raw = Annotated[np.ndarray, ArrayOf(1, "f4 f8 i1 u1 u2 u2", linked=True)]
Cuts = Annotated[np.ndarray, ArrayOf(1, "f4 f8 i1 u1 u2 u4", linked=True)]
Results = Annotated[np.ndarray, ArrayOf(1, "f4 f8 f4 f4 f4 f4", linked=True)]
ResultTable = Annotated[np.ndarray, ArrayOf(2, "f4 f8 f4 f4 f4 f4", linked=True)]


class TensorView(NamedTuple):
    """How a flat tensor holds its images: each is `groups` blocks of `cells` anchors by `channels`."""

    groups: int
    cells: int
    channels: int
    planar: bool  # a block goes channel by channel, not anchor by anchor
    scale: float
    zero_point: float


@inline
def below(raw: Value, cut: Value) -> Value:
    """`raw < cut`, without widening. A NaN is below nothing."""
    return ordinal(raw, cut) < ordinal(cut, cut)


@inline
def unscaled(raw: Value, dtype: Any) -> Value:
    return cast(unpack_half(raw), dtype)


@inline
def widen(raw: Value, view: TensorView, dtype: Any) -> Value:
    """The number that a raw item stands for."""
    return (unscaled(raw, dtype) - cast(view.zero_point, dtype)) * cast(view.scale, dtype)


@inline
def locate(view: TensorView, image: int, anchor: int) -> tuple[int, int]:
    """Where an anchor's first channel is, and the step from one channel to the next."""
    group = anchor // view.cells if view.groups > 1 else 0
    block, cell = (image * view.groups + group) * view.cells * view.channels, anchor - group * view.cells
    return (block + cell, view.cells) if view.planar else (block + cell * view.channels, 1)


@inline
def read_one(data: np.ndarray, view: TensorView, image: int, anchor: int, channel: int, dtype: Any) -> float:
    start, step = locate(view, image, anchor)
    return widen(data[np.uint64(start + channel * step)], view, dtype)


@inline
def load_raw(data: np.ndarray, start: int, step: int) -> Vector:
    """The items of sixteen successive channels."""
    return load(data, start) if step == 1 else load_apart(data, start, step)


@inline
def read(data: np.ndarray, view: TensorView, start: int, step: int, out: np.ndarray) -> None:
    """Fill `out` with the numbers of successive channels."""
    if len(out) < LANES:
        for channel in range(len(out)):
            out[channel] = widen(data[np.uint64(start + channel * step)], view, out.dtype)
        return
    for block in range(0, len(out), LANES):
        first = minimum(block, len(out) - LANES)
        store(out, first, widen(load_raw(data, start + first * step, step), view, out.dtype))


@kernel
def read_channels(
    data: Raw,
    view: TensorView,
    image: int,
    anchors: Integers,
    first_anchor: int,
    first: int,
    out: ResultTable,
) -> int:
    """Fill the rows of `out` whose anchors are of this level with their channels from `first` on.

    Returns an anchor whose numbers are not all finite, or -1.
    """
    for row in range(len(anchors)):
        if 0 <= anchors[row] - first_anchor < view.groups * view.cells:
            (start, step), values, unsound = locate(view, image, anchors[row] - first_anchor), out[row], False
            read(data, view, start + first * step, step, values)
            for channel in range(len(values)):
                unsound |= not abs(values[channel]) < np.inf
            if unsound:
                return anchors[row]
    return -1
