"""The one pass over a raw tensor, at the speed of memory: which anchors might hold a candidate?

Each channel has a cut, in the tensor's own dtype. An anchor that is below the cut in every watched channel
is ruled out. Passing one too many is harmless, since the rest are then scored exactly.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.heads.sheets import Sheet, below, locate, widen
from nonmax._cpu.jit import inline, loop, method
from nonmax._cpu.machine import lowest_bit
from nonmax._cpu.simd import LANES, bits, load

ALL_BELOW = (1 << LANES) - 1
STRIDE = 4 * LANES


@method
def sift(sieve: NamedTuple, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
    """Write the anchors that pass, in order, and return how many they are."""
    raise NotImplementedError


class Planes(NamedTuple):
    """For a planar sheet: stream through each watched channel, and mark the anchors that pass."""

    watched: np.ndarray
    cuts: np.ndarray

    def sift(self, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
        count, blocks = 0, sheet.cells // LANES + 1
        marks = anchors[sheet.groups * sheet.cells :]
        for group in range(sheet.groups):
            start, step = locate(sheet, image, group * sheet.cells)
            for block in range(blocks):
                marks[block] = 0
            for channel in self.watched:
                _mark(data, start + channel * step, sheet.cells, self.cuts[channel], marks)
            for block in range(blocks):
                lanes = np.int64(marks[block])
                while lanes:
                    anchors[count] = group * sheet.cells + block * LANES + lowest_bit(lanes)
                    lanes &= lanes - 1
                    count += 1
        return count


@loop
def _mark(data: np.ndarray, start: int, cells: int, cut: float, marks: np.ndarray) -> None:
    whole = cells - cells % STRIDE
    for first in range(0, whole, STRIDE):
        at = start + first
        near = below(load(data, at), cut) & below(load(data, at + LANES), cut)
        far = below(load(data, at + 2 * LANES), cut) & below(load(data, at + 3 * LANES), cut)
        if bits(near & far) != ALL_BELOW:
            for part in range(4):
                _mark_block(data, start, first + part * LANES, cut, marks)
    for first in range(whole, cells - LANES + 1, LANES):
        _mark_block(data, start, first, cut, marks)
    for cell in range(cells - cells % LANES, cells):
        if not below(data[start + cell], cut):
            marks[cell // LANES] |= 1 << cell % LANES


@inline
def _mark_block(data: np.ndarray, start: int, first: int, cut: float, marks: np.ndarray) -> None:
    marks[np.uint64(first >> 4)] |= bits(below(load(data, start + first), cut)) ^ ALL_BELOW


class Column(NamedTuple):
    """For rows with one channel to watch, so that most of the tensor is never fetched."""

    channel: int
    cuts: np.ndarray

    def sift(self, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
        start, cut, count = locate(sheet, image, 0)[0] + self.channel, self.cuts[self.channel], 0
        for anchor in range(sheet.cells):
            if not below(data[np.uint64(start + anchor * sheet.channels)], cut):
                anchors[np.uint64(count)] = anchor
                count += 1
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
                quiet = below(load(data, at), load(self.cuts, 0))
                for first in range(LANES, sheet.channels, LANES):
                    quiet = quiet & below(load(data, at + first), load(self.cuts, first))
                if bits(quiet) == ALL_BELOW:
                    continue
            anchors[np.uint64(count)] = anchor
            count += 1
        return count


class Leads(NamedTuple):
    """For rows of logits under a softmax: a class can pass only if it leads the background by its cut."""

    background: int
    cuts: np.ndarray  # as plain numbers

    def sift(self, data: np.ndarray, sheet: Sheet, image: int, anchors: np.ndarray) -> int:
        start, count, dtype = locate(sheet, image, 0)[0], 0, self.cuts.dtype
        whole = _whole_rows(data, sheet, start)
        for anchor in range(sheet.cells):
            if anchor < whole:
                at = start + anchor * sheet.channels
                base, quiet = widen(data[np.uint64(at + self.background)], sheet, dtype), ALL_BELOW
                for first in range(0, sheet.channels, LANES):
                    lead = widen(load(data, at + first), sheet, dtype) - base
                    quiet &= bits(lead < load(self.cuts, first))
                if quiet == ALL_BELOW:
                    continue
            anchors[np.uint64(count)] = anchor
            count += 1
        return count
