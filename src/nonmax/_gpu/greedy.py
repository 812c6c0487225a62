"""Greedy suppression of ranked candidates, a chunk at a time.

A chunk takes two steps. `compare` finds, for each candidate, whether a box kept from an earlier chunk beats
it, and which better candidates of its own chunk would. `resolve` then works out who stays. Removed boxes are
never looked at again, and memory grows with the number of boxes, not with its square.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from nonmax._gpu.launch import Queue, kernel
from nonmax._gpu.overlap import Boxes, broadcast, error_bound, estimate, exactly
from nonmax._gpu.work import KEPT, LISTED, Counters, Image, Style, Work, carve, count_of, counter, open_image

FREE, IN_DOUBT, BEATEN = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)  # by the boxes kept so far


class Tiles(NamedTuple):
    chunk: int
    part: int  # how much of it is resolved at once: the bits of a part's suppressors must fit in registers
    rows: int  # candidates that a program compares at once, at most 32
    columns: int  # and with how many suppressors


LONE = Tiles(2048, 1024, 8, 512)  # where the whole GPU works on one image, and launches are the cost
WIDE = Tiles(1024, 1024, 8, 512)  # where it works on a batch
NARROW = Tiles(256, 256, 32, 64)  # where one program has an image to itself
DUPLICATES = 12  # candidates for each kept box, more than most detectors give


class Chunk(NamedTuple):
    keys: Any  # pointer to its first
    size: Any
    suppressors: Any  # pointer to (chunk / 32, chunk) words: the better candidates that would remove each one
    verdicts: Any  # pointer to (chunk,)
    staying: Any  # pointer to (chunk / 32,) words: who stays, of the parts that are resolved
    kept: Any  # how many boxes were kept before it


@triton.jit
def open_chunk(image: Image, keys: tl.tensor, start: tl.tensor, TILES: tl.constexpr) -> Chunk:
    suppressors, rest = carve(image.rest, TILES.chunk // 32 * TILES.chunk, tl.int32)
    verdicts, rest = carve(rest, TILES.chunk, tl.int32)
    staying, rest = carve(rest, TILES.chunk // 32, tl.int32)
    size = tl.minimum(count_of(image, LISTED) - start, TILES.chunk)
    return Chunk(image.keys + keys + start, size, suppressors, verdicts, staying, count_of(image, KEPT))


@triton.jit
def keys_at(chunk: Chunk, places: tl.tensor) -> tl.tensor:
    """Places past the end repeat the last candidate, which saves masking every later load."""
    return tl.load(chunk.keys + tl.minimum(places, chunk.size - 1))


@triton.jit
def boxes_of(image: Image, keys: tl.tensor, STYLE: tl.constexpr) -> Boxes:
    ids = keys.to(tl.int32)
    if not STYLE.labelled:
        label = tl.zeros(ids.shape, tl.int32)
    elif STYLE.head:
        label = ids & ((1 << STYLE.class_bits) - 1)
    else:
        label = tl.load(image.labels + ids)
    corners = tl.load(image.boxes + (ids >> STYLE.class_bits)[:, None] * 4 + tl.arange(0, 4)[None, :])
    xs, ys = tl.split(tl.reshape(corners, (ids.shape[0], 2, 2)))  # one wide load a box is quicker than four
    x1, x2 = tl.split(xs)
    y1, y2 = tl.split(ys)
    return Boxes(x1, y1, x2, y2, label)


@triton.jit
def kept_at(image: Image, places: tl.tensor, STYLE: tl.constexpr) -> Boxes:
    box, step = image.kept_boxes + places, image.limit
    label = tl.load(image.kept_labels + places) if STYLE.labelled else tl.zeros(places.shape, tl.int32)
    return Boxes(tl.load(box), tl.load(box + step), tl.load(box + 2 * step), tl.load(box + 3 * step), label)


@triton.jit
def judge(
    image: Image,
    chunk: Chunk,
    first: tl.tensor,
    threshold: tl.tensor,
    STYLE: tl.constexpr,
    TILES: tl.constexpr,
    ROWS: tl.constexpr,
    test: tl.constexpr,
) -> tl.tensor:
    """Write the suppressors and verdicts of ROWS candidates from `first` on. Returns the ambiguous ones."""
    rows = first + tl.arange(0, ROWS)
    ours = broadcast(boxes_of(image, keys_at(chunk, rows), STYLE), 1)
    margin = error_bound(ours)
    worst = tl.full((ROWS, TILES.columns), float("-inf"), ours.x1.dtype)

    for column in range(0, first + ROWS, TILES.columns):
        columns = column + tl.arange(0, TILES.columns)
        theirs = broadcast(boxes_of(image, keys_at(chunk, columns), STYLE), 0)
        over = test(ours, theirs, threshold, STYLE.metric)
        over = tl.where(columns[None, :] < rows[:, None], over, float("-inf"))
        worst = tl.where(tl.abs(over) > margin, worst, 0)  # one ambiguous pair makes its row so
        bits = (over > 0).to(tl.int32) << (columns % 32)[None, :]
        words = column // 32 + tl.arange(0, TILES.columns // 32)
        packed = tl.sum(tl.reshape(bits, (ROWS, TILES.columns // 32, 32)), 2)
        tl.store(chunk.suppressors + words[None, :] * TILES.chunk + rows[:, None], packed)

    for column in range(0, chunk.kept, TILES.columns):
        columns = tl.minimum(column + tl.arange(0, TILES.columns), chunk.kept - 1)
        theirs = broadcast(kept_at(image, columns, STYLE), 0)
        worst = tl.maximum(worst, test(ours, theirs, threshold, STYLE.metric), tl.PropagateNan.ALL)
    verdicts = tl.max(tl.where(worst > margin, BEATEN, tl.where(worst < -margin, FREE, IN_DOUBT)), 1)
    tl.store(chunk.verdicts + rows, verdicts)
    return verdicts == IN_DOUBT


@triton.jit
def compare(
    image: Image,
    chunk: Chunk,
    first: tl.tensor,
    threshold: tl.tensor,
    STYLE: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """Judge a few candidates by the quick estimate, then the rare ambiguous ones by the rule itself."""
    threshold = tl.full((), threshold, tl.float64)
    in_doubt = judge(image, chunk, first, threshold, STYLE, TILES, TILES.rows, estimate)
    pending = tl.sum(in_doubt.to(tl.int32) << tl.arange(0, TILES.rows))
    if pending != 0:
        tl.debug_barrier()  # the second answer must land after the first
        for row in range(TILES.rows):
            if (pending >> row) & 1 != 0:
                judge(image, chunk, first + row, threshold, STYLE, TILES, 1, exactly)


@triton.jit
def unsuppressed(suppressors: tl.tensor, staying: tl.tensor) -> tl.tensor:
    return tl.reduce_or(suppressors & staying, 0) == 0


@triton.jit
def pack(flags: tl.tensor) -> tl.tensor:
    """A column of words, with a bit for each flag."""
    bits = flags.to(tl.int32) << (tl.arange(0, flags.shape[0]) % 32)
    return tl.sum(tl.reshape(bits, (flags.shape[0] // 32, 32)), 1)[:, None]


@triton.jit
def survivors(chunk: Chunk, first: tl.tensor, TILES: tl.constexpr) -> tl.tensor:
    """Who stays, of the part of the chunk from `first` on.

    Supposing that everyone stays, see who is beaten; then suppose that, and so on. Each pass puts right at
    least the first wrong guess, and real scenes need a handful.
    """
    rows, words = tl.arange(0, TILES.part), tl.arange(0, TILES.part // 32)[:, None]
    table = chunk.suppressors + first + words * TILES.chunk + rows[None, :]
    free = tl.load(chunk.verdicts + first + rows, first + rows < chunk.size, other=BEATEN) == FREE
    # Masks that change only between whole tiles and words let the loads be wide.
    written = (rows // TILES.rows < tl.cdiv(chunk.size - first, TILES.rows))[None, :]
    for word in range(0, first // 32, TILES.part // 32):
        earlier = tl.load(table + word * TILES.chunk, written, other=0)
        free &= unsuppressed(earlier, tl.load(chunk.staying + word + words))
    suppressors = tl.load(
        table + first // 32 * TILES.chunk, written & (words <= rows[None, :] // 32), other=0
    )

    stays, staying, changed = free, pack(free), True
    while changed:
        guess = staying
        stays = free & unsuppressed(suppressors, guess)
        staying = pack(stays)
        changed = tl.max(tl.max((staying != guess).to(tl.int32), 0)) > 0
    tl.store(chunk.staying + first // 32 + words, staying)
    return stays


@triton.jit
def resolve(image: Image, chunk: Chunk, STYLE: tl.constexpr, TILES: tl.constexpr) -> None:
    """Append the survivors of a chunk to the kept boxes."""
    kept = chunk.kept
    for first in range(0, chunk.size, TILES.part):
        keys = keys_at(chunk, first + tl.arange(0, TILES.part))
        boxes = boxes_of(image, keys, STYLE)
        stays = survivors(chunk, first, TILES)
        places = kept + tl.cumsum(stays.to(tl.int32)) - 1
        fits = stays & (places < image.limit)
        tl.store(image.kept + places, keys if STYLE.head else keys.to(tl.int32), fits)
        tl.store(image.kept_labels + places, boxes.label, fits)
        for side in tl.static_range(4):
            tl.store(image.kept_boxes + side * image.limit + places, boxes[side], fits)
        kept = tl.max(places) + 1
        tl.debug_barrier()  # the next part reads `staying`
    tl.store(counter(image, KEPT), tl.minimum(kept, image.limit))


@kernel(warps=8)
def compare_chunk(
    scratch: tl.tensor,
    counters: tl.tensor,
    kept: tl.tensor,
    rows: tl.int32,
    capacity: tl.int32,
    limit: tl.int32,
    side: tl.int32,
    start: tl.int32,
    threshold: tl.float64,
    STYLE: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """Compare one chunk, across the whole GPU."""
    image = open_image(scratch, counters, kept, rows, capacity, limit, STYLE)
    chunk, first = open_chunk(image, side * capacity, start, TILES), tl.program_id(1) * TILES.rows
    if (first < chunk.size) & (chunk.kept < limit):
        compare(image, chunk, first, threshold, STYLE, TILES)


@kernel(warps=8)
def resolve_chunk(
    scratch: tl.tensor,
    counters: tl.tensor,
    kept: tl.tensor,
    rows: tl.int32,
    capacity: tl.int32,
    limit: tl.int32,
    side: tl.int32,
    start: tl.int32,
    STYLE: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """Resolve one chunk, in one program an image."""
    image = open_image(scratch, counters, kept, rows, capacity, limit, STYLE)
    chunk = open_chunk(image, side * capacity, start, TILES)
    if (chunk.size > 0) & (chunk.kept < limit):
        resolve(image, chunk, STYLE, TILES)


@kernel(warps=8)
def finish(
    scratch: tl.tensor,
    counters: tl.tensor,
    kept: tl.tensor,
    rows: tl.int32,
    capacity: tl.int32,
    limit: tl.int32,
    side: tl.int32,
    start: tl.int32,
    threshold: tl.float64,
    STYLE: tl.constexpr,
    TILES: tl.constexpr,
) -> None:
    """Compare and resolve all the chunks from `start` on, however many, in one program an image."""
    image = open_image(scratch, counters, kept, rows, capacity, limit, STYLE)
    while (start < count_of(image, LISTED)) & (count_of(image, KEPT) < limit):
        chunk = open_chunk(image, side * capacity, start, TILES)
        for first in range(0, chunk.size, TILES.rows):
            compare(image, chunk, first, threshold, STYLE, TILES)
        tl.debug_barrier()  # each step reads what other threads wrote in the one before
        resolve(image, chunk, STYLE, TILES)
        tl.debug_barrier()
        start += TILES.chunk


def decide(queue: Queue, work: Work, style: Style, side: int, threshold: float) -> None:
    """Fill `work.kept` from the ranked keys, without ever waiting for the device.

    The whole GPU takes as many chunks as it is likely to need to reach the limit. One more launch then takes
    whatever is left, which is usually nothing.
    """
    likely = min(work.capacity, DUPLICATES * work.limit) if work.capacity > NARROW.chunk else 0
    start = _share_chunks(queue, work, style, side, threshold, 0, likely)
    if start < work.capacity:
        finish(queue, 1, *work, side, start, threshold, style, NARROW)


def decide_and_wait(
    queue: Queue, work: Work, style: Style, side: int, threshold: float, likely: int
) -> Counters:
    """For a caller who needs the counts anyway: look after `likely` candidates, and go on if need be."""
    start = 0
    while True:
        start = _share_chunks(queue, work, style, side, threshold, start, likely)
        counters = Counters(*work.counters.tolist())
        left = [
            listed for kept, listed in zip(counters.kept, counters.listed, strict=True) if kept < work.limit
        ]
        if not left or max(left) <= start:
            return counters
        likely = min(max(left), DUPLICATES * start)


def _share_chunks(
    queue: Queue, work: Work, style: Style, side: int, threshold: float, start: int, stop: int
) -> int:
    tiles = shared_tiles(queue.images)
    while start < stop:
        programs = -(-min(tiles.chunk, work.capacity - start) // tiles.rows)
        compare_chunk(queue, programs, *work, side, start, threshold, style, tiles)
        resolve_chunk(queue, 1, *work, side, start, style, tiles)
        start += tiles.chunk
    return start


def shared_tiles(images: int) -> Tiles:
    return LONE if images == 1 else WIDE
