"""The mistakes that a tensor's numbers give away, each with its signs, its proof and its message.

A sign must be rare in a sound tensor. A proof must hold for no sound one, be it sliced, hand-made, of a
crowd, of a single class or of an untrained model.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np

from nonmax._api.nms import nms
from nonmax._core.errors import InputError, Option, Part
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.activations import SOFTMAX
from nonmax._cpu.heads.select import Scoring
from nonmax.heads._layouts.head import OUTPUT, QUERIES, Blank, Block, Decoded, Misfit, Sign, Slip
from nonmax.heads._layouts.options import Options
from nonmax.heads._layouts.pyramids import Pyramid, pyramids_at, pyramids_of

FEWEST_ANCHORS = 320  # fewer could lie on a pyramid by chance
FEWEST_QUERIES = 8  # fewer are hand-made
NEAR = 6  # strides: nearly every box is centred this close to its cell, and most within half of it
TINY = 1e-30
ROUNDING = 0.02  # how far quantisation may push a probability out of its range
COCO_CHANNELS = (84, 116)  # of YOLOv8 and YOLOv8-seg
MANY_CLASSES = 16  # beside an objectness, fewer may all be low: a few were cut out, or are hardly trained
RARE, ABSENT = 1e-3, 1e-5  # where there is nothing: a rare class beside an objectness; any class without one
SATURATED = 4  # a logit; no sigmoid detector is so sure of most of its queries
UNSURE = -1  # a logit; under a sigmoid, most queries have none higher
OVERRULE = "; if the layout is right, pass", Option("num_classes", Blank("C"))


def sampling(cells: int) -> tuple[int, int]:
    """The first of the anchors that are looked at, and their step, which is odd so that columns vary."""
    step = (cells // LANES - 1) | 1 if cells >= LANES else 0
    return (cells - (LANES - 1) * step) // 2, step


# Anchors that lie on a pyramid: the boxes of a whole, decoded output follow their cells.


@lru_cache(maxsize=256)
def _sampled_cells(pyramid: Pyramid, fractions: bool) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the sampled cells, and how far a box may be from each."""
    first, step = sampling(pyramid.anchors)
    centres, strides = pyramid.centres(first + step * np.arange(LANES))
    unit = np.array(pyramid.size[::-1] if fractions else (1, 1))
    return centres / unit, NEAR * strides / unit


def _error_in_cells(pyramid: Pyramid, fractions: bool, rows: np.ndarray) -> float:
    """That of the worst level, since the start of a taller input's finest level is just the same."""
    centres, strides = pyramid.centres(np.arange(len(rows)))
    apart = np.abs(rows[:, :2] * (pyramid.size[::-1] if fractions else 1) - centres) / strides
    return float(np.max([np.median(apart[strides[:, 0] == stride].max(1)) for stride in pyramid.strides]))


def _alike(pyramid: Pyramid, other: Pyramid, fractions: bool) -> bool:
    """Whether boxes that follow the one could be taken to follow the other."""
    (centres, slack), (others, _) = _sampled_cells(pyramid, fractions), _sampled_cells(other, fractions)
    return bool((np.abs(centres - others) <= slack).all(1).mean() >= 0.5)


def _on_pyramids(
    block: Block,
    pyramids: Sequence[Pyramid],
    error: InputError,
    signs: Sequence[Sign] = (),
    proof: Callable[[np.ndarray, Pyramid, bool], Any] = lambda *_: True,
    sound: Sequence[Pyramid] = (),
) -> list[Slip]:
    """A slip for each of the pyramids that the boxes might follow, in pixels and in fractions.

    On a small grid every box is near its cell. So the boxes must follow it better than they would in reverse
    order, and better than they follow any of the `sound` pyramids.
    """

    def confirm(pyramid: Pyramid, fractions: bool, rows: np.ndarray) -> bool:
        rivals = [_error_in_cells(one, fractions, rows) for one in sound]
        bound = min(NEAR / 2, _error_in_cells(pyramid, fractions, rows[::-1]) / 2, *rivals)
        return _error_in_cells(pyramid, fractions, rows) < bound and proof(rows, pyramid, fractions)

    found = []
    for pyramid, fractions in product(pyramids if block.cells >= FEWEST_ANCHORS else [], (False, True)):
        if not any(_alike(pyramid, one, fractions) for one in sound):
            centres, slack = _sampled_cells(pyramid, fractions)
            near = [Sign(axis, (centres - slack)[:, axis], (centres + slack)[:, axis]) for axis in (0, 1)]
            found.append(Slip(block, [*near, *signs], error, partial(confirm, pyramid, fractions)))
    return found


