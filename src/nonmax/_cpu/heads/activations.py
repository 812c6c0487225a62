"""From logits to probabilities, sixteen at a time. They are worked out in float64 and rounded once."""

import math

import numpy as np

from nonmax._cpu.compiler import inline, loop
from nonmax._cpu.compiler.intrinsics import (
    LANES,
    Value,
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
TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short, so that its whole multiples are exact
LN2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves the nearest integer, as a biased exponent, in the low bits


@inline
def _exp(lanes: Value) -> Value:
    """A power of two times a short series. The system's `exp` takes one number at a time."""
    power = minimum(700.0, maximum(-700.0, cast(lanes, np.float64)))
    rounded = power * (1 / math.log(2)) + ROUNDER
    twos = rounded - ROUNDER
    rest, series = power - twos * LN2_HIGH - twos * LN2_LOW, repeat(0.0)
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    return series * low_bits_as_exponent(rounded)


@inline
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-np.float64(logit)))


@inline
def highest(values: np.ndarray, count: int) -> float:
    """Of `count` values that are followed by sixteen times -inf."""
    top = load(values, 0)
    for first in range(LANES, count, LANES):
        top = maximum(top, load(values, first))
    return greatest(top)


@loop
def activate(values: np.ndarray, count: int, activation: int, powers: np.ndarray) -> None:
    """In place, on `count` values that are followed by sixteen times -inf. `powers` is float64 scratch."""
    soft, whole = activation == SOFTMAX, repeat(0.0)
    top = np.float64(highest(values, count)) if soft else 0.0
    for first in range(0, count, LANES):
        power = _exp(cast(load(values, first), np.float64) - top)
        store(powers, first, power)
        whole = whole + power
    for first in range(0, count, LANES):
        power = load(powers, first)
        store(values, first, power / (repeat(total(whole)) if soft else power + 1.0))
