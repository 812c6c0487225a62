"""The exponential function of sixteen lanes at once. The system's takes one number at a time."""

import math

from nonmax._cpu.compiler import inline
from nonmax._cpu.compiler.intrinsics import Vector, low_bits_as_exponent, maximum, minimum, mul_add, where

TAYLOR = tuple(1 / math.factorial(power) for power in range(13, 1, -1))  # without the terms 1 + x
LN2_HIGH, LN2_LOW = 355 / 512, -2.1219444005469058e-4  # the first is short, so that its multiples are exact
# Adding one of these leaves the nearest integer, as a biased exponent, in the low bits.
DOUBLE_ROUNDER, SINGLE_ROUNDER = 1.5 * 2**52 + 1023, 1.5 * 2**23 + 127
DOUBLE_REACH, SINGLE_REACH = 708.0, 80.0  # of the powers whose results, and sums of some, are normal numbers


@inline
def exp(doubles: Vector) -> Vector:
    """Nearly always the nearest float64. It is 0 below the reach, and stops rising above it."""
    powers = minimum(DOUBLE_REACH, maximum(-DOUBLE_REACH, doubles))
    return where(doubles < -DOUBLE_REACH, 0.0, _exp(powers, DOUBLE_ROUNDER, 0))


@inline
def single_exp(singles: Vector) -> Vector:
    """Of float32 powers within the reach."""
    return _exp(singles, SINGLE_ROUNDER, 6)


@inline
def _exp(powers: Vector, rounder: float, skipped: int) -> Vector:
    """A power of two times a series, of which the smallest terms are `skipped`."""
    rounded = powers * (1 / math.log(2)) + rounder
    high, low = powers - (rounded - rounder) * LN2_HIGH, (rounder - rounded) * LN2_LOW
    rest = high + low
    square = rest * rest
    odd = square * TAYLOR[skipped] + TAYLOR[skipped + 2]
    even = square * TAYLOR[skipped + 1] + TAYLOR[skipped + 3]
    for term in range(skipped + 4, len(TAYLOR), 2):  # in halves, which do not wait for each other
        odd, even = mul_add(odd, square, TAYLOR[term]), mul_add(even, square, TAYLOR[term + 1])
    first = 1 + rest  # what this rounds off joins the small terms
    series = first + mul_add(mul_add(odd, rest, even), square, (1 - first) + high + low)
    return series * low_bits_as_exponent(rounded)
