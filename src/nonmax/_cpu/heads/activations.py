"""From logits to probabilities, sixteen at a time. Scores are worked out in float64 and rounded once."""

import math

import numpy as np

from nonmax._cpu.compiler import inline, loop
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Value,
    bits,
    cast,
    greatest,
    load,
    low_bits_as_exponent,
    maximum,
    minimum,
    repeat,
    store,
    total,
)

NONE, SIGMOID, SOFTMAX = range(3)
MODEST = 80  # the powers of smaller logits can be added in float32 without overflow
BINS = np.arange(LANES, dtype=np.float32)
TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
LN2_HIGH, LN2_LOW = 355 / 512, -2.1219444005469058e-4  # the first is short, so that its multiples are exact
# Adding one of these leaves the nearest integer, as a biased exponent, in the low bits.
DOUBLE_ROUNDER, SINGLE_ROUNDER = 1.5 * 2**52 + 1023, 1.5 * 2**23 + 127


@inline
def _modest_exp(lanes: Value, rounder: float, terms: int) -> Value:
    """A power of two times a short series, in halves that do not wait for each other.

    The system's `exp` takes one number at a time.
    """
    rounded = lanes * (1 / math.log(2)) + rounder
    twos, first = rounded - rounder, len(TAYLOR) - terms
    rest = lanes - twos * LN2_HIGH - twos * LN2_LOW
    square = rest * rest
    odd, even = square * TAYLOR[first] + TAYLOR[first + 2], square * TAYLOR[first + 1] + TAYLOR[first + 3]
    for term in range(first + 4, len(TAYLOR), 2):
        odd, even = odd * square + TAYLOR[term], even * square + TAYLOR[term + 1]
    return (even + odd * rest) * low_bits_as_exponent(rounded)


@inline
def _exp(lanes: Value) -> Value:
    return _modest_exp(minimum(700.0, maximum(-700.0, cast(lanes, np.float64))), DOUBLE_ROUNDER, 14)


@inline
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-np.float64(logit)))


@inline
def _highest(values: np.ndarray, count: int) -> float:
    """Of `count` values that are followed by sixteen times -inf."""
    top = load(values, 0)
    for first in range(LANES, count, LANES):
        top = maximum(top, load(values, first))
    return greatest(top)


@inline
def sigmoids(logits: Value) -> Value:
    power = _exp(logits)
    return power / (power + 1.0)


@loop
def softmax(values: np.ndarray, count: int, powers: np.ndarray) -> None:
    """In place, on `count` values that are followed by sixteen times -inf. `powers` is float64 scratch."""
    top, whole = np.float64(_highest(values, count)), repeat(0.0)
    for first in range(0, count, LANES):
        power = _exp(cast(load(values, first), np.float64) - top)
        store(powers, first, power)
        whole = whole + power
    share = 1 / total(whole)
    for first in range(0, count, LANES):
        store(values, first, load(powers, first) * share)


@inline
def mean_bin(logits: Value, single: bool) -> float:
    """The mean of 0 to 15 under a softmax, to `single` precision or double. It is NaN if any logit is."""
    if single and bits((logits > -MODEST) & (logits < MODEST)) == (1 << LANES) - 1:
        single_power = _modest_exp(cast(logits, np.float32), SINGLE_ROUNDER, 8)
        return np.float64(total(single_power * load(BINS, 0))) / total(single_power)
    power = _exp(cast(logits, np.float64) - np.float64(greatest(logits)))
    return total(power * cast(load(BINS, 0), np.float64)) / total(power)
