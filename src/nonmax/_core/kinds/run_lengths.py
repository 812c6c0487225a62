"""COCO's run lengths in and out: {"size": [height, width], "counts": a string or a list}."""

from collections.abc import Mapping
from operator import index
from typing import Any

import numpy as np

from nonmax._core.arrays import to_numpy
from nonmax._core.kinds.kind import Fault, as_objects
from nonmax._core.outlines import offsets, ranges
from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.shapes.runs import MOST_PIXELS, UNREADABLE, Runs, compress, write_runs

TEXT = bytes, str, bytearray
NO_COUNTS = np.empty(0, np.int64)
Parsed = tuple[int, int, bytes | bytearray, np.ndarray]  # height, width; the counts as text, or as numbers
NO_MASK: Parsed = 0, 0, b"!", NO_COUNTS  # which the kernel cannot read


def to_runs(items: np.ndarray) -> Runs:
    heights, widths, texts, lists = zip(*map(_parsed, items), strict=True) if len(items) else [()] * 4
    count, places = len(items), np.column_stack([offsets([*map(len, texts)]), offsets([*map(len, lists)])])
    firsts = places.sum(axis=1) // 2 + np.arange(count + 1) * LANES  # a count takes a character or more
    sizes, spans = np.empty((2, count, 2), np.int64)
    sizes[:, 0], sizes[:, 1], spans[:, 0] = heights, widths, firsts[:-1]
    runs = Runs(np.empty((count, 4)), np.empty(count), sizes, spans, *np.empty((2, firsts[-1])))
    listed = np.concatenate(lists) if places[-1, 1] else NO_COUNTS
    write_runs(np.frombuffer(b"".join(texts), np.uint8), listed, places, runs)
    return runs


def _parsed(item: Any) -> Parsed:
    try:
        if type(item) is not dict and not isinstance(item, Mapping):
            return _of_pixels(item)
        (height, width), counts = item["size"], item["counts"]
        height, width = index(height), index(width)
        if not (0 <= height < MOST_PIXELS and 0 <= width < MOST_PIXELS and height * width < MOST_PIXELS):
            return NO_MASK
        if isinstance(counts, TEXT):
            return height, width, counts.encode() if isinstance(counts, str) else counts, NO_COUNTS
        counts = to_numpy(counts, "counts")
        whole = counts.ndim == 1 and (counts.dtype.kind in "iu" or not len(counts))
        return (height, width, b"", counts.astype(np.int64)) if whole else NO_MASK
    except (KeyError, TypeError, ValueError):
        return NO_MASK


def _of_pixels(item: Any) -> Parsed:
    pixels = to_numpy(item, "mask")
    height, width = pixels.shape[1:] if pixels.shape[:-2] == (1,) else pixels.shape
    values = pixels.ravel("F")
    filled = values.astype(bool)
    binary = values.dtype.kind == "f" or isinstance(item, list)  # other lists are COCO's polygons
    if values.dtype.kind not in "biuf" or (binary and (filled != values).any()):
        return NO_MASK
    changes = np.flatnonzero(np.diff(filled, prepend=False))
    return height, width, b"", np.diff(changes, prepend=0, append=filled.size).astype(np.int64)


def fault(item: Any) -> Fault | None:
    """None for pixels, whose fault is in their values."""
    if isinstance(item, list):
        return "a list that is not (H, W) 0s and 1s", [
            ": encode COCO's polygons with pycocotools' frPyObjects"
        ]
    if shape := tuple(getattr(item, "shape", ())):
        is_plane = len(shape) == 2 or shape[:-2] == (1,)
        return None if is_plane else (f"an array of shape {shape}", [", where (H, W) pixels belong"])
    if not isinstance(item, Mapping):
        return f"a {type(item).__name__}", [", where run lengths or (H, W) pixels belong"]
    if "segmentation" in item and "counts" not in item:
        return "a whole annotation", [': pass the "segmentation" of each']
    if _parsed(item) is NO_MASK:
        wanted = ': write {"size": [height, width], "counts": a string or a list}, in integers from 0 up'
        return "a dict that is not run lengths", [f"{wanted}, of under {MOST_PIXELS:,} pixels"]
    runs = to_runs(as_objects([item]))
    if runs.areas[0] == UNREADABLE:
        return "damaged run lengths", [": a count is negative or vast, or their string is not COCO's"]
    height, width = runs.sizes[0].tolist()
    counted = f": {runs.areas[0]:,.0f} pixels, not {height} x {width}"
    return "run lengths that do not add up to their size", [counted]


def union(runs: Runs, rows: np.ndarray, model: Any) -> Any:
    """Of some masks of one size, written as the `model` is: as pixels, unless that is run lengths."""
    (height, width), (chosen, _) = runs.sizes[rows[0]].tolist(), ranges(*runs.spans[rows].T)
    chosen = chosen[runs.starts[chosen] < runs.stops[chosen]]
    starts, stops = np.sort(runs.starts[chosen]), np.sort(runs.stops[chosen])
    gaps = starts[1:] > stops[:-1]  # all the runs that have started have stopped
    edges = np.column_stack([stops[:-1][gaps], starts[1:][gaps]]).ravel()
    counts = np.diff(np.concatenate([[0], starts[:1], edges, stops[-1:], [height * width]])).astype(np.int64)
    if not isinstance(model, Mapping):
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(height, width, order="F")
    if len(counts) > 1 and counts[-1] == 0:
        counts = counts[:-1]
    if not isinstance(model["counts"], TEXT):
        return {"size": [height, width], "counts": counts.tolist()}
    text = compress(counts).tobytes()
    return {"size": [height, width], "counts": text.decode() if isinstance(model["counts"], str) else text}