def wrong_input_size(block: Block, options: Options, per_cell: Sequence[int]) -> list[Slip]:
    if options.input_size is None:
        return []
    expected = [one for count in per_cell for one in pyramids_at(options.input_size, options.strides, count)]
    sound, found = [one for one in expected if one.anchors == block.cells], []
    for pyramid in (one for count in per_cell for one in pyramids_of(block.cells, count)):
        error = InputError(
            OUTPUT,
            f"has the {block.cells} anchors of another input than {options.input_size}: pass",
            Option("input_size", pyramid.size),
            "; or if the model's levels are unusual,",
            Option("strides", Blank("...")),
        )
        found += _on_pyramids(block, [pyramid], error, sound=sound)
    return found


def already_decoded(block: Block, pyramids: Sequence[Pyramid]) -> list[Slip]:
    error = Decoded(OUTPUT, "has a decoded box at each cell of a grid, which this layout has not")
    return _on_pyramids(block, pyramids, error)


def not_decoded(block: Block) -> list[Slip]:
    """YOLOX's offsets from their cells are small, and some are negative, as no centre is."""

    def confirm(rows: np.ndarray) -> Any:
        return (rows[:, :2] < 0).mean() > 0.05 and (np.abs(rows[:, :4]) < 6).mean() > 0.99

    error = Misfit(OUTPUT, "has centres that are small and often negative, so its boxes are not yet decoded")
    signs = [Sign(2, 0.4, 6), Sign(3, 0.4, 6), Sign(0, -4, 4)]
    return [Slip(block, signs, error, confirm, FEWEST_ANCHORS)]


# With objectness, the classes say what an object would be, so some are high at every anchor. Without it, all
# are near 0 where there is nothing.


def has_objectness(block: Block, classes: int) -> list[Slip]:
    def confirm(rows: np.ndarray, *_: Any) -> Any:
        best, usual = rows[:, 5 : 4 + classes].max(1), np.median(rows[:, 4])
        return np.quantile(best, 0.1) > 0.02 and 30 * usual < min(np.median(best), rows[:, 4].max())

    if classes < 2:
        return []
    cause = "has an objectness channel, after which some class is high at every anchor"
    error = Misfit(OUTPUT, cause, *OVERRULE)
    signs, plain = [Sign(4, high=0.05), Sign(5, RARE, span=min(classes - 1, 8))], pyramids_of(block.cells)
    three_a_cell = _on_pyramids(block, pyramids_of(block.cells, 3), error, sound=plain)
    return three_a_cell + _on_pyramids(block, plain, error, signs, confirm)


def _hold_their_cells(rows: np.ndarray, pyramid: Pyramid, fractions: bool) -> Any:
    """Every box that is made of four distances from its cell does, to within a step of int8."""
    boxes = rows[:, :4] * (pyramid.size[::-1] * 2 if fractions else 1)
    outside = np.abs(boxes[:, :2] - pyramid.centres(np.arange(len(rows)))[0]) - boxes[:, 2:] / 2
    return outside.max() < max(pyramid.size) / 256


def lacks_objectness(block: Block, classes: int) -> list[Slip]:
    def apart(fifth: np.ndarray, scores: np.ndarray) -> Any:
        """Whether the fifth channel or a class is high somewhere, but seldom both."""
        best = scores.max(1)
        likely = np.maximum(fifth, best) >= 0.2
        return likely.any() and (np.minimum(fifth, best)[likely] < 0.1).mean() > 0.5

    def on_pyramid(rows: np.ndarray, pyramid: Pyramid, fractions: bool) -> Any:
        """Few classes that are merely rare need the evidence of the boxes."""
        fifth, scores = rows[:, 4], rows[:, 5 : 5 + classes]
        usual = np.median(scores)
        if not (np.median(fifth + scores.sum(1)) < 0.05 and apart(fifth, scores)):
            return False
        if 0 < usual < ABSENT or (classes >= MANY_CLASSES and usual <= 30 * np.median(fifth)):
            return True
        return usual < RARE and _hold_their_cells(rows, pyramid, fractions)

    def as_queries(rows: np.ndarray) -> Any:
        """Few classes must rise and fall with the fifth, as they do when each has the objectness in it."""
        fifth, scores = rows[:, 4], rows[:, 5 : 5 + classes]
        related = np.corrcoef(np.log(np.abs([fifth, scores.max(1)]) + 1e-9))[0, 1] > 0.5
        alike = (related or classes >= MANY_CLASSES) and np.median(scores) <= 4 * np.median(fifth)
        return rows[:, 1].std() > 0.1 and alike and apart(fifth, scores)

    error = Misfit(OUTPUT, "has no objectness: its fifth channel is a class like the others", *OVERRULE)
    signs = [Sign(4, high=0.5), Sign(5, high=3 * RARE, span=min(classes, 8))]
    found = _on_pyramids(block, pyramids_of(block.cells), error, signs, on_pyramid)
    if block.cells in QUERIES:
        found.append(Slip(block, [Sign(channel, TINY, 1) for channel in range(4)], error, as_queries))
    return found


