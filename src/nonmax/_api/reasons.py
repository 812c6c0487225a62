"""Finding each row's reason, a function for each kind of method."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nonmax._api.explanation import REASONS
from nonmax._api.methods import Method
from nonmax._api.objects import find_objects
from nonmax._api.tiled_masks import read_in_scene
from nonmax._core.arrays import to_numpy
from nonmax._core.batches import BATCH, map_batches
from nonmax._core.candidates import Candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._core.regions import by_region
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.explain import closest_above, most_decayed_by
from nonmax._cpu.methods.pairwise import chosen_pairs
from nonmax._cpu.methods.soft import LINEAR
from nonmax._cpu.shapes.points import Points


class Run(NamedTuple):
    """A method, its input, and what it made of that with no limit on the results."""

    method: Method
    found: Candidates
    boxes: Any
    threshold: float
    arguments: dict[str, Any]  # of its function, with the defaults
    result: Any
    survivors: np.ndarray
    indices: np.ndarray  # those within the limit


class Reasons(NamedTuple):
    """By row."""

    reason: np.ndarray  # codes
    other: np.ndarray
    into: np.ndarray  # the survivor that it is, or went into, or -1
    overlap: np.ndarray  # with the other; until the end, only where the method measures it its own way

    def give(self, rows: np.ndarray, reason: str, other: np.ndarray | int = -1) -> None:
        self.reason[rows], self.other[rows] = REASONS[reason], other


def find_reasons(run: Run) -> Reasons:
    count = len(run.found.scores)
    other, into = np.full((2, count), -1, np.int64)
    reasons = Reasons(np.full(count, REASONS["low_score"], np.uint8), other, into, np.zeros(count))
    into[run.survivors] = run.survivors
    reasons.give(run.survivors, "over_limit")
    EXPLAINERS[run.method.function](run, reasons)
    plain = _overlaps(run.found, other, np.arange(count))
    return reasons._replace(overlap=np.where(reasons.overlap > 0, reasons.overlap, plain))


def _of_nms(run: Run, reasons: Reasons) -> None:
    suppressors = np.full(len(reasons.into), -1, np.int64)
    hard_nms(run.found.without_limit(), run.threshold, suppressors)
    _why_not_suppressed(run, reasons)
    _assign(reasons, suppressors, "overlapped")


def _of_merge(run: Run, reasons: Reasons) -> None:
    _why_not_suppressed(run, reasons)
    _assign(reasons, _seeds(run), "merged")
    _name_leaders(run, reasons)


def _of_fuse(run: Run, reasons: Reasons) -> None:
    rows = run.found.rows
    _why_apart(run, reasons, run.indices, "unmatched")
    _assign(reasons, _seeds(run), "fused")
    reasons.give(rows[reasons.into[rows] < 0], "no_weight")
    _name_leaders(run, reasons)


def _of_tiles(run: Run, reasons: Reasons) -> None:
    tiles, box_format = run.arguments["tiles"], run.arguments["box_format"]
    given = read_in_scene(run.boxes, box_format, tiles, run.arguments["groups"])
    suppressors = np.full(len(reasons.into), -1, np.int64)
    objects = find_objects(run.found, given, tiles, run.threshold, box_format, suppressors)
    best, (*pairs, overlaps) = objects.choices.best, objects.pairs[objects.joined].T
    _why_apart(run, reasons, run.indices, "unmatched")
    survivor_of = np.full(len(best) + 1, -1, np.int64)  # by best row; the last is for -1
    survivor_of[best[run.survivors]] = run.survivors
    _assign(reasons, survivor_of[best], "joined")
    removed = np.flatnonzero(suppressors >= 0)
    reasons.give(removed, "overlapped", suppressors[removed])
    _name_leaders(run, reasons)
    reasons.give(run.indices[objects.choices.still_cut[best[run.indices]]], "cut")
    for rows in np.array(pairs, np.int64):
        np.maximum.at(reasons.overlap, rows, overlaps * (reasons.reason[rows] == REASONS["joined"]))


def _of_soft_nms(run: Run, reasons: Reasons) -> None:
    found, kind = run.found, dict(run.method.fixed)["method"]
    rule = found.rule(run.threshold if kind == "linear" else 0.0)
    sigma, given = float(run.arguments.get("sigma", LINEAR)), found.scores.astype(np.float64)
    picked, decayed_by = reasons.into >= 0, np.full(len(given), -1, np.int64)
    dropped = found.rows[~picked[found.rows]]
    in_turn = np.append(run.survivors, dropped).astype(np.uint32)
    rows = ranked(given, found.rows) if kind == "matrix" else in_turn

    def replay(batch: np.ndarray) -> None:
        decay = sigma, found.score_threshold, kind == "matrix"
        most_decayed_by(found.shapes, found.labels, batch, rule, *decay, given, decayed_by)

    map_batches(replay, rows, found.labels, BATCH // 8)
    decayed, whole = (run.indices[(decayed_by[run.indices] >= 0) == side] for side in (True, False))
    _why_apart(run, reasons, whole, "undecayed" if kind == "matrix" else "low_overlap")
    reasons.give(decayed, "decayed", decayed_by[decayed])
    reasons.give(dropped, "decayed_out", decayed_by[dropped])


EXPLAINERS: dict[str, Callable[[Run, Reasons], None]] = {
    "nms": _of_nms,
    "point_nms": _of_nms,
    "soft_nms": _of_soft_nms,
    "merge": _of_merge,
    "fuse": _of_fuse,
    "stitch": _of_tiles,
    "join_tiles": _of_tiles,
}


def _seeds(run: Run) -> np.ndarray:
    return np.append(run.survivors, -1)[to_numpy(run.result.assignment, "assignment")]


def _assign(reasons: Reasons, seeds: np.ndarray, reason: str) -> None:
    """Each row that has a seed other than itself went into that, for this reason."""
    rows = np.flatnonzero((seeds >= 0) & (seeds != np.arange(len(seeds))))
    reasons.give(rows, reason, seeds[rows])
    reasons.into[rows] = seeds[rows]


def _name_leaders(run: Run, reasons: Reasons) -> None:
    members = ranked(run.found.scores, run.found.rows)
    members = members[np.isin(reasons.into[members], run.indices) & (reasons.into[members] != members)]
    leaders, first = np.unique(reasons.into[members], return_index=True)
    reasons.give(leaders, "leads", members[first])


def _why_not_suppressed(run: Run, reasons: Reasons) -> None:
    """An overlap over the threshold needs a reason most."""
    found, rows = run.found, run.indices
    _why_apart(run, reasons, rows, "low_overlap")
    rows = rows[_overlaps(found, reasons.other[rows], rows) <= run.threshold]
    removed = _closest(found, rows, ranked(found.scores, found.rows), found.labels, run.threshold)
    reasons.give(rows[removed >= 0], "rival_removed", removed[removed >= 0])  # so close, it cannot be kept


def _why_apart(run: Run, reasons: Reasons, rows: np.ndarray, within_class: str) -> None:
    """For kept `rows`, name a better result that each overlaps: as a rule, the closest."""
    found, results = run.found, run.indices.astype(np.uint32)
    others, scenes = (
        np.full(len(found.scores), -1, np.int64),
        by_region(found.groups, found.shapes.bounds, results),
    )
    if len(found.classes):
        # In a pile of many classes, the closest would take every pair. NMS finds one that is close enough.
        order = np.zeros(len(others))
        order[results] = -np.arange(len(results))
        agnostic = found._replace(scores=order, rows=np.sort(results), labels=scenes)
        hard_nms(agnostic.without_limit(), run.threshold, others)
    left = rows[others[rows] < 0]
    others[left] = _closest(found, left, results, scenes, 0.0)
    reasons.give(rows, within_class, others[rows])
    if len(found.classes):
        differing = rows[found.classes[others[rows]] != found.classes[rows]]
        reasons.give(differing, "other_class", others[differing])
    reasons.give(rows[others[rows] < 0], "alone")


def _closest(
    found: Candidates, rows: np.ndarray, among: np.ndarray, labels: np.ndarray, above: float
) -> np.ndarray:
    """For each of `rows`, the one before it in `among` that it overlaps most, if by more than `above`."""
    asks, others = np.zeros(len(found.scores), bool), np.full(len(found.scores), -1, np.int64)
    asks[rows], rule = True, found.rule(above)

    def look_up(batch: np.ndarray) -> None:
        closest_above(found.shapes, labels, batch, rule, asks, others)

    map_batches(look_up, among, labels, BATCH // 4)
    return others[rows]


def _overlaps(found: Candidates, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    if type(found.shapes) is Points:  # which are named only if they are within the radius
        return (better >= 0).astype(np.float64)
    out = np.zeros(len(worse))
    chosen_pairs(found.shapes, better, worse.astype(np.int64, copy=False), found.metric, out)
    return out
