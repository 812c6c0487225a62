"""Making one box of several."""

from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import Rule
from nonmax._cpu.jit import inline, kernel, loop
from nonmax._cpu.memory import allocate, scratch
from nonmax._cpu.neighbours import Survey, closest, refit, survey, toggle
from nonmax._cpu.ranking import contests, rank
from nonmax._cpu.shapes import Upright
from nonmax._cpu.simd import maximum, minimum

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
def vote(boxes: np.ndarray, weights: np.ndarray, seeds: np.ndarray) -> None:
    """Make each seed's box the weighted mean of its members'. A row with no seed has -1."""
    for row in range(len(seeds)):
        if seeds[row] >= 0 and seeds[row] != row:
            _pull(boxes, weights, seeds[row], row)


@kernel
def enclose(boxes: np.ndarray, seeds: np.ndarray) -> None:
    """Grow each seed's box around its members'."""
    for row in range(len(seeds)):
        seed = seeds[row]
        if seed >= 0:
            for low in range(2):
                boxes[seed, low] = minimum(boxes[seed, low], boxes[row, low])
                boxes[seed, low + 2] = maximum(boxes[seed, low + 2], boxes[row, low + 2])


@kernel
def renumber(seeds: np.ndarray, kept: np.ndarray) -> None:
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
    boxes: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    rule: Rule,
    weights: np.ndarray,
    seeds: np.ndarray,
) -> None:
    """Weighted boxes fusion of `rows`. A cluster's mean box and weight end up in its seed's row."""
    rank(weights, rows)
    members, _, edges = contests(labels, rows)
    for contest in range(len(edges) - 1):
        start, stop = edges[contest], edges[contest + 1]
        if stop - start == 1:  # common, and not worth a tree
            seeds[members[start]] = members[start]
        else:
            _join_in_turn(survey(Upright(boxes), members[start:stop], rule, False), weights, seeds)


@loop
def _join_in_turn(scene: Survey, weights: np.ndarray, seeds: np.ndarray) -> None:
    """Each box joins the cluster that it overlaps most, as that stands now, or else starts one."""
    rows = scene.tree.rows
    for at in range(len(scene.tree.slots)):
        slot = scene.tree.slots[at]
        home = closest(scene, slot)
        if home < 0:
            seeds[rows[slot]] = rows[slot]
            toggle(scene, slot)
        else:
            seeds[rows[slot]] = rows[home]
            _pull(scene.shapes.bounds, weights, rows[home], rows[slot])
            refit(scene, home)


class Tally(NamedTuple):
    """Of each cluster, in its seed's row."""

    members: np.ndarray
    best: np.ndarray  # score
    by_box: np.ndarray  # the members' weights
    by_model: np.ndarray  # the same, counting each model once
    last_model: np.ndarray


@kernel
def rate(
    conf_type: int,
    rows: np.ndarray,
    seeds: np.ndarray,
    scores: np.ndarray,
    models: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> np.ndarray:
    """Turn each cluster's sum of weighted scores into its fused score. Returns which rows are seeds."""
    zeros, is_seed = np.zeros((5, len(seeds))), allocate(len(seeds), np.bool_)
    tally, everyone, heaviest = Tally(zeros[0], zeros[1], zeros[2], zeros[3], zeros[4]), 0.0, 0.0
    in_turn = rows if conf_type <= MAX else contests(models, rows).rows
    _count(in_turn, seeds, scores, models, weights, tally)
    for model in range(len(weights)):
        everyone, heaviest = everyone + weights[model], maximum(heaviest, weights[model])
    for seed in range(len(seeds)):
        is_seed[seed] = seeds[seed] == seed
        if is_seed[seed]:
            members, by_box, by_model = tally.members[seed], tally.by_box[seed], tally.by_model[seed]
            if conf_type == AVG:
                fused = sums[seed] / members * minimum(members, len(weights)) / everyone
            elif conf_type == MAX:
                fused = scores[seed] * weights[models[seed]] / heaviest
            elif conf_type == BOX_AND_MODEL_AVG:
                fused = sums[seed] / by_box * by_model / everyone
            else:
                fused = sums[seed] / (by_box + (everyone - by_model))
            sums[seed] = minimum(fused, tally.best[seed])
    return is_seed


@loop
def _count(
    rows: np.ndarray,
    seeds: np.ndarray,
    scores: np.ndarray,
    models: np.ndarray,
    weights: np.ndarray,
    tally: Tally,
) -> None:
    """`by_model` is right only if `rows` come a model at a time."""
    for at in range(len(rows)):
        seed, model = seeds[rows[at]], models[rows[at]]
        first_of_model = (tally.members[seed] == 0) | (tally.last_model[seed] != model)
        tally.members[seed] += 1
        tally.best[seed], tally.last_model[seed] = maximum(tally.best[seed], scores[rows[at]]), model
        tally.by_box[seed] += weights[model]
        tally.by_model[seed] += weights[model] * first_of_model
