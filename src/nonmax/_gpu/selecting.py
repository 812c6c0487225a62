"""From a raw head to candidates: prefilter the anchors, then score and decode only tiles where some pass."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from nonmax._gpu.launch import kernel
from nonmax._gpu.listing import enlist, is_finite, refuse
from nonmax._gpu.work import Image, open_image, this_image


class Reading(NamedTuple):
    """How a head is read."""

    planar: bool  # whether memory goes channel by channel, not anchor by anchor
    objectness: int  # 1 if such a channel comes before the classes
    multi_label: bool
    per_class: bool  # whether each class has its own threshold
    anchors: int  # in a tile
    classes: int


class Tile(NamedTuple):
    anchors: Any
    source: Any  # pointers to the first channel of each
    step: Any  # from one channel to the next
    classes: Any  # how many the head has


@triton.jit
def channel(tile: Tile, which: tl.constexpr, mask: tl.tensor) -> tl.tensor:
    return tl.load(tile.source + which * tile.step, mask, other=0).to(tl.float32)


@triton.jit
def class_channels(tile: Tile, first: tl.tensor, mask: tl.tensor, READING: tl.constexpr) -> Any:
    """Some classes from `first` on, their values for each anchor, and which of those exist."""
    labels = first + tl.arange(0, READING.classes)[None, :]
    inside = mask[:, None] & (labels < tile.classes)
    source = tile.source[:, None] + (4 + READING.objectness + labels) * tile.step
    return labels, tl.load(source, inside, other=0).to(tl.float32), inside


@triton.jit
def prefilter(
    tile: Tile, present: tl.tensor, lowest: tl.tensor, ceiling: tl.tensor, READING: tl.constexpr
) -> tl.tensor:
    """Which anchors might hold a candidate. This is the one pass over the tensor. NaN is below nothing."""
    if READING.objectness:
        passed = present & ~(
            channel(tile, 4, present) * ceiling < tl.where(lowest > 0, lowest, float("-inf"))
        )
    else:
        reached = tl.full((READING.anchors, READING.classes), 0, tl.int1)
        for first in range(0, tile.classes, READING.classes):
            _, values, inside = class_channels(tile, first, present, READING)
            reached |= inside & ~(values < lowest)
        passed = tl.max(reached.to(tl.int32), 1) > 0
    return passed


@triton.jit
def decode(image: Image, tile: Tile, passed: tl.tensor) -> tl.tensor:
    """Store the corners, and say which boxes are finite. A negative size becomes none at all."""
    finite = passed
    for axis in tl.static_range(2):
        centre = channel(tile, axis, passed).to(tl.float64)
        half = channel(tile, axis + 2, passed).to(tl.float64) * 0.5
        low, high = centre - half, centre + half
        middle, inverted = (low + high) * 0.5, high < low
        low, high = (
            tl.where(inverted, middle, low).to(tl.float32),
            tl.where(inverted, middle, high).to(tl.float32),
        )
        finite &= is_finite(low) & is_finite(high)
        tl.store(image.boxes + tile.anchors * 4 + axis, low, passed)
        tl.store(image.boxes + tile.anchors * 4 + axis + 2, high, passed)
    return finite


@triton.jit
def select(
    image: Image,
    tile: Tile,
    passed: tl.tensor,
    lowest: tl.tensor,
    thresholds: tl.tensor,
    ceiling: tl.tensor,
    STYLE: tl.constexpr,
    READING: tl.constexpr,
) -> None:
    """List each anchor's best class, or all its classes, where they reach their thresholds."""
    finite, ids = decode(image, tile, passed), tile.anchors << STYLE.class_bits
    weight = (channel(tile, 4, passed) if READING.objectness else tl.full(ids.shape, 1, tl.float32))[:, None]
    best = tl.full((READING.anchors, READING.classes), float("-inf"), tl.float32)
    best_label = tl.zeros(best.shape, tl.int32)
    bad = tl.zeros(best.shape, tl.int1)
    for first in range(0, tile.classes, READING.classes):
        labels, values, inside = class_channels(tile, first, passed, READING)
        scores = values * weight
        bad |= inside & ~((values <= ceiling) & (weight <= ceiling) & (scores == scores))
        if READING.multi_label:
            chosen = inside & (
                scores
                >= (tl.load(thresholds + labels, labels < tile.classes) if READING.per_class else lowest)
            )
            bad |= chosen & ~finite[:, None]
            enlist(image, tl.ravel(scores), tl.ravel(ids[:, None] | labels), tl.ravel(chosen))
        else:
            better = inside & (scores > best)
            best, best_label = tl.where(better, scores, best), tl.where(better, labels, best_label)
    if not READING.multi_label:
        score = tl.max(best, 1)
        label = tl.min(tl.where(best == score[:, None], best_label, tile.classes), 1)
        wanted = passed & (score >= (tl.load(thresholds + label) if READING.per_class else lowest))
        bad |= (wanted & ~finite)[:, None]
        enlist(image, score, ids | label, wanted)
    refuse(image, bad)


@kernel(warps=4)
def list_head(
    scratch: tl.tensor,
    counters: tl.tensor,
    kept: tl.tensor,
    rows: tl.int32,
    capacity: tl.int32,
    limit: tl.int32,
    head: tl.tensor,
    image_step: tl.int64,
    step: tl.int64,
    classes: tl.int32,
    lowest: tl.float32,
    thresholds: tl.tensor,
    ceiling: tl.float32,
    STYLE: tl.constexpr,
    READING: tl.constexpr,
) -> None:
    """List the candidates of one tile of anchors. `step` is the stride of the head that is not 1."""
    anchors = tl.program_id(1) * READING.anchors + tl.arange(0, READING.anchors)
    source = head + this_image() * image_step + (anchors if READING.planar else anchors * step)
    tile = Tile(anchors, source, step if READING.planar else 1, classes)
    passed = prefilter(tile, anchors < rows, lowest, ceiling, READING)
    if tl.max(passed.to(tl.int32)) > 0:
        image = open_image(scratch, counters, kept, rows, capacity, limit, STYLE)
        select(image, tile, passed, lowest, thresholds, ceiling, STYLE, READING)
