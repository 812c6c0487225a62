"""Suppression of boxes and scores that are given as they are: `nms` and `padded_nms`."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from nonmax._gpu import greedy
from nonmax._gpu.launch import Queue, kernel
from nonmax._gpu.listing import enlist, is_finite, refuse
from nonmax._gpu.overlap import METRICS
from nonmax._gpu.ranking import rank
from nonmax._gpu.work import (
    KEPT,
    LISTED,
    REFUSED,
    Image,
    Style,
    Work,
    counter,
    key_of,
    new_work,
    open_image,
    this_image,
)

BLOCK = 1024  # rows that a program lists
FEW, FEW_BLOCK = 16, 512  # rows that a program ranks as it lists them, and how many others it reads at once
FEW_PAIRS = 1 << 26  # in all, for that to be the quicker way
FITS_FLOAT32 = (torch.float32, torch.float16, torch.bfloat16)


class Given(NamedTuple):
    """Pointers to one image's part of the caller's tensors."""

    boxes: Any
    row_step: Any
    side_step: Any
    scores: Any
    merits: Any  # what to rank by
    classes: Any
    rows: Any
    lowest: Any


@triton.jit
def read_rows(
    image: Image, given: Given, ids: tl.tensor, STYLE: tl.constexpr, FORMAT: tl.constexpr, STORE: tl.constexpr
) -> Any:
    """The merits of some rows, which of them are candidates, and which `nms` refuses."""
    present = ids < given.rows
    score = tl.load(given.scores + ids, present).to(tl.float64)
    wanted = present & ~(score < given.lowest)
    sound, source = wanted & (score == score), given.boxes + ids * given.row_step
    for axis in tl.static_range(2):
        low = tl.load(source + axis * given.side_step, present).to(image.boxes.dtype.element_ty)
        high = tl.load(source + (axis + 2) * given.side_step, present).to(low.dtype)
        if FORMAT == "xywh":
            high = low + high
        elif FORMAT == "cxcywh":
            low, high = low - high * 0.5, low + high * 0.5
        sound &= is_finite(low) & is_finite(high) & (low <= high)
        if STORE:
            tl.store(image.boxes + ids * 4 + axis, low, wanted)
            tl.store(image.boxes + ids * 4 + axis + 2, high, wanted)
    if STYLE.labelled:
        label = tl.load(given.classes + ids, present, other=0)
        if STORE:
            tl.store(image.labels + ids, label.to(tl.int64), wanted)
        if label.dtype.is_floating():
            wide = label.to(tl.float64)
            whole = (tl.abs(wide) < 2.0**63) & (tl.floor(wide) == wide)
            sound &= whole
            wanted |= ~whole
    return tl.load(given.merits + ids, present).to(tl.float32), sound, wanted & ~sound


@triton.jit
def place_rows(
    image: Image,
    given: Given,
    STYLE: tl.constexpr,
    FORMAT: tl.constexpr,
    BLOCK: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    """Read every row, to put our own few straight in order. For a small input that beats three launches."""
    own = tl.program_id(1) * OWN + tl.arange(0, OWN)
    merits, chosen, _ = read_rows(image, given, own, STYLE, FORMAT, True)
    keys = key_of(merits, own)
    below = tl.zeros((OWN, BLOCK), tl.int32)
    listed, refused = tl.zeros((BLOCK,), tl.int32), tl.zeros((BLOCK,), tl.int32)
    for first in range(0, given.rows, BLOCK):
        ids = first + tl.arange(0, BLOCK)
        others, sound, bad = read_rows(image, given, ids, STYLE, FORMAT, False)
        below += (tl.where(sound, key_of(others, ids), 2**63 - 1)[None, :] < keys[:, None]).to(tl.int32)
        listed, refused = listed + sound.to(tl.int32), refused | bad.to(tl.int32)
    tl.store(image.keys + tl.sum(below, 1), keys, chosen)
    if tl.program_id(1) == 0:
        tl.store(counter(image, KEPT), 0)
        tl.store(counter(image, LISTED), tl.sum(listed))
        tl.store(counter(image, REFUSED), tl.max(refused))


@kernel(warps=8)
def list_rows(
    scratch: tl.tensor,
    counters: tl.tensor,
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
    lowest: tl.float64,
    STYLE: tl.constexpr,
    FORMAT: tl.constexpr,
    BLOCK: tl.constexpr,
    OWN: tl.constexpr,
) -> None:
    """List OWN rows, if they reach `lowest` and `nms` would not refuse them."""
    image, first = open_image(scratch, counters, kept, rows, capacity, limit, STYLE), this_image() * rows
    boxes += this_image() * image_step

    given = Given(
        boxes,
        row_step,
        side_step,
        scores + first,
        merits + first,
        classes + first,
        rows,
        tl.full((), lowest, tl.float64),
    )
    if OWN < BLOCK:
        place_rows(image, given, STYLE, FORMAT, BLOCK, OWN)
    else:
        ids = tl.program_id(1) * OWN + tl.arange(0, OWN)
        merit, sound, bad = read_rows(image, given, ids, STYLE, FORMAT, True)
        enlist(image, merit, ids, sound)
        refuse(image, bad)


class Request(NamedTuple):
    threshold: float
    lowest: float
    limit: int
    box_format: str
    metric: str


def nms(boxes: Tensor, scores: Tensor, classes: Tensor | None, options: Request) -> Tensor | None:
    """The kept rows of one image, or None if a value calls for an error."""
    rows = scores.shape[0]
    kept = scores.new_empty(min(options.limit, rows), dtype=torch.int64)
    with torch.cuda.device_of(kept):
        ranked = _ranked(1, boxes, (0, *boxes.stride()), scores, classes, kept, options, greedy.LONE.chunk)
        likely = min(rows, greedy.DUPLICATES * options.limit)
        counters = greedy.decide_and_wait(*ranked, options.threshold, likely)
    return None if counters.refused[0] else kept[: counters.kept[0]]


def padded_nms(
    boxes: Tensor, scores: Tensor, classes: Tensor | None, options: Request
) -> tuple[Tensor, Tensor]:
    images, rows = scores.shape
    kept = scores.new_full((images, options.limit), -1, dtype=torch.int64)
    if not (kept.numel() and rows):
        return kept, kept.new_zeros(images)
    with torch.cuda.device_of(kept):
        chunk = greedy.NARROW.chunk if rows <= greedy.NARROW.chunk else greedy.shared_tiles(images).chunk
        queue, work, style, side = _ranked(
            images, boxes, boxes.stride(), scores, classes, kept, options, chunk
        )
        greedy.decide(queue, work, style, side, options.threshold)
    return kept, work.counters[KEPT.value]


def _ranked(
    images: int,
    boxes: Tensor,
    steps: tuple[int, ...],
    scores: Tensor,
    classes: Tensor | None,
    kept: Tensor,
    options: Request,
    chunk: int,
) -> tuple[Queue, Work, Style, int]:
    """List and sort the candidates."""
    rows, scores = scores.shape[-1], scores.contiguous()
    small = images * rows * rows <= FEW_PAIRS
    block, own = (FEW_BLOCK, FEW) if small else (BLOCK, BLOCK)
    counters = (torch.empty if small else torch.zeros)(3, images, dtype=torch.int64, device=kept.device)
    queue, work = Queue.of(kept, images), new_work(counters, kept, rows, rows, chunk)
    single = boxes.dtype in FITS_FLOAT32 and options.box_format in ("xyxy", "yxyx")
    style = Style(METRICS.index(options.metric), not single, classes is not None)
    merits = scores if scores.dtype in FITS_FLOAT32 else _merits(scores)
    classes = scores if classes is None else classes.contiguous()  # any tensor will do for one never read
    arguments = boxes, *steps, scores, merits, classes, options.lowest, style, options.box_format, block, own
    list_rows(queue, -(-rows // own), *work, *arguments, dtypes=(boxes.dtype, scores.dtype, classes.dtype))
    return queue, work, style, 0 if small else rank(queue, work, style)


def _merits(scores: Tensor) -> Tensor:
    """Numbers that rank as the scores do, and fit float32."""
    order = (0.0 - scores.detach().double()).argsort(stable=True)  # subtracting makes both zeros the same
    return order.argsort().neg_().float()
