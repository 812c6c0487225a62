"""Who goes first, and who competes with whom."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.jit import inline, kernel, loop, routine, unsigned
from nonmax._cpu.machine import raw_bits
from nonmax._cpu.memory import allocate, scratch
from nonmax._cpu.simd import minimum
from nonmax._cpu.sorting import sort


class Contests(NamedTuple):
    """Ranked rows gathered by label. Contest k is `rows[edges[k]:edges[k + 1]]`, best first."""

    rows: np.ndarray
    ranks: np.ndarray  # each row's place in the ranking of all
    edges: np.ndarray


@inline
def falling_key(score: np.floating) -> int:
    """An integer that rises as the score falls. Both zeros give the same."""
    word = raw_bits(abs(score))
    return word if score < 0 else -word


@routine
def rank(scores: np.ndarray, rows: np.ndarray) -> None:
    """Order `rows` by falling score, in place; equal scores stay in order."""
    keys = scratch(len(rows), np.int64)
    for at in range(len(rows)):
        keys[at] = falling_key(scores[rows[at]])
    sort(keys, rows)


@routine
def contests(labels: np.ndarray, ranked: np.ndarray) -> Contests:
    count = len(ranked)
    rows, ranks, edges = (
        allocate(count, np.uint32),
        allocate(count, np.uint32),
        allocate(count + 2, np.uint32),
    )
    return Contests(rows, ranks, edges[: gather(labels, ranked, Contests(rows, ranks, edges)) + 1])


@routine
def gather(labels: np.ndarray, ranked: np.ndarray, out: Contests) -> int:
    """Gather `ranked` rows by label, and return the number of contests. An empty `labels` makes one."""
    (rows, ranks, edges), count = out, len(ranked)
    edges[0], edges[1] = 0, count
    if len(labels) == 0 or count == 0:
        for at in range(count):
            rows[at], ranks[at] = ranked[at], at
        return minimum(count, 1)
    keys = scratch(count, np.int64)
    for at in range(count):
        keys[at], ranks[at] = labels[ranked[at]], at
    sort(keys, ranks)
    for at in range(count):
        rows[at] = ranked[ranks[at]]
    return _find_edges(keys, edges)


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
def ranked(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rank`, for Python."""
    rank(scores, rows)
    return rows


@kernel
def gathered(labels: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`contests`, for Python."""
    members, places, edges = contests(labels, rows)
    return members, places, edges


@kernel
def best_first(chosen: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The rows where `chosen` is true, by falling score and then rising index."""
    rows, count = scratch(len(chosen) + 1, np.uint32), 0
    for row in range(len(chosen)):
        rows[unsigned(count)] = row
        count += chosen[row]
    rank(scores, rows[:count])
    indices = allocate(count, np.int64)
    for at in range(count):
        indices[at] = rows[at]
    return indices
