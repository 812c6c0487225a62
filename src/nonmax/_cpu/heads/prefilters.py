"""The one pass over a raw tensor, at the speed of memory: which anchors might hold a candidate?

Each channel has a cut, in the tensor's own dtype. An anchor that is below the cut in every watched channel
is ruled out. Passing one too many is harmless, since the rest are then scored exactly.
"""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, method, routine, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Vector,
    bit_count,
    bits,
    items_in_line,
    load,
    lowest_bit,
    minimum,
    prefetch,
    store,
    where,
)
from nonmax._cpu.compiler.types import ArrayOf, IntegerTable
from nonmax._cpu.engine.blocks import ALL_LANES
from nonmax._cpu.heads.views import Cuts, Raw, Results, TensorView, below, locate, unscaled

# A mark says which classes may pass. Each sets three bits, one for each of its digits: its block of sixteen
# (the ninth shares the bit of the first), its four within the block, and its place among the four.
ANY_CLASS = 0xFFFF
STREAMS = 4  # channels read side by side: memory serves several streams faster than one
LINES_AHEAD = 16  # how far each of them is fetched before it is read
AHEAD = 1024  # items: likewise for a lone stream


@inline
def lone_class(mark: int) -> int:
    """The only class that has made this mark, or -1."""
    number = 16 * lowest_bit(mark) + 4 * lowest_bit(mark >> 8) + lowest_bit(mark >> 12)
    return number if bit_count(mark) == 3 else -1


@method
def prefilter_anchors(
    prefilter: NamedTuple, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray
) -> int:
    """Write the anchors that pass, in order, and return how many they are.

    Above its 32 bits, each may have those that its mark lacks. By default it goes row by row.
    """
    return _prefilter_rows(prefilter, data[locate(view, image, 0)[0] :], view.channels, anchors)


@loop
def _prefilter_rows(prefilter: NamedTuple, data: np.ndarray, channels: int, anchors: np.ndarray) -> int:
    """A load runs into the next row, where no cut is met. One that would run off the tensor is left out."""
    count, readable = 0, (len(data) - LANES) // channels
    for anchor in range(len(anchors)):
        if anchor < readable:
            row = anchor * channels
            prefetch(data, row + AHEAD)
            low = rules_out(prefilter, data, row, 0)
            for first in range(LANES, channels, LANES):
                prefetch(data, row + first + AHEAD)
                low = low & rules_out(prefilter, data, row, first)
            if bits(low) == ALL_LANES:
                continue
        anchors[unsigned(count)], count = anchor, count + 1
    return count


class Planes(NamedTuple):
    """For a planar view: stream through each watched channel, and mark the anchors that pass."""

    watched: IntegerTable  # channels, in rows of STREAMS
    cuts: Cuts
    flags: Annotated[np.ndarray, ArrayOf(1, "u2")]  # for each channel, the mark of an anchor that it passes

    def prefilter_anchors(self, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray) -> int:
        return _prefilter_planes(self, data, view, image, anchors)


@routine
def _prefilter_planes(
    planes: Planes, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray
) -> int:
    count, marks = 0, np.zeros(len(anchors) + LANES, np.uint16)
    if view.cells < LANES:
        marks[: len(anchors)] = ANY_CLASS
    else:
        for first in range(0, len(anchors), view.cells):
            _mark(planes, data[locate(view, image, first)[0] :], marks[first : first + view.cells])
    for first in range(0, len(anchors), LANES):
        marked = bits(load(marks, first) > 0)
        while marked:
            anchor = first + lowest_bit(marked)
            anchors[unsigned(count)] = anchor | (marks[unsigned(anchor)] ^ ANY_CLASS) << 32
            marked, count = marked & marked - 1, count + 1
    return count


@loop
def _mark(planes: Planes, data: np.ndarray, marks: np.ndarray) -> None:
    """Two cache lines of each stream are tested at once, since nearly all are below their cuts."""
    cells, line = len(marks), items_in_line(data)
    for row in range(len(planes.watched)):
        own = planes.watched[row]
        starts = own[0] * cells, own[1] * cells, own[2] * cells, own[3] * cells
        cuts = planes.cuts[own[0]], planes.cuts[own[1]], planes.cuts[own[2]], planes.cuts[own[3]]
        flags = planes.flags[own[0]], planes.flags[own[1]], planes.flags[own[2]], planes.flags[own[3]]
        for first in range(0, cells, 2 * line):
            for start in starts:
                prefetch(data, start + first + LINES_AHEAD * line)
                prefetch(data, start + first + (LINES_AHEAD + 1) * line)
            if first + 2 * line <= cells:
                low = _all_below(data, starts, first, cuts)
                for block in range(LANES, 2 * line, LANES):
                    low = low & _all_below(data, starts, first + block, cuts)
                if bits(low) == ALL_LANES:
                    continue
            for block in range(first, minimum(first + 2 * line, cells), LANES):
                at = minimum(block, cells - LANES)
                marked = load(marks, at)
                for stream in range(STREAMS):
                    low = below(load(data, starts[stream] + at), cuts[stream])
                    marked = where(low, marked, marked | flags[stream])
                store(marks, at, marked)


@inline
def _all_below(data: np.ndarray, starts: tuple[int, ...], first: int, cuts: tuple[float, ...]) -> Vector:
    low = below(load(data, starts[0] + first), cuts[0])
    for stream in range(1, STREAMS):
        low = low & below(load(data, starts[stream] + first), cuts[stream])
    return low


class Column(NamedTuple):
    """For rows with one channel to watch, so that most of the tensor is never fetched."""

    channel: int
    cuts: Cuts

    def prefilter_anchors(self, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray) -> int:
        start, cut, count = locate(view, image, 0)[0] + self.channel, self.cuts[self.channel], 0
        for anchor in range(view.cells):
            if not below(data[unsigned(start + anchor * view.channels)], cut):
                anchors[unsigned(count)], count = anchor, count + 1
        return count


@method
def rules_out(prefilter: NamedTuple, data: np.ndarray, row: int, first: int) -> Vector:
    """Which of the sixteen channels from `first` on cannot pass, in the row that starts at this item."""
    raise NotImplementedError


class Rows(NamedTuple):
    """For rows in which every channel is watched."""

    cuts: Raw

    def rules_out(self, data: np.ndarray, row: int, first: int) -> Vector:
        return below(load(data, row + first), load(self.cuts, first))


class Leads(NamedTuple):
    """For rows of logits under a softmax: a class can pass only if it leads the background by its cut."""

    background: int
    cuts: Results  # floats, on the scale of the raw items

    def rules_out(self, data: np.ndarray, row: int, first: int) -> Vector:
        base = unscaled(data[unsigned(row + self.background)], self.cuts.dtype)
        return unscaled(load(data, row + first), self.cuts.dtype) - base < load(self.cuts, first)


Prefilter = Planes | Column | Rows | Leads
