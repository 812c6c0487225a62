"""Soft-NMS and Matrix NMS: overlap lowers a score instead of removing the shape."""

import math
from heapq import heappop, heappush

import numpy as np

from nonmax._cpu.blocks import Rule
from nonmax._cpu.jit import kernel, loop, routine
from nonmax._cpu.memory import allocate
from nonmax._cpu.neighbours import Survey, is_present, neighbours, survey, toggle
from nonmax._cpu.ranking import contests
from nonmax._cpu.shapes import Shapes
from nonmax._cpu.simd import maximum

LINEAR = 0.0  # in place of sigma


@kernel
def soft(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    sigma: float,
    floor: float,
    limit: int,
    final: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Set `final` for each of the ranked `rows` that is picked: at most `limit` of a label."""
    members, _, edges = contests(labels, rows)
    for contest in range(len(edges) - 1):
        scene = survey(shapes, members[edges[contest] : edges[contest + 1]], rule, True)
        _pick_in_turn(scene, scores, sigma, floor, limit, final)


@routine
def _pick_in_turn(
    scene: Survey, scores: np.ndarray, sigma: float, floor: float, limit: int, final: np.ndarray
) -> None:
    """Scores only fall. So walk the ranking, and send a shape whose score has fallen to wait in a heap."""
    rows, ranking, at = scene.tree.rows, scene.tree.slots, 0
    now = allocate(len(ranking), np.float64)
    for slot in range(len(now)):
        now[slot] = scores[rows[slot]]
    waiting = [(np.inf, rows[0], ranking[0])]  # never due, so the heap is never empty
    while limit > 0:
        at = _next_present(scene, at)
        turn = (
            (-scores[rows[ranking[at]]], rows[ranking[at]], ranking[at]) if at < len(ranking) else waiting[0]
        )
        if turn < waiting[0]:
            at += 1
        else:
            turn = heappop(waiting)
        due, row, slot = turn
        if due == np.inf:
            return
        if now[slot] == -due:
            final[row] = now[slot]
            limit -= 1
            _decay_around(scene, slot, sigma, floor, now)
        elif now[slot] >= floor:
            heappush(waiting, (-now[slot], row, slot))


@loop
def _next_present(scene: Survey, at: int) -> int:
    while at < len(scene.tree.slots) and not is_present(scene, scene.tree.slots[at]):
        at += 1
    return at


@loop
def _decay_around(scene: Survey, slot: int, sigma: float, floor: float, now: np.ndarray) -> None:
    toggle(scene, slot)
    for near in range(neighbours(scene, slot)):
        other, overlap = scene.slots[near], scene.overlaps[near]
        now[other] *= 1 - overlap if sigma == LINEAR else math.exp(-(overlap * overlap) / sigma)
        if now[other] < floor:
            toggle(scene, other)


@kernel
def matrix(
    shapes: Shapes,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    sigma: float,
    final: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Set `final` for each of the ranked `rows`."""
    members, _, edges = contests(labels, rows)
    for contest in range(len(edges) - 1):
        scene = survey(shapes, members[edges[contest] : edges[contest + 1]], rule, False)
        _decay_once(scene, scores, sigma, allocate(len(scene.slots), np.float64), final)


@loop
def _decay_once(
    scene: Survey, scores: np.ndarray, sigma: float, covered: np.ndarray, final: np.ndarray
) -> None:
    """A shape pays for its worst overlap with one above it, less what that one is itself `covered` by."""
    for at in range(len(scene.tree.slots)):
        slot, largest, penalty = scene.tree.slots[at], 0.0, 0.0
        for near in range(neighbours(scene, slot)):
            squared = scene.overlaps[near] * scene.overlaps[near]
            largest, penalty = (
                maximum(largest, squared),
                maximum(penalty, squared - covered[scene.slots[near]]),
            )
        covered[slot], row = largest, scene.tree.rows[slot]
        final[row] = scores[row] * math.exp(-penalty / sigma)
        toggle(scene, slot)
