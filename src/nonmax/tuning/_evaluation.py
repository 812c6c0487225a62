"""Scoring detections against the truth. hotcoco does the matching and the averages of the COCO protocol."""

from dataclasses import dataclass
from itertools import chain

import hotcoco
import numpy as np

from nonmax.tuning._truth import Truth

COCO_LIMIT = 100  # detections of one category in one image
HALVES = 100


@dataclass(frozen=True)
class Hits:
    """Detections that count at IoU 0.5, best first: all but those on a crowd region."""

    scores: np.ndarray
    image: np.ndarray
    correct: np.ndarray


class Evaluator:
    """Detections are rows of image, x, y, width, height, score and category, the ids being positions."""

    def __init__(self, truth: Truth) -> None:
        self.truth = truth
        self.coco = hotcoco.COCO.from_arrays(
            [{"id": position} for position in range(len(truth.images))],
            [{"id": position, "name": str(position)} for position in range(len(truth.categories))],
            truth.image,
            truth.category,
            truth.boxes,
            iscrowd=truth.crowd,
        )
        self.objects = np.bincount(truth.image[~truth.crowd], minlength=len(truth.images))
        self.cells, sizes = np.unique(truth.cell(truth.image, truth.category), return_counts=True)
        # Under COCO's limit a denser image could never be found in full, which would favour low thresholds.
        self.limit = COCO_LIMIT if sizes.max() <= COCO_LIMIT else 3 * int(sizes.max())

    def _matched(
        self, detections: np.ndarray, limit: int, overlaps: list[float] | None = None
    ) -> hotcoco.COCOeval:
        coco = hotcoco.COCOeval(self.coco, self.coco.load_res(detections), "bbox")
        coco.params.area_rng, coco.params.area_rng_lbl, coco.params.max_dets = [[0, 1e300]], ["all"], [limit]
        if overlaps:
            coco.params.iou_thrs = overlaps
        coco.evaluate()
        return coco

    def average_precision(self, detections: np.ndarray) -> tuple[float, float]:
        """mAP and AP50."""
        coco = self._matched(detections, self.limit)
        coco.accumulate()
        assert coco.eval is not None
        precision = coco.eval["precision"][:, :, np.unique(self.truth.category[~self.truth.crowd])]
        return float(precision.mean()), float(precision[0].mean())

    def hits(self, detections: np.ndarray) -> Hits:
        image, category = detections[:, 0].astype(np.int64), detections[:, 6].astype(np.int64)
        # Reading matches back is slow, so ask only where the image has an object of that class.
        asked = np.flatnonzero(np.isin(self.truth.cell(image, category), self.cells))
        cells = [cell for cell in self._matched(detections[asked], 3 * self.limit, [0.5]).eval_imgs if cell]
        rows = asked[np.fromiter(chain.from_iterable(cell["dtIds"] for cell in cells), int) - 1]
        correct, ignored = np.zeros((2, len(detections)), bool)
        correct[rows] = list(chain.from_iterable(cell["dtMatched"][0] for cell in cells))
        ignored[rows] = list(chain.from_iterable(cell["dtIgnore"][0] for cell in cells))
        order = np.argsort(-detections[:, 5])
        order = order[~ignored[order]]
        return Hits(detections[order, 5], image[order], correct[order])

    def best_f1(self, hits: Hits, dtype: np.dtype) -> tuple[float, float]:
        """The best F1 over all classes at one score threshold of three decimals, and that threshold."""
        if not hits.correct.any():
            return 0.0, 0.0
        thousandths = hits.scores[hits.correct] * 1000
        thresholds = np.union1d(np.floor(thousandths), np.ceil(thousandths))[::-1] / 1000
        passing = np.searchsorted(-hits.scores, -thresholds.astype(dtype), side="right")  # as `nms` compares
        f1 = 2 * np.append(0, hits.correct.cumsum())[passing] / (passing + self.objects.sum())
        return float(f1.max()), float(thresholds[f1.argmax()])

    def halves(self) -> list[np.ndarray]:
        """Random halves of the images. A figure varies among them as among fresh sets of the full size."""
        rng = np.random.default_rng(0)
        count = len(self.objects)
        halves = (rng.permutation(count)[: count // 2] for _ in range(HALVES))
        return [half for half in halves if self.objects[half].any()]

    def ap_of_halves(self, detections: np.ndarray, key: str) -> np.ndarray:
        slices = {str(number): half.tolist() for number, half in enumerate(self.halves())}
        figures = self._matched(detections, self.limit).slice_by(slices)
        return np.array([figures[name][key] for name in slices])

    def f1_of_halves(self, detections: np.ndarray) -> np.ndarray:
        hits = self.hits(detections)
        found = np.bincount(hits.image, minlength=len(self.objects))
        correct = np.bincount(hits.image[hits.correct], minlength=len(self.objects))
        return np.array(
            [2 * correct[half].sum() / (found + self.objects)[half].sum() for half in self.halves()]
        )
