"""The exponential function of sixteen float64 lanes at once. The system's takes one number at a time."""

import math

from nonmax._cpu.compiler import inline
from nonmax._cpu.compiler.intrinsics import (
    Vector,
    low_bits_as_exponent,
    maximum,
    minimum,
    mul_add,
    repeat,
    where,
)

TAYLOR = tuple(1 / math.factorial(power) for power in range(13, 1, -1))  # without the terms 1 + x
LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32  # short, so that its whole multiples are exact
LN2_LOW = 1.9082149292705877e-10
ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves the nearest integer, as a biased exponent, in the low bits
REACH = 708.0  # of the powers whose results are normal numbers


@inline
def exp(powers: Vector) -> Vector:
    """A power of two times a short series; nearly always the nearest float64. Below `-REACH` it is 0."""
    power = minimum(REACH, maximum(-REACH, powers))
    rounded = power * (1 / math.log(2)) + ROUNDER
    high, low = power - (rounded - ROUNDER) * LN2_HIGH, (ROUNDER - rounded) * LN2_LOW
    rest = high + low
    square, even, odd = rest * rest, repeat(TAYLOR[1]), repeat(TAYLOR[0])
    for term in range(2, len(TAYLOR), 2):  # in halves, which do not wait for each other
        even, odd = mul_add(even, square, TAYLOR[term + 1]), mul_add(odd, square, TAYLOR[term])
    first = 1 + high
    series = first + mul_add(mul_add(odd, rest, even), square, (1 - first) + high + low)
    return where(powers < -REACH, 0.0, series * low_bits_as_exponent(rounded))
