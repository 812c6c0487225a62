"""Masks at a bit a pixel."""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    bit_count,
    bit_length,
    bits,
    load,
    lowest_bit,
    maximum,
    minimum,
)
from nonmax._cpu.compiler.types import ArrayOf, Doubles, DoubleTable
from nonmax._cpu.interrupts import HEAVY
from nonmax._cpu.shapes.upright import box_area, box_at, ratio

WORD = 64  # pixels
Pixels = Annotated[np.ndarray, ArrayOf(3, "u1")]


class Masks(NamedTuple):
    bounds: DoubleTable
    words: Annotated[np.ndarray, ArrayOf(3, "i8")]  # (N, H, words in a line)
    areas: Doubles

    def effort(self) -> int:
        return HEAVY

    def coverage(self, row: int) -> float:
        return self.areas[row] / box_area(box_at(self.bounds, row))

    def overlap(self, better: int, worse: int, metric: int) -> float:
        a, b, shared = self.bounds[better], self.bounds[worse], 0
        first, end = unsigned(maximum(a[0], b[0]) / WORD), unsigned((minimum(a[2], b[2]) + WORD - 1) / WORD)
        for y in range(unsigned(maximum(a[1], b[1])), unsigned(minimum(a[3], b[3]))):
            for word in range(first, end):
                shared += bit_count(self.words[better, y, word] & self.words[worse, y, word])
        return ratio(np.float64(shared), self.areas[better], self.areas[worse], metric)


@kernel
def pack_masks(pixels: Pixels, masks: Masks) -> None:
    """From (N, H, W) bytes. `masks` comes zeroed, so the empty part of a mask is never written."""
    for row in range(len(pixels)):
        masks.areas[row] = _pack(pixels[row], masks.bounds[row], masks.words[row])


@loop
def _pack(pixels: np.ndarray, bounds: np.ndarray, words: np.ndarray) -> int:
    height, width = pixels.shape
    left, top, right, bottom, area = width, height, 0, 0, 0
    for y in range(height):
        for at in range(words.shape[1] if _any(pixels[y]) else 0):
            word = _word(pixels, y, at * WORD)
            if word:
                words[y, at], top, bottom = word, minimum(top, y), y + 1
                left = minimum(left, at * WORD + lowest_bit(word))
                right = maximum(right, at * WORD + bit_length(word))
                area += bit_count(word)
    if area:
        bounds[0], bounds[1], bounds[2], bounds[3] = left, top, right, bottom
    return area


@inline
def _any(line: np.ndarray) -> bool:
    """With no early exit, so that it is vectorised: most lines of most masks are empty."""
    seen = np.uint8(0)
    for x in range(len(line)):
        seen = np.uint8(seen | line[x])
    return bool(seen)


@inline
def _word(pixels: np.ndarray, y: int, x: int) -> int:
    start, count, word = y * pixels.shape[1] + x, minimum(pixels.shape[1] - x, WORD), 0
    if start + WORD <= pixels.size:
        for shift in range(0, WORD, LANES):
            word |= bits(load(pixels, start + shift) > 0) << shift
        return word if count == WORD else word & (1 << count) - 1
    for shift in range(count):
        word |= signed(pixels[y, x + shift] > 0) << shift
    return word
