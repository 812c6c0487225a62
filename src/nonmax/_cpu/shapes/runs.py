"""Masks as runs of set pixels, numbered column by column, from COCO's run lengths."""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Vector,
    allocate,
    cast,
    greatest,
    least,
    load,
    load_across,
    load_down,
    maximum,
    minimum,
    repeat,
    total,
    where,
)
from nonmax._cpu.compiler.types import ArrayOf, Doubles, DoubleTable, Integers, IntegerTable
from nonmax._cpu.interrupts import HEAVY
from nonmax._cpu.shapes.upright import box_area, box_at, intersection, ratio

MOST_PIXELS = 1 << 48  # so that float64 counts them exactly
# A character holds five bits of a count, the lowest first, and says whether more follow.
ZERO, DIGIT, NEGATIVE, MORE, LONGEST = 48, 31, 16, 32, 60
UNREADABLE = -1
Text = Annotated[np.ndarray, ArrayOf(1, "u1")]


class Runs(NamedTuple):
    bounds: DoubleTable
    areas: Doubles  # of a mask at fault, the sum of its counts, or UNREADABLE
    sizes: IntegerTable  # height and width
    spans: IntegerTable  # of each mask's runs. Empty runs follow, up to a whole vector
    starts: Doubles
    stops: Doubles

    def effort(self) -> int:
        return HEAVY

    def coverage(self, row: int) -> float:
        return self.areas[row] / box_area(box_at(self.bounds, row))

    def overlap(self, better: int, worse: int, metric: int) -> float:
        if not intersection(box_at(self.bounds, better), box_at(self.bounds, worse)) > 0:
            return 0.0
        starts, stops, shared = self.starts, self.stops, repeat(0.0)
        a, end_a = self.spans[better, 0], self.spans[better, 1]
        b, end_b = self.spans[worse, 0], self.spans[worse, 1]
        while a < end_a and b < end_b:  # a merge of the two lists, four runs against four
            start = maximum(load_down(starts, a), load_across(starts, b))
            stop = minimum(load_down(stops, a), load_across(stops, b))
            shared = shared + maximum(stop - start, 0)
            step = 4 * signed(stops[unsigned(a + 3)] <= stops[unsigned(b + 3)])
            a, b = a + step, b + 4 - step
        return ratio(total(shared), self.areas[better], self.areas[worse], metric)


@kernel
def write_runs(text: Text, listed: Integers, places: IntegerTable, out: Runs) -> None:
    """Mask k is from `places[k]` to `places[k + 1]`: by their first column in `text`, or else in `listed`.

    It is written from the start of its span. One at fault gets bounds of NaN.
    """
    sizes, longest = out.sizes, 0
    for row in range(len(sizes)):
        longest = maximum(longest, places[row + 1, 0] - places[row, 0])
    decoded = allocate(longest, np.int64)
    for row in range(len(sizes)):
        count = _decode(text[places[row, 0] : places[row + 1, 0]], decoded)
        counts = decoded[: maximum(count, 0)] if count else listed[places[row, 1] : places[row + 1, 1]]
        first, runs = out.spans[row, 0], len(counts) // 2
        starts, stops = out.starts[first:], out.stops[first:]
        pixels = _accumulate(counts, starts, stops)
        out.spans[row, 1] = first + runs
        if count != UNREADABLE and pixels == sizes[row, 0] * sizes[row, 1]:
            out.areas[row] = _measure(starts, stops, runs, sizes[row, 0], out.bounds[row])
        else:
            out.areas[row] = UNREADABLE if count == UNREADABLE else pixels
            for side in range(4):
                out.bounds[row, side] = np.nan


@loop
def _decode(text: np.ndarray, counts: np.ndarray) -> int:
    """Returns how many counts there are. Those after the third are written as differences from two before."""
    count, value, shift, last, before_last = 0, 0, 0, 0, 0
    for at in range(len(text)):
        code = signed(text[at]) - ZERO
        if unsigned(code) >= 2 * MORE or shift == LONGEST:
            return UNREADABLE
        value, shift = value | (code & DIGIT) << shift, shift + 5
        if not code & MORE:
            value -= (code & NEGATIVE) << shift - 4
            before_last, last = last, value + (before_last if count > 2 else 0)
            counts[unsigned(count)], count, value, shift = last, count + 1, 0, 0
    return UNREADABLE if shift else count


@loop
def _accumulate(counts: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> float:
    """Write the runs and the empty ones after them. Returns the number of pixels, or UNREADABLE."""
    runs, pixels, seen = len(counts) // 2, 0, 0
    for run in range(runs):
        clear, filled = counts[unsigned(2 * run)], counts[unsigned(2 * run + 1)]
        starts[run], pixels = pixels + clear, pixels + clear + filled
        stops[run], seen = pixels, seen | clear | filled | pixels
    for run in range(runs, runs + LANES):
        starts[run] = stops[run] = pixels
    last = counts[len(counts) - 1] if len(counts) & 1 else 0
    return np.float64(pixels + last if 0 <= seen | last < 2 * MOST_PIXELS else UNREADABLE)


@loop
def _measure(starts: np.ndarray, stops: np.ndarray, runs: int, height: int, bounds: np.ndarray) -> float:
    """Returns the area. A run that goes on into the next column reaches both the top and the bottom."""
    area, left, top, right, bottom = repeat(0.0), repeat(np.inf), repeat(np.inf), repeat(0.0), repeat(0.0)
    for first in range(0, runs, LANES):
        start, stop = load(starts, first), load(stops, first)
        x, last_x, filled = _column(start, height), _column(stop - 1, height), stop > start
        y, end_y = where(last_x > x, 0, start - x * height), minimum(stop - x * height, height)
        left, top = where(filled, minimum(x, left), left), where(filled, minimum(y, top), top)
        right = where(filled, maximum(last_x + 1, right), right)
        bottom = where(filled, maximum(end_y, bottom), bottom)
        area = area + (stop - start)
    bounds[2], bounds[3] = greatest(right), greatest(bottom)
    bounds[0], bounds[1] = minimum(least(left), bounds[2]), minimum(least(top), bounds[3])
    return total(area)


@inline
def _column(pixels: Vector, height: int) -> Vector:
    return cast(cast(pixels / maximum(height, 1), np.int64), np.float64)


@kernel
def compress(counts: Integers) -> np.ndarray:
    """COCO's string for the counts."""
    text, size = allocate(LONGEST // 5 * len(counts), np.uint8), 0
    for at in range(len(counts)):
        value, more = counts[at] - (counts[at - 2] if at > 2 else 0), True
        while more:
            code, value = value & DIGIT, value >> 5
            more = value != (-1 if code & NEGATIVE else 0)
            text[size], size = ZERO + code + MORE * more, size + 1
    return text[:size]
