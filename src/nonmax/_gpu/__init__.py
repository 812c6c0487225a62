"""Triton kernels for upright boxes, and their launchers.

A call lists each image's candidates (`rows`, or `selecting` for a raw head), sorts them (`ranking`), and
decides them a chunk at a time (`greedy`). How many there are stays on the device, so the launches of a padded
call depend on shapes alone. No program ever waits for another.
"""

from nonmax._gpu.heads import Selection, padded_postprocess, postprocess
from nonmax._gpu.overlap import METRICS
from nonmax._gpu.rows import Request, nms, padded_nms

__all__ = ["METRICS", "Request", "Selection", "nms", "padded_nms", "padded_postprocess", "postprocess"]
