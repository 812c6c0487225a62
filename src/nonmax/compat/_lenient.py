"""What the peers accept and nonmax itself refuses."""

import numpy as np

from nonmax._cpu.screening import first_bad_box
from nonmax._formats import to_shapes


def harmless(boxes: np.ndarray, box_format: str) -> np.ndarray:
    """The boxes, with each inverted or non-finite one made empty, so that it overlaps nothing."""
    bounds = to_shapes(boxes, box_format).bounds
    if first_bad_box(bounds) < 0:
        return boxes
    sound = np.isfinite(bounds).all(axis=1) & (bounds[:, :2] <= bounds[:, 2:]).all(axis=1)
    return np.where(sound[:, None], boxes, 0)
