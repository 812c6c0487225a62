"""Hard NMS in one cell of a scene: what is final there, and what the enclosing cell must see."""

import numpy as np

from nonmax._core.candidates import box_candidates
from nonmax._core.hard_nms import hard_nms_in_part
from nonmax._cpu.engine.rank import best_first
from nonmax.tables._methods import Settings
from nonmax.tables._predictions import Predictions


def resolve(
    predictions: Predictions, settings: Settings, crossing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Two masks: the rows that are kept for good, and those to pass on. All others are removed for good.

    NMS on the rows that all cells pass on gives each of them the status that it has in the whole scene.
    """
    options = settings.arguments(predictions)
    threshold = float(options.pop("iou_threshold", 0.5))
    with predictions.placing_errors():
        found = box_candidates(predictions.boxes, predictions.scores, **options)
    _, resolved, kept, suppressors = hard_nms_in_part(found, threshold, crossing)

    pending = np.zeros(len(crossing), bool)
    pending[found.rows] = ~resolved[found.rows]
    # Other cells cannot know that a crossing box was removed here, so it goes on with its suppressor.
    lost = np.flatnonzero(crossing & (suppressors >= 0))
    pending[lost] = pending[suppressors[lost]] = True
    if settings.max_detections is None:
        return kept & ~pending, pending
    pending[found.limited(best_first(kept, found.scores))] = True  # only the whole scene can tell its best
    return np.zeros_like(kept), pending
