"""The masks of one image's detections, as booleans or as COCO's run lengths."""

from typing import Any

import numpy as np

from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.masks import paint
from nonmax._cpu.heads.run_lengths import encode
from nonmax.heads._plan import Plan


def draw_masks(
    plan: Plan, tensor: np.ndarray, image: int, weights: np.ndarray, boxes: np.ndarray, placement: np.ndarray
) -> Any:
    assert plan.head.prototypes
    (rows, columns), (input_height, input_width) = plan.head.prototypes[1:3], plan.options.input_size
    gain, padding, extent = placement.tolist() or ([1, 1], [0, 0], [input_width, input_height] * 2)
    across, down, size = columns / input_width, rows / input_height, (int(extent[0]), int(extent[1]))
    to_prototype = gain[0] * across, gain[1] * down, padding[0] * across, padding[1] * down
    source = tensor, plan.view(plan.head.prototypes.block()), image, columns, to_prototype
    windows = np.ceil(np.minimum(np.maximum(boxes, 0), extent)).astype(np.int64)
    if plan.options.mask_format is None:
        masks = np.zeros((len(boxes), size[1], size[0]), np.uint8)
        paint(*source, weights, windows, (0, 0), masks)
        return masks.view(bool)
    found = []
    for k, (left, top, right, bottom) in enumerate(windows.tolist()):
        patch = np.zeros((1, bottom - top + 2, -(-(right - left) // LANES) * LANES), np.uint8)
        paint(*source, weights[k : k + 1], windows[k : k + 1], (left, top - 1), patch)
        counts = encode(patch[0], (left, top - 1), size).tobytes()
        found.append({"size": [size[1], size[0]], "counts": counts})
    return found
