"""Finding each row's reason, a function for each kind of method."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nonmax._api.explanation import REASONS
from nonmax._api.methods import Method
from nonmax._api.objects import find_objects
from nonmax._core.arrays import to_numpy
from nonmax._core.batches import BATCH, map_batches
from nonmax._core.candidates import Candidates
from nonmax._core.hard_nms import hard_nms
from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.explain import closest_above, most_decayed_by
from nonmax._cpu.methods.pairwise import chosen_pairs
from nonmax._cpu.methods.soft import LINEAR


class Case(NamedTuple):
    """A method, its input, and what it made of that with no limit on the results."""

    method: Method
    found: Candidates
    boxes: Any
    threshold: float
    arguments: dict[str, Any]  # of its function, with the defaults
    result: Any
    survivors: np.ndarray
    indices: np.ndarray  # those within the limit


class Verdicts(NamedTuple):
    """By row."""

    reason: np.ndarray  # codes
    other: np.ndarray
    into: np.ndarray  # the survivor that it is, or went into, or -1
    overlap: np.ndarray  # with the other. An explainer leaves it 0, unless the method measures it its own way

    def give(self, rows: np.ndarray, reason: str, other: np.ndarray | int = -1) -> None:
        self.reason[rows], self.other[rows] = REASONS[reason], other


def find_verdicts(case: Case) -> Verdicts:
    count = len(case.found.scores)
    other, into = np.full((2, count), -1, np.int64)
    verdicts = Verdicts(np.full(count, REASONS["low_score"], np.uint8), other, into, np.zeros(count))
    into[case.survivors] = case.survivors
    verdicts.give(case.survivors, "over_limit")
    EXPLAINERS[case.method.function](case, verdicts)
    plain = _overlaps(case.found, other, np.arange(count))
    return verdicts._replace(overlap=np.where(verdicts.overlap > 0, verdicts.overlap, plain))


def _of_nms(case: Case, verdicts: Verdicts) -> None:
    suppressors = np.full(len(verdicts.into), -1, np.int64)
    hard_nms(case.found.without_limit(), case.threshold, suppressors)
    _why_not_suppressed(case, verdicts)
    _gather(verdicts, suppressors, "overlapped")


def _of_merge(case: Case, verdicts: Verdicts) -> None:
    _why_not_suppressed(case, verdicts)
    _gather(verdicts, _seeds(case), "merged")
    _name_leaders(case, verdicts)


def _of_fuse(case: Case, verdicts: Verdicts) -> None:
    rows = case.found.rows
    _why_apart(case, verdicts, case.indices, "unmatched")
    _gather(verdicts, _seeds(case), "fused")
    verdicts.give(rows[verdicts.into[rows] < 0], "no_weight")
    _name_leaders(case, verdicts)


def _of_tiles(case: Case, verdicts: Verdicts) -> None:
    tiles, box_format = case.arguments["tiles"], case.arguments["box_format"]
    objects = find_objects(case.found, case.boxes, tiles, case.threshold, box_format)
    _why_apart(case, verdicts, case.indices, "unmatched")
    standing = np.full(len(objects.best) + 1, -1, np.int64)  # by best row; the last is for -1
    standing[objects.best[case.survivors]] = case.survivors
    _gather(verdicts, standing[objects.best], "joined")
    removed = np.flatnonzero(objects.suppressors >= 0)
    verdicts.give(removed, "overlapped", objects.suppressors[removed])
    _name_leaders(case, verdicts)
    verdicts.give(case.indices[objects.still_cut[objects.best[case.indices]]], "cut")
    np.copyto(verdicts.overlap, objects.matched_by, where=verdicts.reason == REASONS["joined"])


def _of_soft_nms(case: Case, verdicts: Verdicts) -> None:
    found, kind = case.found, dict(case.method.fixed)["method"]
    rule = found.rule(case.threshold if kind == "linear" else 0.0)
    sigma, given = float(case.arguments.get("sigma", LINEAR)), found.scores.astype(np.float64)
    picked, culprits = verdicts.into >= 0, np.full(len(given), -1, np.int64)
    dropped = found.rows[~picked[found.rows]]
    rows = (
        ranked(given, found.rows)
        if kind == "matrix"
        else np.append(case.survivors, dropped).astype(np.uint32)
    )

    def run(batch: np.ndarray) -> None:
        decay = sigma, found.score_threshold, kind == "matrix"
        most_decayed_by(found.shapes, found.labels, batch, rule, *decay, given, culprits)

    map_batches(run, rows, found.labels, BATCH // 8)
    decayed, whole = (case.indices[(culprits[case.indices] >= 0) == side] for side in (True, False))
    _why_apart(case, verdicts, whole, "undecayed" if kind == "matrix" else "low_overlap")
    verdicts.give(decayed, "decayed", culprits[decayed])
    verdicts.give(dropped, "decayed_out", culprits[dropped])


EXPLAINERS: dict[str, Callable[[Case, Verdicts], None]] = {
    "nms": _of_nms,
    "soft_nms": _of_soft_nms,
    "merge": _of_merge,
    "fuse": _of_fuse,
    "stitch": _of_tiles,
    "join_tiles": _of_tiles,
}


def _seeds(case: Case) -> np.ndarray:
    return np.append(case.survivors, -1)[to_numpy(case.result.assignment, "assignment")]


def _gather(verdicts: Verdicts, seeds: np.ndarray, reason: str) -> None:
    """Each row that has a seed other than itself went into that, for this reason."""
    rows = np.flatnonzero((seeds >= 0) & (seeds != np.arange(len(seeds))))
    verdicts.give(rows, reason, seeds[rows])
    verdicts.into[rows] = seeds[rows]


def _name_leaders(case: Case, verdicts: Verdicts) -> None:
    members = ranked(case.found.scores, case.found.rows)
    members = members[np.isin(verdicts.into[members], case.indices) & (verdicts.into[members] != members)]
    leaders, first = np.unique(verdicts.into[members], return_index=True)
    verdicts.give(leaders, "leads", members[first])


def _why_not_suppressed(case: Case, verdicts: Verdicts) -> None:
    """An overlap over the threshold needs a reason most."""
    found, rows = case.found, case.indices
    _why_apart(case, verdicts, rows, "low_overlap")
    rows = rows[_overlaps(found, verdicts.other[rows], rows) <= case.threshold]
    rivals = _closest(found, rows, ranked(found.scores, found.rows), found.labels, case.threshold)
    verdicts.give(rows[rivals >= 0], "rival_removed", rivals[rivals >= 0])  # so close, it cannot be kept


def _why_apart(case: Case, verdicts: Verdicts, rows: np.ndarray, within_class: str) -> None:
    """For kept `rows`, name a better result that each overlaps: as a rule, the closest."""
    found, results = case.found, case.indices.astype(np.uint32)
    others = np.full(len(found.scores), -1, np.int64)
    if len(
        found.classes
    ):  # in a pile of many classes, that would take every pair. NMS finds one close enough
        order = np.zeros(len(others))
        order[results] = -np.arange(len(results))
        agnostic = found._replace(scores=order, rows=np.sort(results), labels=found.groups)
        hard_nms(agnostic.without_limit(), case.threshold, others)
    left = rows[others[rows] < 0]
    others[left] = _closest(found, left, results, found.groups, 0.0)
    verdicts.give(rows, within_class, others[rows])
    if len(found.classes):
        differing = rows[found.classes[others[rows]] != found.classes[rows]]
        verdicts.give(differing, "other_class", others[differing])
    verdicts.give(rows[others[rows] < 0], "alone")


def _closest(
    found: Candidates, rows: np.ndarray, among: np.ndarray, labels: np.ndarray, above: float
) -> np.ndarray:
    """For each of `rows`, the one before it in `among` that it overlaps most, if by more than `above`."""
    asks, others = np.zeros(len(found.scores), bool), np.full(len(found.scores), -1, np.int64)
    asks[rows], rule = True, found.rule(above)
    map_batches(
        lambda batch: closest_above(found.shapes, labels, batch, rule, asks, others),
        among,
        labels,
        BATCH // 4,
    )
    return others[rows]


def _overlaps(found: Candidates, better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    out = np.zeros(len(worse))
    chosen_pairs(found.shapes, better, worse.astype(np.int64, copy=False), found.metric, out)
    return out
