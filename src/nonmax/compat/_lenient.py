"""What the peers accept and nonmax itself refuses."""

import numpy as np

from nonmax._core.boxes import are_sound, to_shapes
from nonmax._cpu.engine.checks import first_bad_box


def bad_boxes_emptied(boxes: np.ndarray, box_format: str) -> np.ndarray:
    """The boxes, with each inverted or non-finite one made empty, so that it overlaps nothing."""
    if first_bad_box(to_shapes(boxes, box_format).bounds) < 0:
        return boxes
    return np.where(are_sound(boxes, box_format)[:, None], boxes, 0)
