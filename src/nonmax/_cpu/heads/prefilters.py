"""The one pass over a raw tensor, at the speed of memory: which anchors might hold a candidate?

Each channel has a cut, in the tensor's own dtype. An anchor that is below the cut in every watched channel
is ruled out. Passing one too many is harmless, since the rest are then scored exactly.
"""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, method, signed, unsigned
from nonmax._cpu.compiler.intrinsics import LANES, bits, load, load_apart, lowest_bit, prefetch
from nonmax._cpu.compiler.types import ArrayOf
from nonmax._cpu.heads.views import Cuts, Raw, Results, TensorView, below, locate, unscaled

ALL_BELOW = (1 << LANES) - 1
STREAMS = 4  # channels read side by side: memory serves several streams faster than one
AHEAD = 1024  # items: how far a lone stream is fetched before it is read


@method
def prefilter_anchors(
    prefilter: NamedTuple, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray
) -> int:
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
    """For a planar view: stream through each watched channel, and mark the anchors that pass."""

    watched: Annotated[np.ndarray, ArrayOf(2, "i8")]  # channels, in rows of STREAMS
    cuts: Cuts

    def prefilter_anchors(self, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray) -> int:
        count, blocks = 0, view.cells // LANES + 1
        marks = anchors[view.groups * view.cells :]
        for group in range(view.groups):
            start = locate(view, image, group * view.cells)[0]
            for block in range(blocks):
                marks[block] = 0
            for row in range(len(self.watched)):
                _mark(data, start, view.cells, self.watched[row], self.cuts, marks)
            for block in range(blocks):
                count = _append(anchors, count, group * view.cells + block * LANES, signed(marks[block]))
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
    whole, rest = cells // LANES, cells % LANES
    for block in range(whole):
        marks[block] |= _passing(data, starts, block * LANES, own)
    if whole and rest:  # the last sixteen cells, of which some are marked already
        marks[whole] |= _passing(data, starts, cells - LANES, own) >> LANES - rest
    for cell in range(0 if whole else cells):
        for stream in range(STREAMS):
            marks[0] |= (not below(data[starts[stream] + cell], own[stream])) << cell


@inline
def _passing(data: np.ndarray, starts: tuple[int, ...], first: int, cuts: tuple[float, ...]) -> int:
    low = below(load(data, starts[0] + first), cuts[0])
    for stream in range(1, STREAMS):
        low = low & below(load(data, starts[stream] + first), cuts[stream])
    return bits(low) ^ ALL_BELOW


class Column(NamedTuple):
    """For rows with one channel to watch, so that most of the tensor is never fetched."""

    channel: int
    cuts: Raw

    def prefilter_anchors(self, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray) -> int:
        start, cut, count = locate(view, image, 0)[0] + self.channel, self.cuts[self.channel], 0
        for first in range(0, view.cells - LANES + 1, LANES):
            column = load_apart(data, start + first * view.channels, view.channels)
            count = _append(anchors, count, first, bits(below(column, cut)) ^ ALL_BELOW)
        for anchor in range(view.cells - view.cells % LANES, view.cells):
            anchors[count] = anchor
            count += not below(data[start + anchor * view.channels], cut)
        return count


@inline
def _whole_rows(data: np.ndarray, view: TensorView, start: int) -> int:
    """How many rows can be loaded sixteen items at a time without running off the tensor."""
    return (len(data) - start - LANES) // view.channels


class Rows(NamedTuple):
    """For rows in which every channel is watched. A load runs into the next row, where no cut is met."""

    cuts: Raw

    def prefilter_anchors(self, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray) -> int:
        start, count = locate(view, image, 0)[0], 0
        whole = _whole_rows(data, view, start)
        for anchor in range(view.cells):
            if anchor < whole:
                at = start + anchor * view.channels
                prefetch(data, at + AHEAD)
                low = below(load(data, at), load(self.cuts, 0))
                for first in range(LANES, view.channels, LANES):
                    prefetch(data, at + first + AHEAD)
                    low = low & below(load(data, at + first), load(self.cuts, first))
                if bits(low) == ALL_BELOW:
                    continue
            anchors[unsigned(count)] = anchor
            count += 1
        return count


class Leads(NamedTuple):
    """For rows of logits under a softmax: a class can pass only if it leads the background by its cut."""

    background: int
    cuts: Results  # floats, on the scale of the raw items

    def prefilter_anchors(self, data: np.ndarray, view: TensorView, image: int, anchors: np.ndarray) -> int:
        start, count, dtype = locate(view, image, 0)[0], 0, self.cuts.dtype
        whole = _whole_rows(data, view, start)
        for anchor in range(view.cells):
            if anchor < whole:
                at = start + anchor * view.channels
                prefetch(data, at + AHEAD)
                base = unscaled(data[unsigned(at + self.background)], dtype)
                low = unscaled(load(data, at), dtype) - base < load(self.cuts, 0)
                for first in range(LANES, view.channels, LANES):
                    prefetch(data, at + first + AHEAD)
                    low = low & (unscaled(load(data, at + first), dtype) - base < load(self.cuts, first))
                if bits(low) == ALL_BELOW:
                    continue
            anchors[unsigned(count)] = anchor
            count += 1
        return count


Prefilter = Planes | Column | Rows | Leads
