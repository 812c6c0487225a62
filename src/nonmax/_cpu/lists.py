"""Python's lists of numbers as arrays, several times faster than NumPy, which must first find their type."""

import numpy as np

from nonmax._cpu.compiler import kernel, unsigned
from nonmax._cpu.compiler.intrinsics import allocate, item_of, length_of, number_of


@kernel
def flattened(items: list, width: int) -> np.ndarray | None:
    """Of ints and floats or, if `width` is not 0, of lists or tuples of as many. None for anything else."""
    count, missing = length_of(items), False
    numbers = allocate(count * max(width, 1), np.float64)
    for row in range(count):
        item = item_of(items, row)
        if width == 0:
            numbers[row] = number_of(item)
        elif length_of(item) != width:
            return None
        for column in range(width):
            numbers[unsigned(row * width + column)] = number_of(item_of(item, column))
    for at in range(len(numbers)):
        missing |= numbers[at] != numbers[at]
    return None if missing else numbers
