"""Hard NMS in one cell of a scene: what is final there, and what the enclosing cell must see."""

from typing import Any

import numpy as np

from nonmax._candidates import box_candidates
from nonmax._cpu.doubt import Fates, settle_part
from nonmax._cpu.ranking import best_first
from nonmax.tables.methods import Settings
from nonmax.tables.predictions import Predictions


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
    settled, kept, pending = np.zeros((3, len(crossing)), bool)
    removers = np.full(len(crossing), -1, np.int64)
    fates = Fates(crossing, settled, kept, removers)
    settle_part(found.shapes, found.scores, found.labels, found.rows, found.rule(threshold), fates)

    pending[found.rows] = ~settled[found.rows]
    # Other cells cannot know that a crossing box was removed here, so it goes on with its remover.
    lost = np.flatnonzero(crossing & (removers >= 0))
    pending[lost] = pending[removers[lost]] = True
    if settings.max_detections is None:
        return kept & ~pending, pending
    pending[found.limited(best_first(kept, found.scores))] = True  # only the whole scene can tell its best
    return np.zeros_like(kept), pending
