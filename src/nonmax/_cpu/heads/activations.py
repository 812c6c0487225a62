"""From logits to probabilities, sixteen at a time. They are worked out in float64 and rounded once."""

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
MODEST = 600  # the powers of smaller logits can be added without overflow
BINS = np.arange(LANES, dtype=np.float64)
TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
SHORT_TAYLOR = TAYLOR[-8:]  # right to 1e-8, which is enough for float32
LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short, so that its whole multiples are exact
LN2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves the nearest integer, as a biased exponent, in the low bits


@inline
def _exp(lanes: Value, taylor: tuple[float, ...]) -> Value:
    """A power of two times a short series. The system's `exp` takes one number at a time."""
    power = minimum(700.0, maximum(-700.0, cast(lanes, np.float64)))
    rounded = power * (1 / math.log(2)) + ROUNDER
    twos = rounded - ROUNDER
    rest, series = power - twos * LN2_HIGH - twos * LN2_LOW, repeat(taylor[0])
    for term in range(1, len(taylor)):
        series = series * rest + taylor[term]
    return series * low_bits_as_exponent(rounded)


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
    power = _exp(logits, TAYLOR)
    return power / (power + 1.0)


@loop
def softmax(values: np.ndarray, count: int, powers: np.ndarray) -> None:
    """In place, on `count` values that are followed by sixteen times -inf. `powers` is float64 scratch."""
    top, whole = np.float64(_highest(values, count)), repeat(0.0)
    for first in range(0, count, LANES):
        power = _exp(cast(load(values, first), np.float64) - top, TAYLOR)
        store(powers, first, power)
        whole = whole + power
    for first in range(0, count, LANES):
        store(values, first, load(powers, first) / total(whole))


@inline
def mean_bin(logits: Value, single: bool) -> float:
    """The mean of 0 to 15 under a softmax, to `single` precision or double. It is NaN if any logit is."""
    if single and bits((logits > -MODEST) & (logits < MODEST)) == (1 << LANES) - 1:
        power = _exp(logits, SHORT_TAYLOR)
    else:
        power = _exp(cast(logits, np.float64) - np.float64(greatest(logits)), TAYLOR)
    return total(power * load(BINS, 0)) / total(power)
