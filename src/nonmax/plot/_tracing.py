"""The outlines of masks, along the edges of their pixels."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from contourpy import contour_generator

from nonmax._core.boxes import to_shapes
from nonmax._core.outlines import Outlines, offsets, ranges
from nonmax._cpu.shapes.runs import Runs


def packed(shapes: Iterable[Sequence[np.ndarray]]) -> Outlines:
    """From each shape's rings."""
    shapes = list(shapes)
    rings = [ring for shape in shapes for ring in shape]
    ends = (offsets(list(map(len, parts))) for parts in (rings, shapes))
    return Outlines(np.concatenate([np.empty((0, 2)), *rings]), *ends)


def traced(masks: Any) -> list[list[np.ndarray]]:
    """Each mask's rings, which enclose exactly its pixels. An empty mask has one ring of no size."""
    shapes, read = [], to_shapes(masks, "mask")
    for row, (x1, y1, x2, y2) in enumerate(read.bounds.astype(int).tolist()):
        columns = _columns(read, row, x1, x2) if isinstance(read, Runs) else masks[row, :, x1:x2]
        pixels = np.pad(columns[y1:y2] != 0, 1).astype(float)
        lines: Any = contour_generator(z=pixels, line_type="Separate").lines(0.5)
        shapes.append([np.add(_corners(line - 0.5), (x1, y1)) for line in lines] or [np.zeros((3, 2))])
    return shapes


def _columns(runs: Runs, row: int, start: int, stop: int) -> np.ndarray:
    """Those that hold all of a mask's pixels: a large scene is never decoded in full."""
    height, span = runs.sizes[row, 0], slice(*runs.spans[row])
    starts, stops = runs.starts[span], runs.stops[span]
    filled, _ = ranges(*(edges[starts < stops].astype(np.int64) for edges in (starts, stops)))
    pixels = np.zeros((stop - start, height), bool)
    pixels.reshape(-1)[filled - start * height] = True
    return pixels.T


def _corners(line: np.ndarray) -> np.ndarray:
    """A closed contour joins the middles of pixels' edges, and cuts off a corner wherever it runs aslant."""
    starts, ends = line[:-1], line[1:]
    turns = (starts != ends).all(1)
    return np.where(starts % 1 == 0, starts, ends)[turns]
