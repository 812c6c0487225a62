"""Making one box of several."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop
from nonmax._cpu.compiler.intrinsics import allocate, maximum, minimum, scratch
from nonmax._cpu.compiler.types import Doubles, DoubleTable, Integers, Rows
from nonmax._cpu.engine.blocks import Rule
from nonmax._cpu.engine.neighbours import Index, build_index, closest, refit, toggle
from nonmax._cpu.engine.rank import segments
from nonmax._cpu.shapes.upright import Upright

AVG, MAX, BOX_AND_MODEL_AVG, ABSENT_MODEL_AWARE_AVG = range(4)


@inline
def _pull(boxes: np.ndarray, weights: np.ndarray, seed: int, row: int) -> None:
    """Add a row to the weighted mean that its seed's row holds."""
    weights[seed] += weights[row]
    if weights[row] > 0:
        share = weights[row] / weights[seed]
        for column in range(4):
            boxes[seed, column] += (boxes[row, column] - boxes[seed, column]) * share


@kernel
def vote(boxes: DoubleTable, weights: Doubles, seeds: Integers) -> None:
    """Make each seed's box the weighted mean of its members'. A row with no seed has -1."""
    for row in range(len(seeds)):
        if seeds[row] >= 0 and seeds[row] != row:
            _pull(boxes, weights, seeds[row], row)


@kernel
def enclose(boxes: DoubleTable, seeds: Integers) -> None:
    """Grow each seed's box around its members'."""
    for row in range(len(seeds)):
        seed = seeds[row]
        if seed >= 0:
            for low in range(2):
                boxes[seed, low] = minimum(boxes[seed, low], boxes[row, low])
                boxes[seed, low + 2] = maximum(boxes[seed, low + 2], boxes[row, low + 2])


@kernel
def renumber(seeds: Integers, kept: Integers) -> None:
    """Replace each seed by its place in `kept`, or by -1."""
    places = scratch(len(seeds) + 1, np.int64)  # the last is for rows with no seed
    for row in range(len(places)):
        places[row] = -1
    for place in range(len(kept)):
        places[kept[place]] = place
    for row in range(len(seeds)):
        seeds[row] = places[seeds[row]]


@kernel
def cluster(
    boxes: DoubleTable, labels: Integers, rows: Rows, rule: Rule, weights: Doubles, seeds: Integers
) -> None:
    """Weighted boxes fusion of ranked `rows`. A cluster's mean box and weight end up in its seed's row."""
    members, _, edges = segments(labels, rows)
    for segment in range(len(edges) - 1):
        start, stop = edges[segment], edges[segment + 1]
        if stop - start == 1:  # common, and not worth a tree
            seeds[members[start]] = members[start]
        else:
            _join_in_turn(build_index(Upright(boxes), members[start:stop], rule, False), weights, seeds)


@loop
def _join_in_turn(index: Index, weights: np.ndarray, seeds: np.ndarray) -> None:
    """Each box joins the cluster that it overlaps most, as that stands now, or else starts one."""
    rows = index.tree.rows
    for at in range(len(index.tree.slots)):
        slot = index.tree.slots[at]
        home = closest(index, slot)
        if home < 0:
            seeds[rows[slot]] = rows[slot]
            toggle(index, slot)
        else:
            seeds[rows[slot]] = rows[home]
            _pull(index.shapes.bounds, weights, rows[home], rows[slot])
            refit(index, home)


class ClusterSums(NamedTuple):
    """Of each cluster, in its seed's row."""

    members: np.ndarray
    best: np.ndarray  # score
    by_box: np.ndarray  # the members' weights
    by_model: np.ndarray  # the same, counting each model once
    last_model: np.ndarray


@kernel
def rate(
    conf_type: int,
    rows: Rows,
    seeds: Integers,
    scores: Doubles,
    models: Integers,
    weights: Doubles,
    sums: Doubles,
) -> np.ndarray:
    """Turn each cluster's sum of weighted scores into its fused score. Returns which rows are seeds."""
    zeros, is_seed = np.zeros((5, len(seeds))), allocate(len(seeds), np.bool_)
    totals, everyone, heaviest = ClusterSums(zeros[0], zeros[1], zeros[2], zeros[3], zeros[4]), 0.0, 0.0
    voters = 0
    in_turn = rows if conf_type <= MAX else segments(models, rows).rows
    _count(in_turn, seeds, scores, models, weights, totals)
    for model in range(len(weights)):
        everyone, heaviest = everyone + weights[model], maximum(heaviest, weights[model])
        voters += weights[model] > 0
    for seed in range(len(seeds)):
        is_seed[seed] = seeds[seed] == seed
        if is_seed[seed]:
            members, by_box, by_model = totals.members[seed], totals.by_box[seed], totals.by_model[seed]
            if conf_type == AVG:
                fused = sums[seed] / members * minimum(members, voters) / everyone
            elif conf_type == MAX:
                fused = scores[seed] * weights[models[seed]] / heaviest
            elif conf_type == BOX_AND_MODEL_AVG:
                fused = sums[seed] / by_box * by_model / everyone
            else:
                fused = sums[seed] / (by_box + (everyone - by_model))
            sums[seed] = minimum(fused, totals.best[seed])
    return is_seed


@loop
def _count(
    rows: np.ndarray,
    seeds: np.ndarray,
    scores: np.ndarray,
    models: np.ndarray,
    weights: np.ndarray,
    totals: ClusterSums,
) -> None:
    """`by_model` is right only if `rows` come a model at a time."""
    for at in range(len(rows)):
        seed, model = seeds[rows[at]], models[rows[at]]
        first_of_model = (totals.members[seed] == 0) | (totals.last_model[seed] != model)
        totals.members[seed] += 1
        totals.best[seed], totals.last_model[seed] = maximum(totals.best[seed], scores[rows[at]]), model
        totals.by_box[seed] += weights[model]
        totals.by_model[seed] += weights[model] * first_of_model
