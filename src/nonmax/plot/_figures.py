"""How each kind of shape is drawn. A kind that is not listed is its outline in the plane."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.path import Path

from nonmax._api.tiled_masks import read_in_scene
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.boxes import bounds_of, outlines_of
from nonmax._core.outlines import Outlines
from nonmax._core.validation import read_reals
from nonmax.plot._backdrop import corners_of, moved
from nonmax.plot._tracing import packed, traced

POINT = "point"  # no format of `nms`, but here and in tables it stands beside them
DOT, BAR = 2.0, 3.0  # pixels from the middle to the edge
CIRCLE = np.column_stack([function(np.arange(32) * np.pi / 16) for function in (np.cos, np.sin)])
SQUARE = corners_of(np.array([-1.0, -1, 1, 1]))


class Shapes(NamedTuple):
    given: Any
    scores: np.ndarray
    box_format: str

    @property
    def kind(self) -> "Kind":
        return KINDS.get(POINT if self.box_format == POINT else BOX_FORMATS[self.box_format].shape, Kind())

    def take(self, rows: np.ndarray) -> "Shapes":
        return Shapes(self.given[rows], self.scores[rows], self.box_format)

    def bounds(self) -> np.ndarray:
        """An interval lies at the height of its score, and an empty mask nowhere."""
        if self.box_format == POINT:
            return self.given[:, [0, 1, 0, 1]].astype(float)
        bounds = bounds_of(self.given, self.box_format).astype(float)
        if self.box_format == "mask":
            bounds[bounds[:, 2] <= bounds[:, 0]] = np.nan
        if self.box_format == "interval":
            bounds[:, 1] = bounds[:, 3] = self.scores
        return bounds


def read_shapes(boxes: Any, box_format: str, tiles: Any = None) -> Any:
    """In NumPy, and not yet checked. Masks may have their tiles' size."""
    if box_format != POINT:
        return read_in_scene(boxes, box_format, tiles, None)
    points = read_reals(boxes, "boxes")
    return points if points.size else points.reshape(0, 2)


def _on_picture(outlines: Outlines, matrix: np.ndarray) -> Outlines:
    return Outlines(moved(matrix, outlines.points), outlines.rings, outlines.shapes)


def _outlines(shapes: Shapes, matrix: np.ndarray) -> Outlines:
    return _on_picture(outlines_of(shapes.given, shapes.box_format), matrix)


def _polygons(shapes: Shapes, matrix: np.ndarray) -> Outlines:
    """Agg leaves a hole unfilled only if it is wound against the ring around it."""
    outlines = _outlines(shapes, matrix)
    for row in np.flatnonzero(np.diff(outlines.shapes) > 1):
        edges = outlines.rings[outlines.shapes[row] : outlines.shapes[row + 1] + 1]
        parts = np.split(outlines.points[edges[0] : edges[-1]], edges[1:-1] - edges[0])
        probes = np.array([ring[:2].mean(0) for ring in parts])
        depths = np.zeros(len(parts), int)
        for number, ring in enumerate(parts):
            depths += Path(ring).contains_points(probes) & (np.arange(len(parts)) != number)
        for ring, depth in zip(parts, depths, strict=True):
            x, y = (ring - ring[0]).T
            if (x[:-1] @ y[1:] > y[:-1] @ x[1:]) == depth % 2:
                ring[:] = ring[::-1].copy()
    return outlines


def _masks(shapes: Shapes, matrix: np.ndarray) -> Outlines:
    return _on_picture(packed(traced(shapes.given)), matrix)


def _footprints(shapes: Shapes, matrix: np.ndarray) -> Outlines:
    """With a line from the centre to the front."""
    boxes = shapes.given.astype(float)
    along, across = np.array([[1, 0], [1, 1], [-1, 1], [-1, -1], [1, -1], [1, 0], [0, 0]]).T / 2
    turned = (along * boxes[:, 3:4] + 1j * across * boxes[:, 4:5]) * np.exp(1j * boxes[:, 6:7])
    return Outlines.of_array(moved(matrix, np.stack([turned.real, turned.imag], 2) + boxes[:, None, :2]))


def _bars(shapes: Shapes, matrix: np.ndarray) -> Outlines:
    return Outlines.of_array(moved(matrix, corners_of(shapes.bounds())) + SQUARE * (0, BAR))


def _dots(shapes: Shapes, matrix: np.ndarray) -> Outlines:
    return Outlines.of_array(moved(matrix, shapes.given[:, None, :2]) + DOT * CIRCLE[::4])


def radii(points: np.ndarray, radius: float, distance: str, matrix: np.ndarray) -> Outlines:
    """Around each point, where it removes others."""
    return Outlines.of_array(
        moved(matrix, points[:, None, :2] + radius * (SQUARE if distance == "chebyshev" else CIRCLE))
    )


class Kind(NamedTuple):
    noun: str = "box"
    figures: Callable[[Shapes, np.ndarray], Outlines] = _outlines  # in the picture's pixels
    fill: float = 0.03  # the opacity inside a detection
    view: str = ""  # said of one that is not a photo's


KINDS = {
    "polygon": Kind("polygon", _polygons, 0.22),
    "mask": Kind("mask", _masks, 0.35),
    "lidar": Kind("box", _footprints, 0.15, "from above"),
    "cuboid": Kind("box", view="from above"),
    "interval": Kind("interval", _bars, 0.9, "at the height of their scores"),
    POINT: Kind(POINT, _dots, 1),
}
