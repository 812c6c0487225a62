"""Scoring detections against the truth, by the COCO protocol."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nonmax._core.boxes import bounds_of
from nonmax._core.labels import places_within
from nonmax._cpu.engine.rank import group_by_label, ranked
from nonmax._cpu.methods.evaluation import CORRECT, IGNORED, match, summed_precisions
from nonmax.tuning._objects import Objects
from nonmax.tuning._samples import Samples

UNKNOWN = -1  # an image or a category that the truth lacks
COCO_LIMIT = 100  # detections of one category in one image
OVERLAPS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Matches:
    """What became of each detection. They come by category, and in each best first."""

    rows: np.ndarray  # among those given
    scores: np.ndarray
    category: np.ndarray
    sample: np.ndarray
    within_limit: np.ndarray
    status: np.ndarray  # a row for each of OVERLAPS
    labelled: np.ndarray  # the object that it found at IoU 0.5, or -1
    counted: np.ndarray  # in F1 and in counts: not those on a crowd region
    to_find: np.ndarray  # for each object: whether it counts

    def scoring(self, threshold: float) -> "Matches":
        return replace(self, counted=self.counted & (self.scores >= self.scores.dtype.type(threshold)))


class Evaluator:
    def __init__(self, objects: Objects, category: np.ndarray, categories: int, images: int) -> None:
        self.objects, self.category, self.categories = objects, category, categories
        self.cells, self.real = objects.image * categories + category, ~objects.crowd
        self.samples = Samples(objects, images)
        # Under COCO's limit a denser image could never be found in full, which would favour low thresholds.
        most = int(np.unique(self.cells[self.real], return_counts=True)[1].max())
        self.limit = COCO_LIMIT if most <= COCO_LIMIT else 3 * most

    def matches(self, boxes: Any, scores: np.ndarray, image: np.ndarray, category: np.ndarray) -> Matches:
        """`image` and `category` are positions in the truth. A detection with an UNKNOWN one is left out."""
        known = np.flatnonzero((image != UNKNOWN) & (category != UNKNOWN))
        by_image = _grouped(image, known)  # COCO's order among equal scores
        rows = _grouped(category, ranked(scores.astype(float), by_image)).astype(np.int64)
        boxes, scores, image, category = boxes[rows], scores[rows], image[rows], category[rows]
        cells, bounds = image * self.categories + category, bounds_of(boxes, self.objects.given.box_format)
        status, labelled = np.zeros((len(OVERLAPS), len(rows)), np.uint8), np.full(len(rows), -1, np.int64)
        detections, objects, overlaps = self.objects.pairs(boxes, bounds, self.cells, cells)
        match(detections, objects, overlaps, self.objects.crowd, OVERLAPS, status, labelled)
        sample = self.samples.of(image, bounds, labelled)
        within_limit, counted = places_within(cells) < self.limit, status[0] != IGNORED
        return Matches(rows, scores, category, sample, within_limit, status, labelled, counted, self.real)

    def among(self, matches: Matches, samples: np.ndarray) -> Matches:
        """With only the detections and objects of the samples that the mask picks."""
        own, to_find = samples[matches.sample], self.real & samples[self.samples.of_objects]
        return replace(
            matches, within_limit=matches.within_limit & own, counted=matches.counted & own, to_find=to_find
        )

    def average_precision(self, matches: Matches) -> tuple[float, float]:
        """mAP and AP50."""
        objects = np.bincount(self.category[matches.to_find], minlength=self.categories)
        edges, sums = matches.category.searchsorted(np.arange(self.categories + 1)), np.zeros(len(OVERLAPS))
        summed_precisions(matches.status, matches.within_limit, edges, objects, RECALLS, sums)
        sums /= np.count_nonzero(objects)
        return float(sums.mean()), float(sums[0])

    def figure(self, matches: Matches, objective: str) -> float:
        if objective == "f1":
            status = matches.status[0, matches.counted]
            return float(2 * (status == CORRECT).sum() / (len(status) + matches.to_find.sum()))
        if objective == "count":  # of each category in each sample: how far off, as a share of all objects
            errors = self._miscounts(matches, np.flatnonzero(matches.counted))
            return float(1 + errors.sum() / matches.to_find.sum())
        return self.average_precision(matches)[objective == "ap50"]

    def best_threshold(self, matches: Matches, objective: str) -> float:
        """The score threshold of three decimals that is best for "f1" or "count"; the highest of equals."""
        rows = ranked(matches.scores.astype(float), np.flatnonzero(matches.counted).astype(np.uint32))
        if not len(rows):
            return 0.0
        scores = matches.scores[rows]
        thousandths = np.unique(np.floor(scores.astype(float) * 1000))
        thresholds = np.union1d(thousandths, thousandths + 1)[::-1] / 1000
        # In the scores' own type, as `nms` compares.
        passing = np.searchsorted(-scores, -thresholds.astype(scores.dtype), side="right")
        if objective == "count":
            merit = -np.append(0, self._miscounts(matches, rows).cumsum())[passing]
        else:
            correct = np.append(0, (matches.status[0, rows] == CORRECT).cumsum())
            merit = correct[passing] / (passing + self.real.sum())
        return float(thresholds[merit.argmax()])

    def _miscounts(self, matches: Matches, rows: np.ndarray) -> np.ndarray:
        """What each detection in turn adds to the error: -1 while its cell has too few, and then 1."""
        labelled = np.sort((self.samples.of_objects * self.categories + self.category)[self.real])
        cells = matches.sample[rows] * self.categories + matches.category[rows]
        wanted = labelled.searchsorted(cells, side="right") - labelled.searchsorted(cells)
        return np.where(places_within(cells) < wanted, -1, 1)


def _grouped(labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return group_by_label(labels, rows.astype(np.uint32, copy=False))[0]
