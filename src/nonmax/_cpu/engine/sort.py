"""A stable sort of 64-bit keys, which ranks scores, groups labels and arranges the tree.

It sorts by the leading bits in which the keys differ, which tell nearly all of them apart, and then
mends each run that those bits left out of order: a short one by insertion, a long one in the same way.
"""

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    SMALL_ARRAY,
    bit_length,
    cast,
    load,
    maximum,
    minimum,
    repeat,
    scratch,
    store,
    where,
)

SHORT_RUN = 24
FEW = 96  # up to here, comparing all pairs in vector registers beats a radix sort
FEW_BITS = 23  # of the key, in an int32 whose low byte is the position
MANY = 1 << 17  # from here on, one pass splits the keys into runs that fit the cache
DIGIT_BITS = 11  # the counters of one radix pass fit the first-level cache
DIGITS = 1 << DIGIT_BITS
SPARE_BITS = 5  # sorted beyond what the count needs, so that little is left to mend


@routine
def sort(keys: np.ndarray, items: np.ndarray) -> None:
    """Sort int64 `keys` in place, and uint32 `items` with them."""
    count = len(keys)
    counters = scratch(DIGITS if count > SMALL_ARRAY else SMALL_ARRAY, np.uint32)
    _sort(keys, items, scratch(count, np.int64), scratch(count + count // 8 + 2, np.uint32), counters)


@loop
def _sort(
    keys: np.ndarray, items: np.ndarray, spare_keys: np.ndarray, spare_items: np.ndarray, counters: np.ndarray
) -> None:
    count, runs = len(keys), spare_items[len(keys) :]
    runs[0], runs[1], pending = 0, count, 2
    while pending:
        pending -= 2
        start, stop = signed(runs[pending]), signed(runs[pending + 1])
        low, unsorted = _sort_leading(keys[start:stop], items[start:stop], spare_keys, spare_items, counters)
        if unsorted:
            pending = _mend(keys, items, start, stop, low, unsorted, runs, pending)


@inline
def _leading(key: int, low: int, shift: int) -> int:
    return (unsigned(key) - unsigned(low)) >> unsigned(shift)


@inline
def _sort_leading(
    keys: np.ndarray, items: np.ndarray, spare_keys: np.ndarray, spare_items: np.ndarray, counters: np.ndarray
) -> tuple[int, int]:
    """Returns the lowest key, and how many low bits of the keys' distance from it are still unsorted."""
    count, low, high = len(keys), signed(2**63 - 1), signed(-(2**63))
    for at in range(count):
        low, high = minimum(low, keys[at]), maximum(high, keys[at])
    if low >= high:
        return low, 0
    span = bit_length(unsigned(high) - unsigned(low))
    if count <= FEW:
        width = minimum(span, FEW_BITS)
        _count_smaller(keys, items, low, span - width, spare_keys, spare_items, counters)
    else:
        width = minimum(
            span, minimum(bit_length(count) + SPARE_BITS, 2 * DIGIT_BITS) if count < MANY else DIGIT_BITS
        )
        first = width if width < bit_length(len(counters)) else width >> 1
        _distribute(keys, items, low, span - width, spare_keys, spare_items, counters[: 1 << first])
        if first < width:
            shift, rest = span - width + first, counters[: 1 << width - first]
            _distribute(spare_keys[:count], spare_items, low, shift, keys, items, rest)
            return low, span - width
    for at in range(count):
        keys[at], items[at] = spare_keys[at], spare_items[at]
    return low, span - width


@inline
def _count_smaller(
    keys: np.ndarray,
    items: np.ndarray,
    low: int,
    shift: int,
    new_keys: np.ndarray,
    new_items: np.ndarray,
    counters: np.ndarray,
) -> None:
    """An item's place is the number of smaller ones."""
    count, words, places = len(keys), counters[:FEW], counters[FEW:]
    for at in range(count):
        words[at] = _leading(keys[at], low, shift) << 8 | unsigned(at)
    for first in range(0, count, LANES):
        mine, smaller = cast(load(words, first), np.int32), repeat(np.int32(0))
        for at in range(count):
            smaller = where(mine > words[at], smaller + 1, smaller)
        store(places, first, smaller)
    for at in range(count):
        new_keys[places[at]], new_items[places[at]] = keys[at], items[at]


@loop
def _distribute(
    keys: np.ndarray,
    items: np.ndarray,
    low: int,
    shift: int,
    new_keys: np.ndarray,
    new_items: np.ndarray,
    counters: np.ndarray,
) -> None:
    """One pass of a radix sort, with as many digits as there are counters."""
    mask, before = unsigned(len(counters) - 1), 0
    for digit in range(len(counters)):
        counters[digit] = 0
    for at in range(len(keys)):
        counters[_leading(keys[at], low, shift) & mask] += 1
    for digit in range(len(counters)):
        counters[digit], before = before, before + counters[digit]
    for at in range(len(keys)):
        key = keys[at]
        bucket = _leading(key, low, shift) & mask
        place = counters[bucket]
        counters[bucket], new_keys[place], new_items[place] = place + 1, key, items[at]


@inline
def _mend(
    keys: np.ndarray,
    items: np.ndarray,
    start: int,
    stop: int,
    low: int,
    shift: int,
    runs: np.ndarray,
    pending: int,
) -> int:
    """Move each key that is out of order back to its place. If that is far, leave its run for later."""
    at = start + 1
    while at < stop:
        key = keys[unsigned(at)]
        if key < keys[unsigned(at - 1)]:
            item, place, run = items[at], at, _leading(key, low, shift)
            if at - start > SHORT_RUN and _leading(keys[at - SHORT_RUN], low, shift) == run:
                while place > start and _leading(keys[place - 1], low, shift) == run:
                    place -= 1
                while at < stop and _leading(keys[at], low, shift) == run:
                    at += 1
                runs[pending], runs[pending + 1] = place, at
                pending += 2
                continue
            while place > start and key < keys[place - 1]:
                keys[place], items[place] = keys[place - 1], items[place - 1]
                place -= 1
            keys[place], items[place] = key, item
        at += 1
    return pending
