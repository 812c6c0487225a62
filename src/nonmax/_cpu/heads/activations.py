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
TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short, so that its whole multiples are exact
LN2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves the nearest integer, as a biased exponent, in the low bits
SINGLE_TAYLOR, SINGLE_ROUNDER = tuple(map(np.float32, TAYLOR[-8:])), np.float32(1.5 * 2**23 + 127)
SINGLE_LN2_HIGH, SINGLE_LN2_LOW = np.float32(355 / 512), np.float32(math.log(2) - 355 / 512)


@inline
def _exp(lanes: Value) -> Value:
    """A power of two times a short series. The system's `exp` takes one number at a time."""
    power = minimum(700.0, maximum(-700.0, cast(lanes, np.float64)))
    rounded = power * (1 / math.log(2)) + ROUNDER
    twos = rounded - ROUNDER
    rest, series = power - twos * LN2_HIGH - twos * LN2_LOW, repeat(TAYLOR[0])
    for term in range(1, len(TAYLOR)):
        series = series * rest + TAYLOR[term]
    return series * low_bits_as_exponent(rounded)


@inline
def _single_exp(lanes: Value) -> Value:
    """The same in float32, for modest numbers. The series is in halves, which do not wait for each other."""
    rounded = lanes * np.float32(1 / math.log(2)) + SINGLE_ROUNDER
    twos = rounded - SINGLE_ROUNDER
    rest = lanes - twos * SINGLE_LN2_HIGH - twos * SINGLE_LN2_LOW
    square, even, odd = rest * rest, repeat(SINGLE_TAYLOR[1]), repeat(SINGLE_TAYLOR[0])
    for term in range(2, len(SINGLE_TAYLOR), 2):
        even, odd = even * square + SINGLE_TAYLOR[term + 1], odd * square + SINGLE_TAYLOR[term]
    return (even + odd * rest) * low_bits_as_exponent(rounded)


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
    for first in range(0, count, LANES):
        store(values, first, load(powers, first) / total(whole))


@inline
def mean_bin(logits: Value, single: bool) -> float:
    """The mean of 0 to 15 under a softmax, to `single` precision or double. It is NaN if any logit is."""
    if single and bits((logits > -MODEST) & (logits < MODEST)) == (1 << LANES) - 1:
        single_power = _single_exp(cast(logits, np.float32))
        return np.float64(total(single_power * load(BINS, 0))) / total(single_power)
    power = _exp(cast(logits, np.float64) - np.float64(greatest(logits)))
    return total(power * cast(load(BINS, 0), np.float64)) / total(power)
