"""Ordering rows by score, and grouping them by label."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, routine, signed, unsigned
from nonmax._cpu.compiler.intrinsics import allocate, bit_length, minimum, on_stack, raw_bits, scratch
from nonmax._cpu.compiler.types import Bools, Integers, Reals, Rows
from nonmax._cpu.engine.sort import PLACE_BITS, extent, sort


class Segments(NamedTuple):
    """Rows grouped by label. Segment k is `rows[edges[k]:edges[k + 1]]`, in the order they were given."""

    rows: np.ndarray
    places: np.ndarray  # where each row was given
    edges: np.ndarray


@inline
def _falling_key(word: int, itemsize: int) -> int:
    """From a score's `raw_bits`, an integer that rises as the score falls. Both zeros give the same."""
    return word & (1 << 8 * itemsize - 1) - 1 if word < 0 else -word


@routine
def rank(scores: np.ndarray, rows: np.ndarray) -> None:
    """Order `rows` by falling score, in place; equal scores stay in order."""
    keys = scratch(len(rows), np.int64)
    for at in range(len(rows)):
        keys[at] = raw_bits(scores[rows[at]])
    for at in range(len(rows)):  # apart from the gather, this is vectorised
        keys[at] = _falling_key(keys[at], scores.itemsize)
    sort(keys, rows)


@routine
def segments(labels: np.ndarray, given: np.ndarray) -> Segments:
    rows, places = allocate(len(given), np.uint32), allocate(len(given), np.uint32)
    edges = allocate(len(given) + 2, np.uint32)
    return Segments(rows, places, edges[: write_segments(labels, given, Segments(rows, places, edges)) + 1])


@routine
def write_segments(labels: np.ndarray, given: np.ndarray, out: Segments) -> int:
    """Returns the number of segments. An empty `labels` makes one."""
    (rows, places, edges), count = out, len(given)
    edges[0], edges[1] = 0, count
    if len(labels) == 0 or count == 0:
        for at in range(count):
            rows[at], places[at] = given[at], at
        return minimum(count, 1)
    keys = scratch(count, np.int64)
    for at in range(count):
        keys[at] = labels[given[at]]
    low, span = extent(keys)
    if span <= PLACE_BITS:  # a counter for each label fits the stack
        return _by_counting(keys, low, span, given, out)
    for at in range(count):
        places[at] = at
    sort(keys, places)
    for at in range(count):
        rows[at] = given[places[at]]
    return _find_edges(keys, edges)


@loop
def _by_counting(keys: np.ndarray, low: int, span: int, given: np.ndarray, out: Segments) -> int:
    """A counting sort. Each key first takes its place within its label, so no move waits for a counter."""
    (rows, places, edges), counters = out, on_stack(np.uint32)[: 1 << span]
    for label in range(len(counters)):
        counters[label] = 0
    for at in range(len(keys)):
        label = unsigned(keys[at] - low)
        keys[at] = counters[label] << 32 | signed(label)
        counters[label] += 1
    before = found = 0
    for label in range(len(counters)):
        size, counters[label], edges[unsigned(found)] = counters[label], before, before
        before, found = before + size, found + (size > 0)
    edges[found] = before
    for at in range(len(keys)):
        place = unsigned(counters[unsigned(keys[at] & 0xFFFFFFFF)] + (keys[at] >> 32))
        rows[place], places[place] = given[at], at
    return found


@loop
def _find_edges(keys: np.ndarray, edges: np.ndarray) -> int:
    found = 1
    for at in range(len(keys) - 1):
        if keys[at] != keys[at + 1]:
            edges[found] = at + 1
            found += 1
    edges[found] = len(keys)
    return found


@kernel
def ranked(scores: Reals, rows: Rows) -> np.ndarray:
    return ranked_copy(scores, rows)


@routine
def ranked_copy(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    copy = allocate(len(rows), np.uint32)
    for at in range(len(rows)):
        copy[at] = rows[at]
    rank(scores, copy)
    return copy


@kernel
def group_by_label(labels: Integers, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Segments`."""
    members, places, edges = segments(labels, rows)
    return members, places, edges


@kernel
def number_labels(labels: Integers) -> tuple[np.ndarray, np.ndarray]:
    """Each label's place among the distinct ones, and the first row with each of those."""
    return _numbered(labels)


@kernel
def paired(minor: Integers, major: Integers) -> np.ndarray:
    """A code for each pair of labels."""
    (minor, minor_low, width), (major, major_low, _) = _narrowed(minor), _narrowed(major)
    codes = allocate(len(minor), np.int64)
    for row in range(len(codes)):
        codes[row] = major[row] - major_low << width | minor[row] - minor_low
    return codes


@routine
def _narrowed(labels: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Equivalent labels that span at most 31 bits, and their `extent`."""
    low, span = extent(labels)
    return (labels, low, span) if span <= 31 else (_numbered(labels)[0], 0, bit_length(len(labels)))


@routine
def _numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, codes = scratch(len(labels), np.uint32), allocate(len(labels), np.int64)
    for row in range(len(rows)):
        rows[row] = row
    members, _, edges = segments(labels, rows)
    firsts = allocate(len(edges) - 1, np.int64)
    for code in range(len(firsts)):
        firsts[code] = members[edges[code]]
        for at in range(edges[code], edges[code + 1]):
            codes[members[at]] = code
    return codes, firsts


@kernel
def best_first(chosen: Bools, scores: Reals) -> np.ndarray:
    """The rows where `chosen` is true, by falling score and then rising index."""
    return rank_chosen(chosen, scores)


@routine
def rank_chosen(chosen: np.ndarray, scores: np.ndarray) -> np.ndarray:
    rows, count = scratch(len(chosen) + 1, np.uint32), 0
    for row in range(len(chosen)):
        rows[unsigned(count)] = row
        count += chosen[row]
    rank(scores, rows[:count])
    indices = allocate(count, np.int64)
    for at in range(count):
        indices[at] = rows[at]
    return indices
