"""Soft-NMS and Matrix NMS: overlap lowers a score instead of removing the shape."""

import math
from typing import NamedTuple

import numpy as np

from nonmax._cpu.blocks import Rule, block_count
from nonmax._cpu.jit import inline, kernel, loop, signed, unsigned
from nonmax._cpu.memory import allocate, scratch
from nonmax._cpu.neighbours import Survey, neighbours, survey, toggle
from nonmax._cpu.ranking import contests
from nonmax._cpu.shapes import Shapes
from nonmax._cpu.simd import LANES, greatest, least, load, maximum, where
from nonmax._cpu.tree import Tree

LINEAR = 0.0  # in place of sigma
OUT = -1.0  # in place of a score


class Tournament(NamedTuple):
    """For each lane of the tree, the best score below it and its shape's place in the contest."""

    scores: np.ndarray
    places: np.ndarray  # float64 too, so that one comparison of lanes serves both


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
    """Set `final` for each of the rising `rows` that is picked: at most `limit` of a label."""
    members, _, edges = contests(labels, rows)
    for contest in range(len(edges) - 1):
        start, stop = edges[contest], edges[contest + 1]
        if stop - start == 1:  # common, and not worth a tree
            final[members[start]] = scores[members[start]]
            continue
        scene = survey(shapes, members[start:stop], rule, True)
        size = (scene.tree.levels[-1] + 1) * LANES
        games = Tournament(scratch(size, np.float64), scratch(size, np.float64))
        _enter(scene.tree, games, scores)
        _pick_in_turn(scene, games, sigma, floor, limit, final)


@loop
def _enter(tree: Tree, games: Tournament, scores: np.ndarray) -> None:
    for lane in range(len(games.scores)):
        games.scores[lane], games.places[lane] = OUT, 0
    for place in range(len(tree.slots)):
        slot = tree.slots[place]
        games.scores[slot], games.places[slot] = scores[tree.rows[slot]], place
    for leaf in range(block_count(len(tree.slots))):
        _replay(tree, games, leaf)


@loop
def _pick_in_turn(
    scene: Survey, games: Tournament, sigma: float, floor: float, limit: int, final: np.ndarray
) -> None:
    """Scores only fall, so an outdated result is at worst too high, and is replayed once it is on top."""
    tree, now, slot = scene.tree, games.scores, 0
    while limit > 0:
        score, place = _replay(tree, games, slot >> 4)
        if score == OUT:
            return
        slot = signed(tree.slots[np.uint32(place)])
        if now[slot] == score:
            final[tree.rows[slot]], now[slot], limit = score, OUT, limit - 1
            toggle(scene, slot)
            for near in range(neighbours(scene, slot)):
                other, overlap = scene.slots[near], scene.overlaps[near]
                decayed = now[other] * (
                    1 - overlap if sigma == LINEAR else math.exp(-(overlap * overlap) / sigma)
                )
                now[other] = where(decayed < floor, OUT, decayed)
                scene.present[other >> 4] ^= signed(decayed < floor) << (other & LANES - 1)


@inline
def _replay(tree: Tree, games: Tournament, node: int) -> tuple[float, float]:
    """Play again from a leaf up to the root. Returns the winner's score and place."""
    level = 0
    while True:
        at = (tree.levels[level] + node) * LANES
        scores = load(games.scores, at)
        score = greatest(scores)
        place = least(where(scores >= score, load(games.places, at), np.inf))
        level += 1
        if level == len(tree.levels):
            return score, place
        lane = unsigned(tree.levels[level] * LANES + node)
        games.scores[lane], games.places[lane], node = score, place, node >> 4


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
