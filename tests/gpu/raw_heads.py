"""Seeded raw outputs, with many equal scores."""

import numpy as np
import scenes


def raw_heads(layout, images, anchors, classes, seed=0):
    rng = np.random.default_rng(seed)
    corners = np.stack([scenes.clusters(rng, anchors)[0] for _ in range(images)])
    low, high = corners[..., :2], corners[..., 2:]
    sizes = (high - low) * rng.choice([1, -1], low.shape, p=[0.98, 0.02])
    scores = np.round(rng.random((images, anchors, classes)) ** (3 * classes) * 16) / 16
    objectness = [rng.random((images, anchors, 1)).round(1)] if layout == "yolov5" else []
    rows = np.concatenate([(low + high) / 2, sizes, *objectness, scores], 2, dtype=np.float32)
    return rows if layout == "yolov5" else rows.swapaxes(1, 2).copy()
