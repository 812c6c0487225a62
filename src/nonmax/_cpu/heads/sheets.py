"""A raw tensor is read where it lies, in the order and dtype that it came in.

Numba has no float16, so such a tensor arrives as uint16 and is taken apart with integer instructions,
which every processor has.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from nonmax._cpu.jit import inline, kernel
from nonmax._cpu.simd import LANES, Lanes, Value, cast


class Sheet(NamedTuple):
    """How a flat tensor holds its images: each is `groups` blocks of `cells` anchors by `channels`."""

    groups: int
    cells: int
    channels: int
    planar: bool  # a block goes channel by channel, not anchor by anchor
    scale: float
    zero_point: float


def _is_half(kind: Any) -> bool:
    return getattr(kind, "dtype", kind) == types.uint16


def _shaped_like(kind: Any, dtype: Any) -> Any:
    return Lanes(dtype) if isinstance(kind, Lanes) else dtype


def _constant(kind: Any, number: float) -> Any:
    return kind([number] * LANES if isinstance(kind, ir.VectorType) else number)


def _unchanged(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return values[0]


@intrinsic
def _unpack(typing: Any, raw: Any) -> Any:
    """float16 as float32; any other dtype as it is."""
    if not _is_half(raw):
        return raw(raw), _unchanged

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, real = (context.get_value_type(_shaped_like(raw, to)) for to in (types.int32, types.float32))
        half = builder.zext(values[0], word)
        size = builder.and_(half, _constant(word, 0x7FFF))
        finite = builder.icmp_signed("<", size, _constant(word, 0x7C00))
        bias = builder.select(finite, _constant(word, 112 << 23), _constant(word, 224 << 23))
        normal = builder.add(builder.shl(size, _constant(word, 13)), bias)
        tiny = builder.bitcast(builder.fmul(builder.sitofp(size, real), _constant(real, 2.0**-24)), word)
        unsigned = builder.select(builder.icmp_signed("<", size, _constant(word, 0x400)), tiny, normal)
        sign = builder.shl(builder.xor(half, size), _constant(word, 16))
        return builder.bitcast(builder.or_(unsigned, sign), real)

    return _shaped_like(raw, types.float32)(raw), emit


@intrinsic
def _ordinal(typing: Any, raw: Any) -> Any:
    """float16 as an int16 that rises with it, and is highest for NaNs of both signs; others as they are."""
    if not _is_half(raw):
        return raw(raw), _unchanged

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half, word = values[0], values[0].type
        flip = builder.and_(builder.ashr(half, _constant(word, 15)), _constant(word, 0x7FFF))
        return builder.sub(builder.xor(half, flip), _constant(word, 0x3FF))

    return _shaped_like(raw, types.int16)(raw), emit


@inline
def below(raw: Value, cut: Value) -> Value:
    """`raw < cut`, both in the tensor's own dtype. A NaN is below nothing."""
    return _ordinal(raw) < _ordinal(cut)


@inline
def widen(raw: Value, sheet: Sheet, dtype: Any) -> Value:
    """The number that a raw item stands for."""
    return (cast(_unpack(raw), dtype) - cast(sheet.zero_point, dtype)) * cast(sheet.scale, dtype)


@inline
def locate(sheet: Sheet, image: int, anchor: int) -> tuple[int, int]:
    """Where an anchor's first channel is, and the step from one channel to the next."""
    group = anchor // sheet.cells if sheet.groups > 1 else 0
    block, cell = (image * sheet.groups + group) * sheet.cells * sheet.channels, anchor - group * sheet.cells
    return (block + cell, sheet.cells) if sheet.planar else (block + cell * sheet.channels, 1)


@kernel
def gather(
    data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray, channels: np.ndarray, out: np.ndarray
) -> int:
    """Fill a row of `out` with the `channels` of each anchor. Returns the first that is not finite, or -1."""
    for row in range(len(anchors)):
        start, step = locate(sheet, image, anchors[row])
        for column in range(len(channels)):
            out[row, column] = widen(data[np.uint64(start + channels[column] * step)], sheet, out.dtype)
            if not abs(out[row, column]) < np.inf:
                return anchors[row]
    return -1