def classes_for_extras(block: Block, channel: int, meaning: str) -> list[Slip]:
    def confirm(rows: np.ndarray, *_: Any) -> Any:
        values = rows[:, channel]
        return 0 <= values.min() <= values.max() <= 1 and (values.any() or block.channels in COCO_CHANNELS)

    error = Misfit(OUTPUT, f"has the scores of a class in channel {channel}, and not {meaning}")
    return _on_pyramids(block, pyramids_of(block.cells), error, [Sign(channel, 0, 0.005)], confirm)


# Rows that have chosen their class.


def labels_for_probabilities(block: Block) -> list[Slip]:
    """Such rows are sorted by score, and their classes are whole numbers."""

    def confirm(rows: np.ndarray) -> Any:
        rows = rows[rows[:, :4].any(1)]
        scores, labels = rows[:, 4], rows[:, 5]
        if len(rows) == 0 or (labels % 1).any() or (np.diff(scores) > 0).any():
            return False
        cornered = (rows[:, 2:4] >= rows[:, :2]).all()
        enough = len(np.unique(scores)) >= 8 or (block.cells in QUERIES and cornered)
        return enough and (cornered or (labels != 1).any())

    error = Misfit(OUTPUT, "has rows of a box, a score and a class number, sorted by score")
    return [Slip(block, [Sign(5, low=1, high=0)], error, confirm)]


def probabilities_for_labels(block: Block, remedy: Option | None = None) -> list[Slip]:
    cause = "has probabilities in its sixth column, where a class number belongs"
    error = InputError(OUTPUT, cause, ": for two classes, pass", remedy) if remedy else Misfit(OUTPUT, cause)
    return [Slip(block, [Sign(5, TINY, 0.6)], error)]


def follow_as_corners(boxes: np.ndarray) -> bool:
    """Whether of many boxes, those that start further on also end further on."""
    with np.errstate(all="ignore"):
        return len(boxes) >= 4 * LANES and np.diagonal(np.corrcoef(boxes.T), 2).mean() > 0.4


def corners_for_sizes(block: Block, *remedy: Part) -> list[Slip]:
    def confirm(rows: np.ndarray) -> Any:
        boxes = rows[rows[:, :4].any(1), :4]
        return follow_as_corners(boxes) and (boxes[:, 2:] < boxes[:, :2]).any(1).mean() <= 0.01

    signs = [Sign(2, TINY, minus=0), Sign(3, TINY, minus=1)]
    error = Misfit(OUTPUT, "has two corners in each box, where sizes belong", *remedy)
    return [Slip(block, signs, error, confirm)]


# Logits and probabilities.


def probabilities_for_logits(block: Block, scoring: Scoring, binned: bool) -> list[Slip]:
    """Most anchors have no object. An untrained model's logits may be near 0 too, but on both sides."""
    first, classes, objectness, activation, *_ = scoring

    def confirm(rows: np.ndarray) -> Any:
        scores = rows[:, first : first + classes]
        if not -ROUNDING <= scores.min() <= scores.max() <= 1 + ROUNDING or (scores < 0).mean() > 0.1:
            return False
        low = np.median(scores if objectness < 0 else rows[:, objectness]) < 0.2
        if objectness < 0 and (activation == SOFTMAX or classes > 1) and _sum_to_one(scores):
            return True
        if objectness < 0 and activation == SOFTMAX:
            return low and scores.any()
        return low and (rows.any() or binned)  # quantised, the scores of an empty scene are all 0

    signs = [Sign(channel, -ROUNDING, 1 + ROUNDING) for channel in (first, first + classes - 1)]
    cause = "has no score outside 0 to 1, so the model has already applied its activation: pass"
    return [Slip(block, signs, InputError(OUTPUT, cause, Option("activation", "none")), confirm)]


def _sum_to_one(scores: np.ndarray) -> bool:
    return bool(np.median(np.abs(scores.sum(1) - 1)) < ROUNDING)


def logits_for_probabilities(block: Block, channel: int, activation: str | None) -> list[Slip]:
    hint = (": if they are logits, pass", Option("activation", activation)) if activation else ()
    error = Misfit(OUTPUT, "has negative numbers where probabilities belong", *hint)
    return [Slip(block, [Sign(channel, high=-1.5)], error)]


def angles_for_sums(block: Block) -> list[Slip]:
    """Only probabilities are summed, so a third map beside logits is an oriented model's."""
    cause = "has logits, so its third map a level is no sum of scores; raw maps of angles are not supported"
    return [Slip(block, [Sign(0, high=-1.5)], InputError(OUTPUT, cause))]


