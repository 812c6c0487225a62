"""The area that two outlines share, as a sum over pairs of their edges, with no case to tell apart.

At any x, two intervals share half of: the distances between unlike ends less those between like ones. So take
the area between each edge of one outline and each of the other, signed by whether they run the same way. The
sum is continuous in the vertices, so shared edges and corners are nothing special. Each outline must wind
once, in one direction, around all that it covers.
"""

import sys
from typing import NamedTuple

from nonmax._cpu.compiler import inline
from nonmax._cpu.compiler.intrinsics import Vector, maximum, minimum, where

NOISE = 2.0**-48  # of the area around a pair: a shared area under this is rounding, as when shapes touch
LARGEST = sys.float_info.max  # of a comparison with infinity, LLVM makes a slow test of the bits


class Edges(NamedTuple):
    """An edge in each lane. One with a NaN is no edge."""

    start: Vector  # x
    end: Vector
    y: Vector  # at the start
    slope: Vector


@inline
def signed_areas(a: Edges, b: Edges) -> Vector:
    """Four times what the pair of edges in each lane adds to the shared area."""
    left = maximum(minimum(a.start, a.end), minimum(b.start, b.end))
    width = minimum(maximum(a.start, a.end), maximum(b.start, b.end)) - left
    gap = (a.y - b.y) + ((left - a.start) * a.slope - (left - b.start) * b.slope)
    area = width * _twice_mean_distance(gap, gap + (a.slope - b.slope) * width)
    area = where(area < LARGEST, maximum(area, 0), 0)
    return where((a.start < a.end) ^ (b.start < b.end), area, 0 - area)


@inline
def _twice_mean_distance(start: Vector, end: Vector) -> Vector:
    """Of a gap that changes evenly from `start` to `end`, and so closes on the way if their signs differ."""
    both = abs(start) + abs(end)
    return both + 2 * minimum(start * end, 0) / both


@inline
def without_noise(shared: float, smaller: float, noise: float) -> float:
    """A shared area that is within `noise` of none, or of all of the smaller shape, is just that."""
    noise = minimum(noise, smaller / 2)
    return where(shared > smaller - noise, smaller, where(shared > noise, shared, 0.0))
