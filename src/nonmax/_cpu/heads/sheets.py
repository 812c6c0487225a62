"""A raw tensor is read where it lies, in the order and dtype that it came in.

Numba has no float16, so such a tensor arrives as uint16 and is taken apart with integer instructions,
which every processor has.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nonmax._cpu.jit import inline, kernel, loop
from nonmax._cpu.simd import LANES, Lanes, Value, cast, load, minimum, store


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
def _ordinal(typing: Any, raw: Any, cut: Any) -> Any:
    """Beside a float16 cut, an int16 that rises with `raw` and is highest for NaNs of both signs."""
    if not _is_half(cut):
        return raw(raw, cut), _unchanged

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half, word = values[0], values[0].type
        flip = builder.and_(builder.ashr(half, _constant(word, 15)), _constant(word, 0x7FFF))
        return builder.sub(builder.xor(half, flip), _constant(word, 0x3FF))

    return _shaped_like(raw, types.int16)(raw, cut), emit


@intrinsic
def load_apart(typing: Any, array: Any, offset: Any, step: Any) -> Any:
    """Sixteen items, `step` apart."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        lanes = context.get_value_type(signature.return_type)(None)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, builder.load(address), cgutils.int32_t(lane))
            address = builder.gep(address, [values[2]])
        return lanes

    return Lanes(array.dtype)(array, types.int64, types.int64), emit


@inline
def below(raw: Value, cut: Value) -> Value:
    """`raw < cut`, without widening. A NaN is below nothing."""
    return _ordinal(raw, cut) < _ordinal(cut, cut)


@inline
def unscaled(raw: Value, dtype: Any) -> Value:
    return cast(_unpack(raw), dtype)


@inline
def widen(raw: Value, sheet: Sheet, dtype: Any) -> Value:
    """The number that a raw item stands for."""
    return (unscaled(raw, dtype) - cast(sheet.zero_point, dtype)) * cast(sheet.scale, dtype)


@inline
def locate(sheet: Sheet, image: int, anchor: int) -> tuple[int, int]:
    """Where an anchor's first channel is, and the step from one channel to the next."""
    group = anchor // sheet.cells if sheet.groups > 1 else 0
    block, cell = (image * sheet.groups + group) * sheet.cells * sheet.channels, anchor - group * sheet.cells
    return (block + cell, sheet.cells) if sheet.planar else (block + cell * sheet.channels, 1)


@loop
def read(data: np.ndarray, sheet: Sheet, start: int, step: int, out: np.ndarray) -> None:
    """Fill `out` with the numbers of successive channels."""
    if len(out) < LANES:
        for channel in range(len(out)):
            out[channel] = widen(data[np.uint64(start + channel * step)], sheet, out.dtype)
        return
    for block in range(0, len(out), LANES):
        first = minimum(block, len(out) - LANES)
        raw = load(data, start + first) if step == 1 else load_apart(data, start + first * step, step)
        store(out, first, widen(raw, sheet, out.dtype))


@kernel
def gather(
    data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray, first: int, out: np.ndarray
) -> int:
    """Fill `out` with each anchor's channels from `first` on. Returns an anchor not all finite, or -1."""
    for row in range(len(anchors)):
        (start, step), values, unsound = locate(sheet, image, anchors[row]), out[row], False
        read(data, sheet, start + first * step, step, values)
        for channel in range(len(values)):
            unsound |= not abs(values[channel]) < np.inf
        if unsound:
            return anchors[row]
    return -1