def _high_at_an_end(block: Block, last: bool, low: float, high: float = np.inf) -> Sign:
    """The background, or else one of a few classes. Few anchors are all looked at."""
    span = min(block.channels, 4)
    return Sign(last * (block.channels - span), low if block.cells >= LANES else -np.inf, high, span)


def softmax_for_sigmoid(block: Block, last: bool) -> list[Slip]:
    """The background would be the `last` channel, or the first."""
    error = Misfit(OUTPUT, "has scores that sum to 1 at each anchor, so one class is the background")
    sign = _high_at_an_end(block, last, 0.1, 1 + ROUNDING)
    return [Slip(block, [sign], error, _sum_to_one, FEWEST_QUERIES)] if block.channels > 1 else []


def _last_leads(rows: np.ndarray) -> float:
    """By how much the last logit of a row tops its others, as a rule."""
    return float(np.median(rows[:, -1] - np.median(rows[:, :-1], axis=1)))


def has_background(block: Block, queries: Block | None = None) -> list[Slip]:
    """In a crowd of the last class it leads too, but is not saturated.

    Nor need it be among few classes. But under a softmax every query has a high logit. And a model without
    NMS is sure of an object only once, while the boxes of its spare `queries` repeat each other.
    """

    def repeats(logits: np.ndarray, boxes: np.ndarray) -> Any:
        spare = logits[:, -1] > np.maximum(logits[:, :-1].max(1) + 2, UNSURE)
        if np.mean(logits.max(1) > UNSURE) < 0.8 or spare.sum() < max(0.4 * len(logits), FEWEST_QUERIES):
            return False
        boxes = np.abs(np.nan_to_num(boxes[spare], posinf=0, neginf=0))
        return len(nms(boxes, logits[spare, -1], 0.7, box_format="cxcywh")) < 0.96 * spare.sum()

    if block.channels == 1:
        return []
    cause = "has a last logit that is high in most rows, as if it stood for no object"
    error = Misfit(OUTPUT, cause, "; if it is a class, pass", Option("background", Blank("'none'")))
    found = [Slip(block, [Sign(block.channels - 1, SATURATED)], error, lambda rows: _last_leads(rows) > 3)]
    if queries:
        sure = _high_at_an_end(block, True, UNSURE)
        found.append(Slip(block, [sure], error, repeats, FEWEST_QUERIES, queries))
    return found


def lacks_background(block: Block) -> list[Slip]:
    """Under a softmax some logit of a row is high, even in a crowd that leaves the last one low."""

    def confirm(rows: np.ndarray) -> Any:
        return np.median(rows.max(1)) < UNSURE and not _last_leads(rows) > 1

    error = Misfit(OUTPUT, "has only low logits in most rows, so the last does not stand for no object")
    return [Slip(block, [Sign(block.channels - 1, high=UNSURE)], error, confirm)]


def boxes_for_offsets(block: Block) -> list[Slip]:
    error = Misfit(OUTPUT, "has boxes in fractions, where offsets from the priors belong")
    slip = Slip(block, [Sign(channel, TINY, 1) for channel in range(4)], error, lambda rows: rows.min() >= 0)
    return [slip] if block.cells in QUERIES else []


def classes_before_sides(block: Block, binned: bool) -> list[Slip]:
    """A class logit is far below 0 at most anchors. No distance is, and no bin is below a class."""

    def confirm(rows: np.ndarray) -> Any:
        return not binned or np.median(rows[:, 0] - rows[:, -1]) < 0

    error = InputError(OUTPUT, "has classes before the distances of a level: put the distances first")
    return [Slip(block, [Sign(0, high=-4)], error, confirm)]


def classes_for_bins(block: Block, joined: bool, plain: bool) -> list[Slip]:
    """A side has a high bin or two at every anchor, where all classes are low at most.

    `plain` is whether the other channels could be four distances.
    """

    def confirm(rows: np.ndarray) -> Any:
        supposed = rows[:, 4:64]
        logits = np.median(supposed.max(1)) < -2 and np.median(supposed.std(1)) > 0
        if not (logits or 0 <= supposed.min() <= supposed.max() <= 1):
            return False
        return not joined or max(np.median(rows[:, :4]), np.median(rows[:, -LANES:].max(1))) > 0.5

    cause = "has classes in its first 64 channels, where the bins of the boxes belong"
    hint = (": if it has just 4 distances, pass", Option("num_classes", Blank("C")))
    error = InputError(OUTPUT, cause, *(hint if plain else ()))
    logits, probabilities = Sign(48, high=-2, span=LANES), Sign(48, TINY, 0.05, LANES)
    return [Slip(block, [sign], error, confirm) for sign in (logits, probabilities)]
