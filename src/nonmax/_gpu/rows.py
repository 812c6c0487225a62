"""Suppression of boxes and scores that are given as they are: `nms` and `padded_nms`."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from nonmax._gpu import greedy
from nonmax._gpu.launch import Queue, kernel
from nonmax._gpu.listing import enlist, is_finite, refuse
from nonmax._gpu.overlap import METRICS
from nonmax._gpu.ranking import rank
from nonmax._gpu.work import KEPT, Style, Work, counter, new_work, open_image, this_image

BLOCK = 1024
FITS_FLOAT32 = (torch.float32, torch.float16, torch.bfloat16)


@triton.jit
def store_corners(
    target: tl.tensor, source: tl.tensor, step: tl.tensor, mask: tl.tensor, FORMAT: tl.constexpr
) -> tl.tensor:
    """Convert boxes, in the precision of `target`. Returns which are finite and not inverted."""
    sound = mask
    for axis in tl.static_range(2):
        low = tl.load(source + axis * step, mask, other=0).to(target.dtype.element_ty)
        high = tl.load(source + (axis + 2) * step, mask, other=0).to(target.dtype.element_ty)
        if FORMAT == "xywh":
            high = low + high
        elif FORMAT == "cxcywh":
            low, high = low - high * 0.5, low + high * 0.5
        sound &= is_finite(low) & is_finite(high) & (low <= high)
        tl.store(target + axis, low, mask)
        tl.store(target + axis + 2, high, mask)
    return sound


@kernel(warps=8)
def list_rows(
    scratch: tl.tensor,
    tally: tl.tensor,
    kept: tl.tensor,
    rows: tl.int32,
    capacity: tl.int32,
    limit: tl.int32,
    boxes: tl.tensor,
    image_step: tl.int64,
    row_step: tl.int64,
    side_step: tl.int64,
    scores: tl.tensor,
    merits: tl.tensor,
    classes: tl.tensor,
    floor: tl.float64,
    STYLE: tl.constexpr,
    FORMAT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """List the rows that reach `floor`, but for those that `nms` refuses."""
    image = open_image(scratch, tally, kept, rows, capacity, limit, STYLE)
    if tl.num_programs(1) == 1:  # a lone program can clear the tally itself, which saves a launch
        for which in tl.static_range(3):
            tl.store(counter(image, which), 0)
        tl.debug_barrier()
    ids = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    places, present = this_image() * rows + ids, ids < rows
    score = tl.load(scores + places, present).to(tl.float64)
    wanted = present & ~(score < tl.full((), floor, tl.float64))
    source = boxes + this_image() * image_step + ids * row_step
    sound = store_corners(image.boxes + ids * 4, source, side_step, wanted, FORMAT) & (score == score)
    if STYLE.labelled:
        label = tl.load(classes + places, present, other=0)
        tl.store(image.labels + ids, label.to(tl.int64), wanted)
        if label.dtype.is_floating():
            wide = label.to(tl.float64)
            whole = (tl.abs(wide) < 2.0**63) & (tl.floor(wide) == wide)
            sound &= whole
            wanted |= ~whole
    enlist(image, tl.load(merits + places, present).to(tl.float32), ids, sound)
    refuse(image, wanted & ~sound)


class Options(NamedTuple):
    threshold: float
    floor: float
    limit: int
    box_format: str
    metric: str


def nms(boxes: Tensor, scores: Tensor, classes: Tensor | None, options: Options) -> Tensor | None:
    """The kept rows of one image, or None if a value calls for an error."""
    rows = scores.shape[0]
    kept = scores.new_empty(min(options.limit, rows), dtype=torch.int64)
    with torch.cuda.device_of(kept):
        ranked = _ranked(1, boxes, (0, *boxes.stride()), scores, classes, kept, options, greedy.WIDE.chunk)
        likely = min(rows, greedy.DUPLICATES * options.limit)
        tally = greedy.decide_and_wait(*ranked, options.threshold, likely)
    return None if tally.refused[0] else kept[: tally.kept[0]]


def padded_nms(
    boxes: Tensor, scores: Tensor, classes: Tensor | None, options: Options
) -> tuple[Tensor, Tensor]:
    images, rows = scores.shape
    kept = scores.new_full((images, options.limit), -1, dtype=torch.int64)
    if not (kept.numel() and rows):
        return kept, kept.new_zeros(images)
    with torch.cuda.device_of(kept):
        chunk = greedy.NARROW.chunk if rows <= greedy.NARROW.chunk else greedy.WIDE.chunk
        queue, work, style, side = _ranked(
            images, boxes, boxes.stride(), scores, classes, kept, options, chunk
        )
        greedy.decide(queue, work, style, side, options.threshold)
    return kept, work.tally[KEPT.value]


def _ranked(
    images: int,
    boxes: Tensor,
    steps: tuple[int, ...],
    scores: Tensor,
    classes: Tensor | None,
    kept: Tensor,
    options: Options,
    chunk: int,
) -> tuple[Queue, Work, Style, int]:
    """List and sort the candidates."""
    rows, scores = scores.shape[-1], scores.contiguous()
    programs = -(-rows // BLOCK)
    tally = (torch.empty if programs == 1 else torch.zeros)(3, images, dtype=torch.int64, device=kept.device)
    queue, work = Queue.of(kept, images), new_work(tally, kept, rows, rows, chunk)
    single = boxes.dtype in FITS_FLOAT32 and options.box_format in ("xyxy", "yxyx")
    style = Style(METRICS.index(options.metric), not single, classes is not None)
    merits = scores if scores.dtype in FITS_FLOAT32 else _merits(scores)
    classes = scores if classes is None else classes.contiguous()  # any tensor will do for one never read
    arguments = boxes, *steps, scores, merits, classes, options.floor, style, options.box_format, BLOCK
    list_rows(queue, programs, *work, *arguments, dtypes=(boxes.dtype, scores.dtype, classes.dtype))
    return queue, work, style, rank(queue, work, style)


def _merits(scores: Tensor) -> Tensor:
    """Numbers that rank as the scores do, and fit float32."""
    order = (0.0 - scores.detach().double()).argsort(stable=True)  # subtracting makes both zeros the same
    return order.argsort().neg_().float()
