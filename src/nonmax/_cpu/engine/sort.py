"""A stable sort, which ranks scores, groups labels and arranges the tree.

A key and its item move as one word. Words are sorted by the leading bits in which their keys differ, which
tell nearly all of them apart: a few by a bitonic network, more by radix. Each run that those bits left out of
order is then mended: a short one by insertion, a long one in the same way.
"""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    SMALL_ARRAY,
    bit_length,
    bits,
    load,
    lowest_bit,
    maximum,
    merge_lanes,
    minimum,
    on_stack,
    reverse,
    scratch,
    sort_lanes,
    store,
)

KEY_BITS, ITEM_BITS = 32, 31
ITEM = (1 << ITEM_BITS) - 1
FEW = SMALL_ARRAY
PLACE_BITS = FEW.bit_length() - 1
MANY = 1 << 17  # from here on, one pass splits the words into runs that fit the cache
DIGIT_BITS = 11  # the counters of one radix pass fit the first-level cache
SPARE_BITS = 6  # sorted beyond what the count needs, so that little is left to mend
SHORT_RUN = 24


class Space(NamedTuple):
    spare: np.ndarray  # as many words again
    counters: np.ndarray
    runs: np.ndarray  # the starts and stops of those still to sort


@routine
def sort(keys: np.ndarray, items: np.ndarray) -> None:
    """Sort int64 `keys` in place, and uint32 `items` with them."""
    count, (low, span) = len(keys), extent(keys)
    counters = 0 if count <= FEW else 2 << DIGIT_BITS
    work = scratch(counters + 2 * (count // SHORT_RUN + 1), np.uint32)
    space = Space(scratch(count, np.int64), work[:counters], work[counters:])
    if span > KEY_BITS:
        _sort_wide(keys, items, low, span - KEY_BITS, scratch(count, np.int64), space)
    elif span:
        _sort_narrow(keys, items, low, span, space)


@loop
def _sort_narrow(keys: np.ndarray, items: np.ndarray, low: int, span: int, space: Space) -> None:
    for at in range(len(keys)):
        keys[at] = keys[at] - low << ITEM_BITS | items[at]
    _sort_words(keys, span, space)
    for at in range(len(keys)):
        keys[at], items[at] = low + (keys[at] >> ITEM_BITS), keys[at] & ITEM


@loop
def _sort_wide(
    keys: np.ndarray,
    items: np.ndarray,
    low: int,
    shift: int,
    words: np.ndarray,
    space: Space,
) -> None:
    """By as much of each key as fits a word, and then each run of equals by the rest."""
    count, start, spare = len(keys), 0, space.spare
    for at in range(count):
        words[at] = signed(unsigned(keys[at] - low) >> unsigned(shift)) << ITEM_BITS | at
    _sort_words(words, KEY_BITS, space)
    for stop in range(1, count + 1):
        if stop == count or words[unsigned(stop)] ^ words[unsigned(start)] > ITEM:
            if stop - start > 1:
                for at in range(start, stop):
                    place = words[at] & ITEM
                    words[at] = (keys[place] - low & (1 << shift) - 1) << ITEM_BITS | place
                _sort_words(words[start:stop], shift, space)
            start = stop
    for at in range(count):
        place = unsigned(words[at] & ITEM)
        words[at], spare[at] = keys[place], items[place]
    for at in range(count):
        keys[at], items[at] = words[at], spare[at]


@inline
def extent(values: np.ndarray) -> tuple[int, int]:
    """The least value, and the length in bits of the greatest distance from it."""
    low, high = signed(2**63 - 1), signed(-(2**63))
    for at in range(len(values)):
        low, high = minimum(low, values[at]), maximum(high, values[at])
    return low, bit_length(high - low) if low < high else 0


@loop
def _sort_words(words: np.ndarray, span: int, space: Space) -> None:
    """Their keys are from 0 to under `2**span`."""
    start, stop, pending, runs = 0, len(words), 0, space.runs
    while True:
        unsorted = _sort_leading(words[start:stop], span, space)
        if unsorted:
            pending = _mend(words, start, stop, ITEM_BITS + unsorted, runs, pending)
        if not pending:
            return
        pending -= 2
        start, stop, differing = signed(runs[pending]), signed(runs[pending + 1]), 0
        for at in range(start, stop):
            differing |= words[unsigned(at)] ^ words[unsigned(start)]
        span = bit_length(differing >> ITEM_BITS)


@inline
def _sort_leading(words: np.ndarray, span: int, space: Space) -> int:
    """By the first of the keys' last `span` bits. Returns how many bits are still unsorted."""
    count, top, (spare, counters, _) = len(words), ITEM_BITS + span, space
    if count <= FEW:
        width = minimum(span, 31 - PLACE_BITS)
        _by_network(words, top - width, width, spare)
    else:
        width = minimum(span, minimum(bit_length(count) + SPARE_BITS, 2 * DIGIT_BITS))
        if width > DIGIT_BITS and count < MANY:
            _by_two_digits(words, top - width, width, spare, counters)
            return span - width
        width = minimum(width, DIGIT_BITS)
        _by_one_digit(words, top - width, spare, counters[: 1 << width])
    for at in range(count):
        words[at] = spare[at]
    return span - width


@loop
def _by_network(words: np.ndarray, shift: int, width: int, out: np.ndarray) -> None:
    """Each word's digit and place make an int32, of which a vector holds twice as many."""
    count, short = len(words), on_stack(np.int32)
    store(short, count - 1 & -LANES, 2**31 - 1)
    for at in range(count):
        short[at] = (words[at] >> shift & (1 << width) - 1) << PLACE_BITS | at
    for at in range(0, count, LANES):
        store(short, at, sort_lanes(load(short, at)))
    half = LANES
    while half < count:
        _exchange(short, count, half, True)
        distance = half >> 1
        while distance >= LANES:
            _exchange(short, count, distance, False)
            distance >>= 1
        for at in range(0, count, LANES):
            store(short, at, merge_lanes(load(short, at)))
        half <<= 1
    for at in range(count):
        out[at] = words[unsigned(short[at] & FEW - 1)]


@inline
def _exchange(values: np.ndarray, count: int, distance: int, mirrored: bool) -> None:
    """One stage of the network: put in order the pairs across the halves of each `2 * distance` values."""
    high = distance
    while high < count:
        low = high ^ 2 * distance - LANES if mirrored else high - distance
        a, b = load(values, low), reverse(load(values, high)) if mirrored else load(values, high)
        store(values, low, minimum(a, b))
        store(values, high, reverse(maximum(a, b)) if mirrored else maximum(a, b))
        high = high + LANES | distance


@loop
def _by_one_digit(words: np.ndarray, shift: int, out: np.ndarray, counters: np.ndarray) -> None:
    for digit in range(len(counters)):
        counters[digit] = 0
    for at in range(len(words)):
        counters[_digit(words[at], shift, counters)] += 1
    _distribute(words, shift, counters, out)


@loop
def _by_two_digits(
    words: np.ndarray, shift: int, width: int, spare: np.ndarray, counters: np.ndarray
) -> None:
    low, half = counters[: 1 << (width >> 1)], width >> 1
    high = counters[len(low) : len(low) + (1 << width - half)]
    for digit in range(len(low) + len(high)):
        counters[digit] = 0
    for at in range(len(words)):
        word = words[at]
        low[_digit(word, shift, low)] += 1
        high[_digit(word, shift + half, high)] += 1
    _distribute(words, shift, low, spare)
    _distribute(spare[: len(words)], shift + half, high, words)


@inline
def _digit(word: int, shift: int, counters: np.ndarray) -> int:
    return unsigned(word >> shift & len(counters) - 1)


@inline
def _distribute(words: np.ndarray, shift: int, counters: np.ndarray, out: np.ndarray) -> None:
    """One pass of a radix sort, given how many words have each digit."""
    before = 0
    for digit in range(len(counters)):
        counters[digit], before = before, before + counters[digit]
    for at in range(len(words)):
        word = words[at]
        digit = _digit(word, shift, counters)
        place = counters[digit]
        counters[digit], out[place] = place + 1, word


@inline
def _mend(words: np.ndarray, start: int, stop: int, shift: int, runs: np.ndarray, pending: int) -> int:
    """Move each word that is out of order back to its place. If that is far, leave its run for later."""
    at = _next_fall(words, start + 1, stop)
    while at < stop:
        word, place = words[unsigned(at)], at
        if at - start > SHORT_RUN and words[at - SHORT_RUN] ^ word < 1 << shift:
            while place > start and words[unsigned(place - 1)] ^ word < 1 << shift:
                place -= 1
            while at + 1 < stop and words[unsigned(at + 1)] ^ word < 1 << shift:
                at += 1
            runs[pending], runs[pending + 1] = place, at + 1
            pending += 2
        else:
            while place > start and word | ITEM < words[unsigned(place - 1)]:
                words[unsigned(place)] = words[unsigned(place - 1)]
                place -= 1
            words[unsigned(place)] = word
        at = _next_fall(words, at + 1, stop)
    return pending


@inline
def _next_fall(words: np.ndarray, start: int, stop: int) -> int:
    """The first word from `start` on whose key is under the one before, or else `stop`."""
    for at in range(start, stop - LANES + 1, LANES):
        falls = bits(load(words, at) | ITEM < load(words, at - 1))
        if falls:
            return at + lowest_bit(falls)
    for at in range(maximum(start, stop - LANES), stop):
        if words[unsigned(at)] | ITEM < words[unsigned(at - 1)]:
            return at
    return stop
