"""A merge sort of each image's keys, whose number only the device knows."""

import triton
import triton.language as tl

from nonmax._gpu.launch import Queue, kernel
from nonmax._gpu.work import LISTED, Style, Work, count_of, open_image

FIRST_RUNS, RUNS = 1024, 16  # how many runs the first pass joins into one, and how many each later pass
FIRST_KEYS, KEYS = 16, 32  # how many keys a program places at once
PROGRAMS = 4096  # enough to fill a GPU


@triton.jit
def count_below(
    source: tl.tensor, count: tl.tensor, keys: tl.tensor, starts: tl.tensor, run: tl.tensor
) -> tl.tensor:
    """For each key and each sorted run, how many of the run's keys are lower: a binary search."""
    lengths = tl.minimum(count - starts, run)[None, :]
    below = tl.zeros((keys.shape[0], starts.shape[0]), tl.int32)
    step = run
    while step > 0:
        inside = below + step <= lengths
        probe = tl.load(source + starts[None, :] + below + step - 1, inside)
        below += tl.where(inside & (probe < keys[:, None]), step, 0)
        step //= 2
    return below


@kernel(warps=4)
def merge_runs(
    scratch: tl.tensor,
    counters: tl.tensor,
    kept: tl.tensor,
    rows: tl.int32,
    capacity: tl.int32,
    limit: tl.int32,
    side: tl.int32,
    STYLE: tl.constexpr,
    RUN: tl.constexpr,
    RUNS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """Join sorted runs, RUNS at a time. Keys are unique, so a key's place is the number of keys below it."""
    image = open_image(scratch, counters, kept, rows, capacity, limit, STYLE)
    source, target = image.keys + side * capacity, image.keys + (1 - side) * capacity
    count = count_of(image, LISTED)
    for first in range(tl.program_id(1) * KEYS, count, tl.num_programs(1) * KEYS):
        places = first + tl.arange(0, KEYS)
        present = places < count
        keys = tl.load(source + places, present)
        joined = first // (RUN * RUNS) * (RUN * RUNS)
        starts = joined + tl.arange(0, RUNS) * RUN
        if RUN == 1:
            others = tl.load(source + starts, starts < count, other=2**63 - 1)
            places = joined + tl.sum((others[None, :] < keys[:, None]).to(tl.int32), 1)
        elif count > RUN:
            places = joined + tl.sum(count_below(source, count, keys, starts, tl.full((), RUN, tl.int32)), 1)
        tl.store(target + places, keys, present)


def rank(queue: Queue, work: Work, style: Style) -> int:
    """Sort the keys. Returns the side that they end up on."""
    side, run, runs, keys = 0, 1, FIRST_RUNS, FIRST_KEYS
    while run < work.capacity:
        programs = min(-(-work.capacity // keys), -(-PROGRAMS // queue.images))
        merge_runs(queue, programs, *work, side, style, run, runs, keys)
        side, run, runs, keys = 1 - side, run * runs, RUNS, KEYS
    return side
