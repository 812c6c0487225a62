"""Finding each row's reason, a function for each kind of method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nonmax._api.explanation import REASONS
from nonmax._api.methods import Method
from nonmax._api.objects import find_objects
from nonmax._core.batches import BATCH, map_batches
from nonmax._core.candidates import Candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._core.regions import by_region
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.explain import closest_above, most_decayed_by
from nonmax._cpu.methods.pairwise import chosen_pairs
from nonmax._cpu.methods.soft import LINEAR
from nonmax._cpu.shapes.points import Points


@dataclass
class Run:
    """A method, its input, what it made of that with no limit on the results, and each row's reason."""

    method: Method
    given: Any
    found: Candidates
    threshold: float
    arguments: dict[str, Any]  # of its function, with the defaults
    result: Any

    def __post_init__(self) -> None:
        count, self.survivors = len(self.found.scores), self.method.outcome(self.result).rows
        self.indices = self.found.limited(self.survivors)
        self.reason, self.other = np.full(count, REASONS["low_score"], np.uint8), _no_rows(self.found)
        self.into = _no_rows(self.found)  # the survivor that each row is, or went into, or -1
        self.into[self.survivors] = self.survivors
        self.matched = np.zeros(count)  # the overlap with the other, where the method measures it its own way
        self.give(self.survivors, "over_limit")

    def give(self, rows: np.ndarray, reason: str, other: np.ndarray | int = -1) -> None:
        self.reason[rows], self.other[rows] = REASONS[reason], other

    def overlaps(self) -> np.ndarray:
        """Of each row with its other."""
        plain = _overlaps(self.found, self.other, np.arange(len(self.other)))
        return np.where(self.matched > 0, self.matched, plain)


def _of_nms(run: Run) -> None:
    suppressors = _no_rows(run.found)
    hard_nms(run.found.without_limit(), run.threshold, suppressors)
    _why_not_suppressed(run)
    _assign(run, suppressors, "overlapped")


def _of_merge(run: Run) -> None:
    _why_not_suppressed(run)
    _assign(run, _seeds(run), "merged")
    _name_leaders(run)


def _of_fuse(run: Run) -> None:
    rows = run.found.rows
    _why_apart(run, run.indices, "unmatched")
    _assign(run, _seeds(run), "fused")
    run.give(rows[run.into[rows] < 0], "no_weight")
    _name_leaders(run)


def _of_tiles(run: Run) -> None:
    tiles, box_format = run.arguments["tiles"], run.arguments["box_format"]
    suppressors = _no_rows(run.found)
    objects = find_objects(run.found, run.given, tiles, run.threshold, box_format, suppressors)
    best, (*pairs, overlaps) = objects.choices.best, objects.pairs[objects.joined].T
    _why_apart(run, run.indices, "unmatched")
    survivor_of = np.full(len(best) + 1, -1, np.int64)  # by best row; the last is for -1
    survivor_of[best[run.survivors]] = run.survivors
    _assign(run, survivor_of[best], "joined")
    removed = np.flatnonzero(suppressors >= 0)
    run.give(removed, "overlapped", suppressors[removed])
    _name_leaders(run)
    run.give(run.indices[objects.choices.still_cut[best[run.indices]]], "cut")
    for rows in np.array(pairs, np.int64):
        np.maximum.at(run.matched, rows, overlaps * (run.reason[rows] == REASONS["joined"]))


def _of_soft_nms(run: Run) -> None:
    found, kind = run.found, dict(run.method.fixed)["method"]
    rule = found.rule(run.threshold if kind == "linear" else 0.0)
    sigma, given = float(run.arguments.get("sigma", LINEAR)), found.scores.astype(np.float64)
    picked, decayed_by = run.into >= 0, _no_rows(found)
    dropped = found.rows[~picked[found.rows]]
    in_turn = np.append(run.survivors, dropped).astype(np.uint32)
    rows = ranked(given, found.rows) if kind == "matrix" else in_turn

    def replay(batch: np.ndarray) -> None:
        decay = sigma, found.score_threshold, kind == "matrix"
        most_decayed_by(found.shapes, found.labels, batch, rule, *decay, given, decayed_by)

    map_batches(replay, rows, found.labels, BATCH // 8)
    decayed, whole = (run.indices[(decayed_by[run.indices] >= 0) == side] for side in (True, False))
    _why_apart(run, whole, "undecayed" if kind == "matrix" else "low_overlap")
    run.give(decayed, "decayed", decayed_by[decayed])
    run.give(dropped, "decayed_out", decayed_by[dropped])


EXPLAINERS = {
    "nms": _of_nms,
    "point_nms": _of_nms,
    "soft_nms": _of_soft_nms,
    "merge": _of_merge,
    "fuse": _of_fuse,
    "stitch": _of_tiles,
    "join_tiles": _of_tiles,
}


def _no_rows(found: Candidates) -> np.ndarray:
    return np.full(len(found.scores), -1, np.int64)


def _seeds(run: Run) -> np.ndarray:
    return np.append(run.survivors, -1)[run.result.assignment]


def _assign(run: Run, seeds: np.ndarray, reason: str) -> None:
    """Each row that has a seed other than itself went into that, for this reason."""
    rows = np.flatnonzero((seeds >= 0) & (seeds != np.arange(len(seeds))))
    run.give(rows, reason, seeds[rows])
    run.into[rows] = seeds[rows]


def _name_leaders(run: Run) -> None:
    members = ranked(run.found.scores, run.found.rows)
    members = members[np.isin(run.into[members], run.indices) & (run.into[members] != members)]
    leaders, first = np.unique(run.into[members], return_index=True)
    run.give(leaders, "leads", members[first])


def _why_not_suppressed(run: Run) -> None:
    """An overlap over the threshold needs a reason most."""
    found, rows = run.found, run.indices
    _why_apart(run, rows, "low_overlap")
    if len(found.classes):  # within one class, no two kept rows are that close
        rows = rows[_overlaps(found, run.other[rows], rows) <= run.threshold]
    removed = _closest(found, rows, ranked(found.scores, found.rows), found.labels, run.threshold)
    run.give(rows[removed >= 0], "rival_removed", removed[removed >= 0])  # so close, it cannot be kept


def _why_apart(run: Run, rows: np.ndarray, within_class: str) -> None:
    """For kept `rows`, name a better result that each overlaps: as a rule, the closest."""
    found, results = run.found, run.indices.astype(np.uint32)
    others, scenes = _no_rows(found), by_region(found.groups, found.shapes.bounds, results)
    if len(found.classes):
        # In a pile of many classes, the closest would take every pair. NMS finds one that is close enough.
        order = np.zeros(len(others))
        order[results] = -np.arange(len(results))
        agnostic = found._replace(scores=order, rows=np.sort(results), labels=scenes)
        hard_nms(agnostic.without_limit(), run.threshold, others)
    left = rows[others[rows] < 0]
    others[left] = _closest(found, left, results, scenes, 0.0)
    run.give(rows, within_class, others[rows])
    if len(found.classes):
        differing = rows[found.classes[others[rows]] != found.classes[rows]]
        run.give(differing, "other_class", others[differing])
    run.give(rows[others[rows] < 0], "alone")


def _closest(
    found: Candidates, rows: np.ndarray, among: np.ndarray, labels: np.ndarray, above: float
) -> np.ndarray:
    """For each of `rows`, the one before it in `among` that it overlaps most, if by more than `above`."""
    asks, others = np.zeros(len(found.scores), bool), _no_rows(found)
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
