"""A look at sixteen anchors, for signs that a tensor is not what its layout says."""

from typing import Annotated, NamedTuple

import numpy as np

from nonmax._cpu.compiler import inline, kernel
from nonmax._cpu.compiler.intrinsics import LANES, Vector, bit_count, bits, load, load_apart, maximum
from nonmax._cpu.compiler.types import ArrayOf
from nonmax._cpu.engine.blocks import ALL_LANES
from nonmax._cpu.heads.views import Raw, TensorView, locate, widen

ENOUGH = 12  # of the sixteen anchors


class Probes(NamedTuple):
    """Runs of tests. A run matches if enough of the anchors are within the bounds of all its tests.

    A test is of the highest of `span` channels from `channel` on, less the channel `minus` unless that is -1.
    Bounds that are the wrong way round hold everything but what is between them.
    """

    data_view: TensorView
    first: int  # anchor
    step: int
    tests: Annotated[np.ndarray, ArrayOf(2, "i4")]  # channel, span, minus, and whether it ends its run
    bounds: Annotated[np.ndarray, ArrayOf(2, "f4")]  # the lowest for each anchor, then the highest


@kernel
def first_match(data: Raw, probes: Probes, image: int, first_test: int) -> int:
    """The last test of the first run that matches, or -1."""
    within = ALL_LANES
    for test in range(first_test, len(probes.tests)):
        channel, span, minus = probes.tests[test, 0], probes.tests[test, 1], probes.tests[test, 2]
        if bit_count(within) >= ENOUGH:
            values = _sampled(data, probes, image, channel)
            for other in range(channel + 1, channel + span):
                values = maximum(values, _sampled(data, probes, image, other))
            if minus >= 0:
                values = values - _sampled(data, probes, image, minus)
            low, high = load(probes.bounds, 2 * test * LANES), load(probes.bounds, (2 * test + 1) * LANES)
            above, under = bits(values >= low), bits(values <= high)
            within &= above & under | (above | under) & bits(low > high)
        if probes.tests[test, 3]:
            if bit_count(within) >= ENOUGH:
                return test
            within = ALL_LANES
    return -1


@inline
def _sampled(data: np.ndarray, probes: Probes, image: int, channel: int) -> Vector:
    view = probes.data_view
    start, step = locate(view, image, probes.first)
    apart = probes.step * (1 if view.planar else view.channels)
    return widen(load_apart(data, start + channel * step, apart), view, np.float32)
