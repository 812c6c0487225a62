"""The kinds of shape, a file each, and what the engine asks of one.

A kind is a NamedTuple of arrays with the methods `coverage` and `overlap`, and the field `bounds`: (N, 4)
boxes around its shapes, all along the same two axes. A shape whose bounds have no area overlaps nothing.
"""

from typing import Any, Protocol

import numpy as np

from nonmax._cpu.compiler import inline, kernel, loop, method, unsigned
from nonmax._cpu.compiler.intrinsics import Vector, load, lowest_bit, on_stack, store
from nonmax._cpu.shapes.cuboids import Cuboids
from nonmax._cpu.shapes.masks import Masks
from nonmax._cpu.shapes.points import Points
from nonmax._cpu.shapes.polygons import Polygons
from nonmax._cpu.shapes.poses import Poses
from nonmax._cpu.shapes.quads import Quads
from nonmax._cpu.shapes.runs import Runs
from nonmax._cpu.shapes.upright import IOS, Upright

# The kinds that kernels are compiled for: those that can `follow`, those with a `box_format`, and all.
Boxes = Upright | Quads | Cuboids
Geometry = Boxes | Polygons | Masks | Runs
AnyShapes = Geometry | Points | Poses
TURNED_FROM = 512  # shapes: fewer keep their bounds along x and y, however they slant


class Shapes(Protocol):
    @property
    def bounds(self) -> np.ndarray: ...

    def coverage(self, row: int) -> float:
        """The share of its bounds that the shape covers."""

    def overlap(self, better: int, worse: int, metric: int) -> float:
        """The exact overlap of two rows, the higher-ranked one first."""


@method
def coverage(shapes: Shapes, row: int) -> float:
    return shapes.coverage(row)


@method
def overlap(shapes: Shapes, better: int, worse: int, metric: int) -> float:
    return shapes.overlap(better, worse, metric)


@method
def effort(shapes: Shapes) -> int:
    """How many steps one overlap counts as, towards the next look for Ctrl-C."""
    return 1


@inline
def overlaps(shapes: Shapes, better: int, worse: np.ndarray, lanes: int, metric: int) -> Vector:
    """Of one row with these `lanes` of up to 16 others. The other lanes may hold anything."""
    return (
        ratios(shapes, better, worse, lanes, metric)
        if metric <= IOS
        else _in_turn(shapes, better, worse, lanes, metric)
    )


@method
def ratios(shapes: Shapes, better: int, worse: np.ndarray, lanes: int, metric: int) -> Vector:
    """`overlaps` by IoU or IoS, which a kind may find for all lanes at once."""
    return _in_turn(shapes, better, worse, lanes, metric)


@loop
def _in_turn(shapes: Shapes, better: int, worse: np.ndarray, lanes: int, metric: int) -> Vector:
    values = on_stack(np.float64)
    store(values, 0, 0.0)
    while lanes:
        lane = unsigned(lowest_bit(lanes))
        values[lane], lanes = overlap(shapes, better, worse[lane], metric), lanes & lanes - 1
    return load(values, 0)


@method
def follow(shapes: Any, row: int, boxes: np.ndarray, quarter_turn: float) -> None:
    """Bring one of the `Boxes` up to date with the float64 `boxes` that it was made from."""
    shapes.follow(row, boxes, quarter_turn)


@kernel
def mean_coverage(shapes: Quads | Polygons, step: int) -> float:
    """Of every `step`-th shape that has an area. NaN if none has."""
    summed = count = 0.0
    for row in range(0, len(shapes.bounds), step):
        share = coverage(shapes, row)
        if 0 < share < np.inf:
            summed, count = summed + share, count + 1
    return summed / count
