"""The one pass over a raw tensor, at the speed of memory: which anchors might hold a candidate?

Each channel has a cut, in the tensor's own dtype. An anchor that is below the cut in every watched channel
is ruled out. Passing one too many is harmless, since the rest are then scored exactly.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.heads.sheets import Sheet, below, load_apart, locate, unscaled
from nonmax._cpu.jit import inline, loop, method, signed, unsigned
from nonmax._cpu.machine import lowest_bit, prefetch
from nonmax._cpu.simd import LANES, bits, load

ALL_BELOW = (1 << LANES) - 1
STREAMS = 4  # channels read side by side: memory serves several streams faster than one
AHEAD = 1024  # items: how far a lone stream is fetched before it is read


@method
def sift(sieve: NamedTuple, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
    """Write the anchors that pass, in order, and return how many they are."""
    raise NotImplementedError


@inline
def _append(anchors: np.ndarray, count: int, first: int, lanes: int) -> int:
    while lanes:
        anchors[unsigned(count)] = first + lowest_bit(lanes)
        lanes &= lanes - 1
        count += 1
    return count


class Planes(NamedTuple):
    """For a planar sheet: stream through each watched channel, and mark the anchors that pass."""

    watched: np.ndarray  # channels, in rows of STREAMS
    cuts: np.ndarray

    def sift(self, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
        count, blocks = 0, sheet.cells // LANES + 1
        marks = anchors[sheet.groups * sheet.cells :]
        for group in range(sheet.groups):
            start = locate(sheet, image, group * sheet.cells)[0]
            for block in range(blocks):
                marks[block] = 0
            for row in range(len(self.watched)):
                _mark(data, start, sheet.cells, self.watched[row], self.cuts, marks)
            for block in range(blocks):
                count = _append(anchors, count, group * sheet.cells + block * LANES, signed(marks[block]))
        return count


@loop
def _mark(
    data: np.ndarray, start: int, cells: int, channels: np.ndarray, cuts: np.ndarray, marks: np.ndarray
) -> None:
    starts = (
        start + channels[0] * cells,
        start + channels[1] * cells,
        start + channels[2] * cells,
        start + channels[3] * cells,
    )
    own = cuts[channels[0]], cuts[channels[1]], cuts[channels[2]], cuts[channels[3]]
    for block in range(cells // LANES):
        quiet = below(load(data, starts[0] + block * LANES), own[0])
        for stream in range(1, STREAMS):
            quiet = quiet & below(load(data, starts[stream] + block * LANES), own[stream])
        marks[block] |= bits(quiet) ^ ALL_BELOW
    for cell in range(cells - cells % LANES, cells):
        for stream in range(STREAMS):
            marks[cells // LANES] |= (not below(data[starts[stream] + cell], own[stream])) << cell % LANES


class Column(NamedTuple):
    """For rows with one channel to watch, so that most of the tensor is never fetched."""

    channel: int
    cuts: np.ndarray

    def sift(self, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
        start, cut, count = locate(sheet, image, 0)[0] + self.channel, self.cuts[self.channel], 0
        for first in range(0, sheet.cells - LANES + 1, LANES):
            column = load_apart(data, start + first * sheet.channels, sheet.channels)
            count = _append(anchors, count, first, bits(below(column, cut)) ^ ALL_BELOW)
        for anchor in range(sheet.cells - sheet.cells % LANES, sheet.cells):
            anchors[count] = anchor
            count += not below(data[start + anchor * sheet.channels], cut)
        return count


@inline
def _whole_rows(data: np.ndarray, sheet: Sheet, start: int) -> int:
    """How many rows can be loaded sixteen items at a time without running off the tensor."""
    return (len(data) - start - LANES) // sheet.channels


class Rows(NamedTuple):
    """For rows in which every channel is watched. A load runs into the next row, where no cut is met."""

    cuts: np.ndarray

    def sift(self, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
        start, count = locate(sheet, image, 0)[0], 0
        whole = _whole_rows(data, sheet, start)
        for anchor in range(sheet.cells):
            if anchor < whole:
                at = start + anchor * sheet.channels
                prefetch(data, at + AHEAD)
                quiet = below(load(data, at), load(self.cuts, 0))
                for first in range(LANES, sheet.channels, LANES):
                    prefetch(data, at + first + AHEAD)
                    quiet = quiet & below(load(data, at + first), load(self.cuts, first))
                if bits(quiet) == ALL_BELOW:
                    continue
            anchors[unsigned(count)] = anchor
            count += 1
        return count


class Leads(NamedTuple):
    """For rows of logits under a softmax: a class can pass only if it leads the background by its cut."""

    background: int
    cuts: np.ndarray  # floats, on the scale of the raw items

    def sift(self, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
        start, count, dtype = locate(sheet, image, 0)[0], 0, self.cuts.dtype
        whole = _whole_rows(data, sheet, start)
        for anchor in range(sheet.cells):
            if anchor < whole:
                at = start + anchor * sheet.channels
                prefetch(data, at + AHEAD)
                base = unscaled(data[unsigned(at + self.background)], dtype)
                quiet = unscaled(load(data, at), dtype) - base < load(self.cuts, 0)
                for first in range(LANES, sheet.channels, LANES):
                    prefetch(data, at + first + AHEAD)
                    quiet = quiet & (unscaled(load(data, at + first), dtype) - base < load(self.cuts, first))
                if bits(quiet) == ALL_BELOW:
                    continue
            anchors[unsigned(count)] = anchor
            count += 1
        return count
