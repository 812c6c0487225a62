"""Making one box of several."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    allocate,
    bits,
    greatest,
    lowest_bit,
    maximum,
    minimum,
    scratch,
    where,
)
from nonmax._cpu.compiler.types import Doubles, DoubleTable, Integers, Rows
from nonmax._cpu.engine.blocks import ALL_LANES, Rule, in_lanes
from nonmax._cpu.engine.neighbours import Index, build_index, closest, refit, toggle
from nonmax._cpu.engine.rank import rank, rank_chosen, segments
from nonmax._cpu.interrupts import interrupted, start_watch
from nonmax._cpu.shapes import Boxes, Shapes, follow, overlaps
from nonmax._cpu.shapes.quads import size_column

AVG, MAX, BOX_AND_MODEL_AVG, ABSENT_MODEL_AWARE_AVG = range(4)
FEW = 128  # boxes of one label: up to here, keeping a tree up to date costs more than it saves


class Means(NamedTuple):
    """Boxes, of which each seed's is the weighted mean of its cluster so far."""

    boxes: DoubleTable
    weights: Doubles
    quarter_turn: float  # as in the box formats; 0 if the boxes have no angle


@inline
def _align(means: Means, seed: int, row: int) -> None:
    """Four angles, with the sides swapped in turn, give the same box. Write the one nearest the seed's.

    Nearest is by the squared distances between corners. By angle alone, two long boxes 46° apart would pair
    length with width, and their mean would be a square.
    """
    if means.quarter_turn:
        box, mean, w = means.boxes[row], means.boxes[seed], size_column(means.boxes)
        h, angle = w + 1, 2 * w
        apart = (box[angle] - mean[angle]) / means.quarter_turn
        quarters = 2 * np.rint(apart / 2)
        rest = apart - quarters
        as_given, swapped = mean[w] * box[w] + mean[h] * box[h], mean[w] * box[h] + mean[h] * box[w]
        if swapped * math.tan(abs(rest) * math.pi / 2) > as_given:
            box[w], box[h], quarters = box[h], box[w], quarters + math.copysign(1, rest)
        box[angle] -= quarters * means.quarter_turn


@inline
def _add_to_mean(means: Means, seed: int, row: int) -> None:
    boxes, weights, _ = means
    weights[seed] += weights[row]
    if weights[row] > 0:
        share = weights[row] / weights[seed]
        for column in range(boxes.shape[1]):
            boxes[seed, column] += (boxes[row, column] - boxes[seed, column]) * share


@kernel
def vote(means: Means, seeds: Integers) -> None:
    """Make each seed's box the weighted mean of its members'. A row with no seed has -1."""
    for row in range(len(seeds) if means.quarter_turn else 0):
        if seeds[row] >= 0:
            _align(means, seeds[row], row)
    for row in range(len(seeds)):
        if seeds[row] >= 0 and seeds[row] != row:
            _add_to_mean(means, seeds[row], row)


@kernel
def enclose(boxes: DoubleTable, seeds: Integers) -> None:
    """Grow each seed's box around its members'. A row is a low corner and a high one."""
    axes = boxes.shape[1] >> 1
    for row in range(len(seeds)):
        seed = seeds[row]
        if seed >= 0:
            for low in range(axes):
                boxes[seed, low] = minimum(boxes[seed, low], boxes[row, low])
                boxes[seed, low + axes] = maximum(boxes[seed, low + axes], boxes[row, low + axes])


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
def weigh(
    rows: Rows, scores: Doubles, models: Integers, weights: Doubles
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of `rows` whose model weighs anything, each score times its model's weight, and seeds of -1."""
    voting, count = allocate(len(rows), np.uint32), 0
    products, seeds = allocate(len(scores), np.float64), allocate(len(scores), np.int64)
    for row in range(len(scores)):
        products[row], seeds[row] = scores[row] * weights[models[row]], -1
    for at in range(len(rows)):
        voting[count] = rows[at]
        count += weights[models[rows[at]]] > 0
    return voting[:count], products, seeds


@kernel
def cluster(shapes: Boxes, means: Means, labels: Integers, rows: Rows, rule: Rule, seeds: Integers) -> None:
    """Weighted boxes fusion of the rising `rows`. The `shapes` follow the boxes of `means`.

    By falling weight, each box joins the cluster that it overlaps most, as that stands now, or starts one.
    """
    (members, _, edges), watch = segments(labels, rows), start_watch()
    for segment in range(len(edges) - 1):
        part = members[edges[segment] : edges[segment + 1]]
        if len(part) > 1:
            rank(means.weights, part)
        if len(part) <= FEW:
            _cluster_few(shapes, rule, part, means, seeds)
        else:
            _cluster_in_tree(build_index(shapes, part, rule, False, watch), means, seeds)


@loop
def _cluster_few(shapes: Shapes, rule: Rule, rows: np.ndarray, means: Means, seeds: np.ndarray) -> None:
    """Each box meets every cluster. The `rows` become the list of seeds."""
    count = 0
    for at in range(len(rows)):
        row = seed = rows[at]
        most = rule.threshold
        for first in range(0, count, LANES):
            lanes = ALL_LANES >> maximum(first + LANES - count, 0)
            values = where(in_lanes(lanes), overlaps(shapes, row, rows[first:count], lanes, rule.metric), 0.0)
            if bits(values > most):
                most = greatest(values)
                seed = rows[first + lowest_bit(bits(values >= most))]
        seeds[row], rows[count] = seed, row
        if seed == row:
            count += 1
        else:
            _join(shapes, means, seed, row)


@loop
def _cluster_in_tree(index: Index, means: Means, seeds: np.ndarray) -> None:
    rows = index.tree.rows
    for at in range(len(index.tree.slots)):
        if interrupted(index.watch, 0):
            return
        slot = index.tree.slots[at]
        home = closest(index, slot)
        if home < 0:
            seeds[rows[slot]] = rows[slot]
            toggle(index, slot)
        else:
            seeds[rows[slot]] = rows[home]
            _join(index.shapes, means, rows[home], rows[slot])
            refit(index, home)


@inline
def _join(shapes: Shapes, means: Means, seed: int, row: int) -> None:
    _align(means, seed, row)
    _add_to_mean(means, seed, row)
    follow(shapes, seed, means.boxes, means.quarter_turn)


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
    """Turn each cluster's sum of weighted scores into its fused score. Returns the seeds, best first."""
    zeros, is_seed = np.zeros((5, len(seeds))), scratch(len(seeds), np.bool_)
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
    return rank_chosen(is_seed, sums)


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
