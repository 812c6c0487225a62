"""Suppression of a batch of raw YOLOv8 or YOLOv5 heads: the launches, from the tensor to detections."""

from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from nonmax._gpu import greedy
from nonmax._gpu.launch import Queue, kernel
from nonmax._gpu.overlap import METRICS
from nonmax._gpu.ranking import rank
from nonmax._gpu.selecting import Reading, list_head
from nonmax._gpu.work import KEPT, REFUSED, Style, Work, count_of, new_work, open_image, score_of, this_image

PLANAR_TILE, ROW_TILE = (128, 4), (64, 8)  # anchors by classes
BLOCK = 128
USUAL_LIMIT = 1024  # room is made for more detections than this only once they turn up
MOST_CANDIDATES = 100_000  # in an image that has so many detections; above it the CPU's tree wins

Found = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]  # boxes, scores, classes, anchors; counts


class Selection(NamedTuple):
    """Which scores of a head are candidates, and which of those compete."""

    objectness: bool
    classes: int
    lowest: float
    thresholds: Tensor | None  # one for each class, none under `lowest`; NaN for a class that is not wanted
    ceiling: float
    multi_label: bool
    agnostic: bool


@kernel(warps=4)
def report(
    scratch: tl.tensor,
    counters: tl.tensor,
    kept: tl.tensor,
    rows: tl.int32,
    capacity: tl.int32,
    limit: tl.int32,
    boxes: tl.tensor,
    scores: tl.tensor,
    classes: tl.tensor,
    anchors: tl.tensor,
    counts: tl.tensor,
    width: tl.int32,
    placements: tl.tensor,
    STYLE: tl.constexpr,
    PLACED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Write out the kept candidates, then padding."""
    image = open_image(scratch, counters, kept, rows, capacity, limit, STYLE)
    count = tl.where(count_of(image, REFUSED) > 0, -1, count_of(image, KEPT))
    tl.store(counts + this_image(), count)
    slots = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    filled, inside, places = slots < count, slots < width, this_image() * width + slots
    keys = tl.load(image.kept + slots, filled, other=0)
    ids = keys.to(tl.int32)
    tl.store(scores + places, score_of(keys), inside)
    tl.store(classes + places, tl.where(filled, ids & ((1 << STYLE.class_bits) - 1), -1), inside)
    tl.store(anchors + places, tl.where(filled, ids >> STYLE.class_bits, -1), inside)
    for side in tl.static_range(4):
        value = tl.load(image.kept_boxes + side * limit + slots, filled, other=0)
        if PLACED:
            placement = placements + this_image() * 12 + side
            gain, pad, extent = tl.load(placement), tl.load(placement + 4), tl.load(placement + 8)
            value = tl.minimum(tl.maximum(tl.div_rn(value - pad, gain), 0), extent)
        tl.store(boxes + places * 4 + side, value, inside)


def padded_postprocess(head: Tensor, selection: Selection, threshold: float, limit: int) -> Found:
    """`head` is (images, anchors, channels), or a view of that shape. A refused image has the count -1."""
    with torch.cuda.device_of(head):
        queue, work, style, side = _ranked(head, selection, limit)
        greedy.decide(queue, work, style, side, threshold)
        return _report(queue, work, style, limit, None)


def postprocess(
    head: Tensor, selection: Selection, threshold: float, limit: int, placements: Tensor | None
) -> tuple[Found, list[int]] | None:
    """Padded only to the largest count, and the counts on the host. None leaves the batch to the CPU.

    `placements` is (images, 3, 4): the gain, the pad and the extent of each photo.
    """
    room = min(limit, USUAL_LIMIT)
    with torch.cuda.device_of(head):
        while True:
            queue, work, style, side = _ranked(head, selection, room)
            counters = greedy.decide_and_wait(queue, work, style, side, threshold, likely=1)
            needed = min(limit, max(counters.listed)) if room in counters.kept else 0
            if any(counters.refused) or (needed > room and max(counters.listed) > MOST_CANDIDATES):
                return None
            if needed <= room:
                return _report(queue, work, style, max(counters.kept), placements), counters.kept
            room = needed


def _ranked(head: Tensor, selection: Selection, limit: int) -> tuple[Queue, Work, Style, int]:
    """List and sort the candidates."""
    objectness, classes, lowest, thresholds, ceiling, multi_label, agnostic = selection
    head = head if 1 in head.stride()[1:] else head.contiguous()
    (images, anchors, _), (image_step, anchor_step, channel_step) = head.shape, head.stride()
    counters = head.new_zeros((3, images), dtype=torch.int64)
    capacity = anchors * classes if multi_label else anchors
    kept, chunk = counters.new_empty((images, limit)), greedy.shared_tiles(images).chunk
    queue, work = Queue.of(head, images), new_work(counters, kept, anchors, capacity, chunk)
    style = Style(METRICS.index("iou"), False, not agnostic, True, (classes - 1).bit_length())
    planar = anchor_step == 1
    tile = PLANAR_TILE if planar else ROW_TILE
    reading = Reading(planar, int(objectness), multi_label, thresholds is not None, *tile)
    step = channel_step if planar else anchor_step
    arguments = head, image_step, step, classes, lowest, thresholds, ceiling
    list_head(queue, -(-anchors // reading.anchors), *work, *arguments, style, reading, dtypes=head.dtype)
    return queue, work, style, rank(queue, work, style)


def _report(queue: Queue, work: Work, style: Style, width: int, placements: Tensor | None) -> Found:
    shape, new = (queue.images, width), work.kept.new_empty
    reals = new((*shape, 4), dtype=torch.float32), new(shape, dtype=torch.float32)
    found = *reals, new(shape), new(shape), new(queue.images)
    report(queue, width // BLOCK + 1, *work, *found, width, placements, style, placements is not None, BLOCK)
    return found
