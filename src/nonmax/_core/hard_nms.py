"""Scheduling hard NMS: which kernel takes which rows, on how many cores."""

import numpy as np

from nonmax._core.batches import BATCH, map_batches
from nonmax._core.candidates import Candidates
from nonmax._core.labels import NO_LABELS
from nonmax._core.threads import parallel_map, thread_count
from nonmax._core.validation import NO_LIMIT
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.greedy import suppress
from nonmax._cpu.engine.halves import halves, unresolved
from nonmax._cpu.engine.partition import Status, suppress_part
from nonmax._cpu.engine.rank import best_first
from nonmax._cpu.shapes.upright import IOU, Upright

THREADED = 2 * BATCH  # rows: fewer are done about as soon as another thread has woken
CELL = 6 * BATCH  # rows: the tree of more would fall out of a core's cache
UNRECORDED = np.empty(0, np.int64)


def hard_nms(candidates: Candidates, threshold: float, suppressors: np.ndarray = UNRECORDED) -> np.ndarray:
    """The kept rows, best first. Each removed row's entry in `suppressors` becomes its suppressor."""
    shapes, metric, scores, _, rows, _, groups, labels, limit = candidates
    rule = Rule(threshold, metric, metric == IOU and type(shapes) is Upright and suppressors is UNRECORDED)
    if len(groups) == 0 and (len(rows) < THREADED or limit < len(rows) // 16):
        return suppress(shapes, scores, labels, rows, rule, limit, limit, suppressors)
    return candidates.limited(_in_batches(candidates, rule, suppressors))


def _in_batches(candidates: Candidates, rule: Rule, suppressors: np.ndarray) -> np.ndarray:
    shapes, _, scores, _, rows, _, _, labels, limit = candidates

    def run(batch: np.ndarray) -> np.ndarray:
        too_large = len(batch) >= max(THREADED, len(rows) // 4)  # to leave to one core
        if too_large and (len(labels) == 0 or labels[batch[0]] == labels[batch[-1]]):
            return _in_cells(candidates, batch, rule, suppressors)
        return suppress(shapes, scores, labels, batch, rule, limit, NO_LIMIT, suppressors)

    kept, *more = map_batches(run, rows, labels)
    if more:
        chosen = np.zeros(len(scores), bool)
        chosen[np.concatenate([kept, *more])] = True
        kept = best_first(chosen, scores)
    return kept


def hard_nms_in_part(candidates: Candidates, threshold: float, crossing: np.ndarray) -> Status:
    """For a part of a scene, in which the shapes `crossing` its border may have unseen neighbours."""
    resolved, kept = np.zeros((2, len(crossing)), bool)
    status = Status(crossing, resolved, kept, np.full(len(crossing), -1, np.int64))
    shapes, scores, rule = candidates.shapes, candidates.scores, candidates.rule(threshold)
    suppress_part(shapes, scores, candidates.labels, candidates.rows, rule, status)
    return status


def _in_cells(candidates: Candidates, rows: np.ndarray, rule: Rule, suppressors: np.ndarray) -> np.ndarray:
    """The cores share the cells of one segment. The rows left unresolved then form a part with no border."""
    shapes, scores = candidates.shapes, candidates.scores
    crossing, resolved, kept = np.zeros((3, len(scores)), bool)

    def run(part: np.ndarray) -> None:
        suppress_part(shapes, scores, NO_LABELS, part, rule, Status(crossing, resolved, kept, suppressors))

    if suppressors is UNRECORDED:  # a cell finds one shape that removes another, but not always the first
        parallel_map(run, _cells(shapes.bounds, rows, crossing))
        crossing[:], rows = False, unresolved(rows, resolved)
    run(rows)
    return best_first(kept, scores)


def _cells(bounds: np.ndarray, rows: np.ndarray, crossing: np.ndarray) -> list[np.ndarray]:
    """The rows of each, the largest first."""
    size, parts, cells = min(CELL, max(BATCH, 1.5 * len(rows) / thread_count())), [rows], []

    def halve(part: np.ndarray) -> tuple[np.ndarray, ...]:
        two = halves(bounds, part, crossing) if len(part) > size else ()
        if two and 0 < max(map(len, two)) < len(part):
            return two
        cells.append(part)
        return ()

    while parts:
        parts = [half for two in parallel_map(halve, parts) for half in two]
    return sorted(cells, key=len, reverse=True)
