"""Hard NMS in one cell of a scene, where a box that crosses the border has rivals out of sight.

Such a box is in doubt, and so is every lower-ranked box that a doubtful one overlaps. A box in no doubt has
all its rivals here, so the engine's verdict on it, and on whatever it removes, is the true one.
"""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nonmax._candidates import box_candidates
from nonmax._cpu.shapes import Shapes, coverage, overlap
from nonmax.tables.methods import Settings
from nonmax.tables.predictions import Predictions

PATIENCE = 200  # comparisons with doubtful boxes, for each box: a pile on the border would need N squared

# Saved kernels are keyed by their argument types and by the engine's sources, which this file is not among.
_THIS_SOURCE = np.empty(0, [(hashlib.sha256(Path(__file__).read_bytes()).hexdigest(), np.uint8)])


class Doubted(NamedTuple):
    """Shapes for the engine, of which a doubtful one removes nothing but spreads its doubt."""

    bounds: np.ndarray
    shapes: Shapes
    threshold: float
    doubtful: np.ndarray
    patience: np.ndarray
    source: np.ndarray = _THIS_SOURCE

    def coverage(self, row: int) -> float:
        return coverage(self.shapes, row)

    def overlap(self, better: int, worse: int, metric: int) -> float:
        if not self.doubtful[better] or self.patience[0] < 0:
            return overlap(self.shapes, better, worse, metric)
        self.patience[0] -= 1
        if not self.doubtful[worse]:
            self.doubtful[worse] = overlap(self.shapes, better, worse, metric) > self.threshold
        return 0.0


def settle(
    predictions: Predictions, settings: Settings, crossing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Two masks: the rows that are kept for good, and those to pass on. All others are removed for good.

    NMS on the rows that all cells pass on gives each of them the verdict that it has in the whole scene.
    """
    options: dict[str, Any] = {
        "classes": None,
        "groups": None,
        "score_threshold": None,
        "max_detections": None,
        "metric": "iou",
    }
    options.update(settings.arguments(predictions))
    threshold = float(options.pop("iou_threshold", 0.5))
    with predictions.placing_errors():
        found = box_candidates(predictions.boxes, predictions.scores, **options)
    doubtful, patience = crossing.copy(), np.array([PATIENCE * len(crossing)])
    found.shapes = Doubted(found.shapes.bounds, found.shapes, threshold, doubtful, patience)
    removers = np.full(len(crossing), -1)
    standing = found.survivors(threshold, limited=False, removers=removers)

    final, pending = np.zeros((2, len(crossing)), bool)
    if patience[0] < 0:
        return final, ~final
    pending[standing[doubtful[standing]]] = True
    # Other cells cannot know that a crossing box was removed here, so it goes on with its remover.
    lost = np.flatnonzero(crossing & (removers >= 0))
    pending[lost] = pending[removers[lost]] = True
    kept = standing[~doubtful[standing]]
    if settings.max_detections is None:
        final[kept] = True
    else:  # only the whole scene can tell which are its best
        pending[found.limited(kept)] = True
    return final & ~pending, pending
