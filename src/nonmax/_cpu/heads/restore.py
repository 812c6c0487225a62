"""From the model's input back to the photo. A point of the photo lay at `point * gain + pad`."""

import math

import numpy as np

from nonmax._cpu.compiler import kernel
from nonmax._cpu.compiler.intrinsics import maximum, minimum
from nonmax._cpu.heads.views import Results, ResultTable


@kernel
def restore(rows: ResultTable, columns: int, gain: Results, pad: Results, extent: Results) -> None:
    """Move the first `columns` of each row, which are x, y and so on, and clip them."""
    for row in range(len(rows)):
        for at in range(columns):
            rows[row, at] = minimum(maximum((rows[row, at] - pad[at]) / gain[at], 0), extent[at])


@kernel
def restore_rotated(boxes: ResultTable, gain: Results, pad: Results) -> None:
    """Unequal gains shear a box, which then keeps its centre, its first side and its area."""
    gain_x, gain_y = np.float64(gain[0]), np.float64(gain[1])
    for box in boxes:
        cos, sin = math.cos(np.float64(box[4])), math.sin(np.float64(box[4]))
        growth = math.hypot(cos / gain_x, sin / gain_y)
        box[0], box[1] = (box[0] - pad[0]) / gain_x, (box[1] - pad[1]) / gain_y
        box[2], box[3] = box[2] * growth, box[3] / (growth * gain_x * gain_y)
        box[4] += math.atan2(sin * cos * (gain_x - gain_y), cos * cos * gain_y + sin * sin * gain_x)
