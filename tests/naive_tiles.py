"""The rule of docs/tiles.md in its most naive form: every pair, and sets."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import oracle
import shapely

OUTWARDS = np.array([-1, -1, 1, 1])


def lengths(box):
    return np.tile(box[2:] - box[:2], 2)


class View:
    """A box with its tile, in a scene: which of its sides are cut, or may be."""

    def __init__(self, box, tile, scene, shape):
        if shape is not None:  # what sticks out of the tile is not seen
            reaches_in = box[[2, 3, 0, 1]] * OUTWARDS < tile * OUTWARDS
            box = np.where(reaches_in, np.minimum(box * OUTWARDS, tile * OUTWARDS) * OUTWARDS, box)
        self.box, self.tile, self.shape = box, tile, shape
        self.near = np.minimum(0.01 * lengths(tile), 0.1 * lengths(box).max())
        inner = ((scene - tile) * OUTWARDS > 0.001 * lengths(tile)) & lengths(box).all()
        gap = np.where(inner, (tile - box) * OUTWARDS, np.inf)
        self.cut, self.maybe_cut = (gap <= self.near + slack * lengths(box) for slack in (0.02, 0.1))

    def goes_past(self, other):
        """The sides on which it goes on past what may be a cut of the other."""
        return other.maybe_cut & (self.box * OUTWARDS > other.box * OUTWARDS)

    def faces(self, other, axis):
        first, second = (self, other) if self.box[axis] < other.box[axis] else (other, self)
        close = second.box[axis] - first.box[axis + 2] <= 0.06 * max(*lengths(self.box), *lengths(other.box))
        return close and first.maybe_cut[axis + 2] and second.maybe_cut[axis]

    def is_sliver(self, other, axis):
        joint = np.ptp([self.box[axis::2], other.box[axis::2]])
        return other.goes_past(self)[axis::2].any() and lengths(self.box)[axis] < 0.2 * joint


def overlapping_axes(a, b):
    return np.maximum(a.box, b.box)[:2] < np.minimum(a.box, b.box)[2:]


def may_match(a, b):
    axes = overlapping_axes(a, b)
    return (a.tile != b.tile).any() and axes.any() and all(axes[axis] or a.faces(b, axis) for axis in (0, 1))


def cut_alike(a, b, metric):
    ends = [a.box * OUTWARDS, b.box * OUTWARDS]
    for piece, other in (a, b), (b, a):
        just_past = np.maximum(piece.box * OUTWARDS, piece.tile * OUTWARDS) + piece.near
        end = np.minimum(other.box * OUTWARDS, just_past)
        ends = [np.where(other.goes_past(piece), end, sides) for sides in ends]
    for piece, other, at in (a, b, 1), (b, a, 0):
        narrow = np.tile([piece.is_sliver(other, 1), piece.is_sliver(other, 0)], 2) & ~piece.maybe_cut
        lacking = (other.box - piece.box) * OUTWARDS
        ends[at] = np.where(narrow & (lacking > 0), piece.box * OUTWARDS + lacking * 0.2, ends[at])
    return oracle.overlaps([ends[0] * OUTWARDS], [ends[1] * OUTWARDS], metric)[0, 0]


def overlap_of(a, b, metric):
    """Of two Shapely geometries."""
    shared = (a & b).area
    whole = min(a.area, b.area) if metric == "ios" else a.area + b.area - shared
    return shared and round(shared / whole, 12)  # so that all which are 1 tie


def lenient(value, weight):
    return value / (value + (1 - value) * weight)


def within_both_tiles(a, b, metric, fitted):
    """Of two views that have a `shape`; and, where tiles only touch, of the strips beside the seam."""

    def within(view, window):
        cropped = view.shape & shapely.box(*window) if (window[:2] < window[2:]).all() else shapely.Polygon()
        return shapely.transform(cropped, lambda points: points - window[:2])

    def limits(view):
        return np.where(view.maybe_cut, view.box * OUTWARDS, np.inf)

    window = np.min([limits(a), limits(b), np.maximum(a.box * OUTWARDS, b.box * OUTWARDS)], axis=0) * OUTWARDS
    values = [overlap_of(within(a, window), within(b, window), metric)]
    if fitted and (a.maybe_cut | b.maybe_cut).any():
        values.append(lenient(values[0], 0.5))
    for axis in 0, 1:
        first, second = (a, b) if a.box[axis] < b.box[axis] else (b, a)
        end, start, deep = limits(first)[axis + 2], -limits(second)[axis], max(a.near[axis], b.near[axis])
        for depth in (deep, deep / 16) if a.faces(b, axis) and end - start < deep else ():
            before, after = window.copy(), window.copy()
            before[axis::2], after[axis::2] = (end - depth, end), (start, start + depth)
            values.append(overlap_of(within(first, before), within(second, after), metric))
    narrow = any(a.is_sliver(b, axis) or b.is_sliver(a, axis) for axis in (0, 1))
    return lenient(max(values), 0.2) if narrow else max(values)


class Object(NamedTuple):
    members: list
    best: int
    pick: int
    parts: list
    score: float


def objects(
    boxes,
    scores,
    tiles,
    threshold=0.5,
    classes=None,
    groups=None,
    score_threshold=None,
    metric="iou",
    fitted=False,
):
    """By falling score, of upright `boxes` or an array of Shapely geometries, which may be `fitted` boxes."""
    shapes = boxes if boxes.dtype == object else None
    boxes = boxes.astype(float) if shapes is None else shapely.bounds(shapes)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1) if shapes is None else shapely.area(shapes)
    tiles, rounded, scores = np.asarray(tiles, float), scores.dtype.type, scores.astype(float)
    rivals, scene_of = oracle.rivals(len(scores), classes, groups), oracle.rivals(len(scores), groups)
    match = cut_alike if shapes is None else partial(within_both_tiles, fitted=fitted)

    def overlap(a, b):
        if shapes is None:
            return oracle.overlaps(boxes[[a]], boxes[[b]], metric)[0, 0]
        return overlap_of(shapes[a], shapes[b], metric)

    views, removed, ranks = {}, {}, oracle.ranking(scores).argsort()
    for row in oracle.ranking(scores, score_threshold).tolist():
        same = rivals(row) & (tiles == tiles[row]).all(1)
        if above := [other for other in views if same[other] and overlap(other, row) > threshold]:
            removed[above[0]].append(row)
        else:
            scene = (tiles[scene_of(row)] * OUTWARDS).max(0) * OUTWARDS
            views[row], removed[row] = (
                View(boxes[row], tiles[row], scene, None if shapes is None else shapes[row]),
                [],
            )

    pairs, counts, alike = [], dict.fromkeys(views, 0), {row: rivals(row) for row in views}
    in_turn = sorted(views, key=lambda row: (-lengths(tiles[row])[:2].prod(), *tiles[row, ::-1]))
    for a, b in combinations(in_turn, 2):
        compared = alike[a][b] and max(counts[a], counts[b]) < 32 and may_match(views[a], views[b])
        if compared and (value := match(views[a], views[b], metric)) > threshold:
            pairs.append(
                (min(scores[[a, b]]) < max(scores[[a, b]]) * 0.1, -value, *sorted(ranks[[a, b]]), a, b)
            )
            counts[b] += 1
    sets = {row: {row} for row in views}
    for *_, a, b in sorted(pairs):
        both = sets[a] | sets[b]
        if len({tuple(tiles[row]) for row in both}) == len(both):
            sets.update(dict.fromkeys(both, both))

    found = []
    for rows in {tuple(sorted(rows, key=ranks.__getitem__)) for rows in sets.values()}:
        members = sorted([*rows, *(other for row in rows for other in removed[row])])
        in_scene = tiles[scene_of(rows[0])] * OUTWARDS
        has_whole_image = (in_scene == in_scene.max(0)).all(1).any()
        pick, parts, score = _choose(rows, views, scores, areas, has_whole_image)
        found.append(Object(members, rows[0], pick, parts, rounded(score)))
    return sorted(found, key=lambda one: (-one.score, one.best))


def _choose(rows, views, scores, areas, has_whole_image):
    best = scores[rows[0]]
    confident, pieces = ([row for row in rows if scores[row] >= best * share] for share in (0.3, 0.1))
    hull = np.max([views[row].box * OUTWARDS for row in confident], axis=0)
    for row in confident:
        view = views[row]
        if not (view.cut | (view.maybe_cut & (hull > view.tile * OUTWARDS))).any():
            return row, [row], best
    ends = np.array([views[row].box * OUTWARDS for row in pieces])
    seen = np.where([views[row].cut for row in pieces], -np.inf, ends).max(0)
    still_cut = (ends.max(0) - seen > 0.05 * lengths(ends.max(0) * OUTWARDS)).any()
    factor = 0.4 if still_cut else 1
    return max(confident, key=areas.__getitem__), pieces, best * (factor * (0.7 if has_whole_image else 1))
