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
    maximum,
    repeat,
    store,
    total,
)
from nonmax._cpu.engine.blocks import ALL_LANES
from nonmax._cpu.exponential import SINGLE_REACH, exp, single_exp

NONE, SIGMOID, SOFTMAX = range(3)


@inline
def sigmoid(logit: float) -> float:
    return 1 / (1 + math.exp(-np.float64(logit)))


@inline
def sigmoids(logits: Value) -> Value:
    power = exp(cast(logits, np.float64))
    return power / (power + 1.0)


@loop
def softmax(values: np.ndarray, count: int, powers: np.ndarray) -> None:
    """In place, on `count` values that are followed by sixteen times -inf. `powers` is float64 scratch."""
    highest = load(values, 0)
    for first in range(LANES, count, LANES):
        highest = maximum(highest, load(values, first))
    top, whole = np.float64(greatest(highest)), repeat(0.0)
    for first in range(0, count, LANES):
        power = exp(cast(load(values, first), np.float64) - top)
        store(powers, first, power)
        whole = whole + power
    share = 1 / total(whole)
    for first in range(0, count, LANES):
        store(values, first, load(powers, first) * share)


@inline
def exponentiate(values: np.ndarray, first: int) -> None:
    """Turn sixteen logits into numbers in proportion to their softmax. One is NaN if any logit is."""
    logits = load(values, first)
    if values.itemsize == 4 and bits((logits > -SINGLE_REACH) & (logits < SINGLE_REACH)) == ALL_LANES:
        store(values, first, single_exp(cast(logits, np.float32)))
    else:
        store(values, first, exp(cast(logits, np.float64) - np.float64(greatest(logits))))
