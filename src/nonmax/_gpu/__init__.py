"""Triton kernels for upright boxes, and their launchers.

A call lists each image's candidates (`listing`), sorts them (`ranking`), and decides them a chunk at a time
(`greedy`). How many there are stays on the device, so the launches depend on shapes alone. No program ever
waits for another.
"""

from nonmax._gpu.overlap import METRICS
from nonmax._gpu.rows import Options, nms, padded_nms

__all__ = ["METRICS", "Options", "nms", "padded_nms"]
