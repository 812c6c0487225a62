"""Who goes first, and who competes with whom."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.jit import inline, kernel, loop, routine
from nonmax._cpu.machine import raw_bits
from nonmax._cpu.memory import allocate, scratch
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
    """Gather `ranked` rows by label. An empty `labels` makes them one contest."""
    count = len(ranked)
    ranks, edges = allocate(count, np.uint32), allocate(count + 2 if len(labels) else 2, np.uint32)
    for at in range(count):
        ranks[at] = at
    edges[0], edges[1] = 0, count
    if len(labels) == 0 or count == 0:
        return Contests(ranked, ranks, edges[: 1 + (count > 0)])
    keys, rows = scratch(count, np.int64), allocate(count, np.uint32)
    for at in range(count):
        keys[at] = labels[ranked[at]]
    sort(keys, ranks)
    for at in range(count):
        rows[at] = ranked[ranks[at]]
    return Contests(rows, ranks, edges[: _find_edges(keys, edges)])


@loop
def _find_edges(keys: np.ndarray, edges: np.ndarray) -> int:
    found = 1
    for at in range(len(keys) - 1):
        if keys[at] != keys[at + 1]:
            edges[found] = at + 1
            found += 1
    edges[found] = len(keys)
    return found + 1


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
