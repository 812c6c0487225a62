"""What kernels can do beyond Numba's Python: vectors, single instructions, and cheap arrays.

A vector is sixteen lanes, which LLVM lowers for AVX-512, AVX2 or NEON alike. Vectors take `+ - * /`,
comparisons, `& | ^` and, of floats, `abs`; a scalar beside one is cast to its dtype and repeated. Whatever
takes a `Value` takes plain scalars too, so that one formula serves both.
"""

# mypy: disable-error-code="empty-body"

from typing import Any, TypeAlias

import numpy as np

from nonmax._cpu.compiler.functions import intrinsic

LANES = 16
NUMBERS = np.arange(LANES, dtype=np.int32)  # of the lanes
SMALL_ARRAY = 512  # items: as many fit an array on the stack
Vector: TypeAlias = Any
Value: TypeAlias = Any  # a vector or a scalar


@intrinsic
def minimum(left: Value, right: Value) -> Value:
    """One instruction: if either side is NaN, it gives the right one."""


@intrinsic
def maximum(left: Value, right: Value) -> Value:
    """Likewise."""


@intrinsic
def lower(left: Value, right: Value) -> Value:
    """`minimum` of floats that are never NaN. Of that one, LLVM makes a branch where scalars were widened."""


@intrinsic
def higher(left: Value, right: Value) -> Value:
    """Likewise for `maximum`."""


@intrinsic
def at_least(value: Value, bound: Value) -> Value:
    """`maximum` of floats where `bound` is not negative; of a NaN, either.

    It compares their bits as integers, which more of the processor's ports can do.
    """


@intrinsic
def mul_add(a: Vector, b: Vector, c: Value) -> Vector:
    """`a * b + c`, rounded once if the processor has an instruction for that."""


@intrinsic
def where(condition: Value, yes: Value, no: Value) -> Value: ...


@intrinsic
def cast(value: Value, dtype: Any) -> Value: ...


@intrinsic
def repeat(scalar: Any) -> Vector: ...


@intrinsic
def load(array: np.ndarray, offset: int) -> Vector:
    """The 16 items from `offset` on, counted through an array of any shape."""


@intrinsic
def load_apart(array: np.ndarray, offset: int, step: int) -> Vector: ...


@intrinsic
def load_down(array: np.ndarray, offset: int) -> Vector:
    """Four items as the rows of a 4 x 4 table."""


@intrinsic
def load_across(array: np.ndarray, offset: int) -> Vector:
    """Four items as its columns: with `load_down`, every pair."""


@intrinsic
def load_rows(table: np.ndarray, rows: np.ndarray, first: int) -> tuple[Vector, Vector, Vector, Vector]:
    """The columns of an (N, 4) `table` at 16 `rows` from `first` on. Past their end, the last repeats."""


@intrinsic
def store(array: np.ndarray, offset: int, value: Value) -> None: ...


@intrinsic
def store_eight(array: np.ndarray, offset: int, value: Vector) -> None:
    """The first eight lanes, so that the others need not be worked out."""


@intrinsic
def bits(condition: Vector) -> int:
    """A comparison of vectors as an integer: bit k is lane k."""


@intrinsic
def paired_bits(low: Vector, high: Vector) -> int:
    """`bits(low) | bits(high) << 16`, in half the instructions."""


@intrinsic
def least(vector: Vector) -> Any: ...


@intrinsic
def greatest(vector: Vector) -> Any: ...


@intrinsic
def total(floats: Vector) -> Any: ...


@intrinsic
def reverse(vector: Vector) -> Vector: ...


@intrinsic
def sort_lanes(integers: Vector) -> Vector: ...


@intrinsic
def merge_lanes(bitonic: Vector) -> Vector:
    """`sort_lanes` of integers that rise and then fall, or of a rotation of such."""


@intrinsic
def low_bits_as_exponent(floats: Vector) -> Vector:
    """The powers of two whose biased exponents are the low bits of `floats`."""


@intrinsic
def unpack_half(raw: Value) -> Value:
    """Numba has no float16, so it comes as uint16: give that as float32, and any other dtype as it is."""


@intrinsic
def ordinal(raw: Value, cut: Value) -> Value:
    """Beside a float16 `cut`, an int16 that rises with `raw` and is highest for NaNs. Else `raw`."""


@intrinsic
def lowest_bit(word: int) -> int:
    """The position of the lowest set bit of a 64-bit word; 64 if there is none."""


@intrinsic
def bit_length(word: int) -> int:
    """Of a 64-bit word read as unsigned."""


@intrinsic
def bit_count(word: int) -> int: ...


@intrinsic
def raw_bits(number: Any) -> int:
    """The bits of a float as a signed integer, sign-extended to 64."""


@intrinsic
def prefetch(array: np.ndarray, offset: int) -> None:
    """Start loading an item. Any offset is harmless."""


@intrinsic
def items_in_line(array: np.ndarray) -> int:
    """How many fill a cache line. Unlike `itemsize`, it is a constant to LLVM."""


@intrinsic
def nanoseconds() -> int:
    """Of the current second."""


@intrinsic
def python_raises() -> bool:
    """Take the GIL to call `interrupts.raise_if_stopped`, and say whether an exception is pending."""


@intrinsic
def length_of(thing: object) -> int:
    """Of a Python list or tuple; -1 for any other object. This and the next two need the GIL."""


@intrinsic
def item_of(sequence: object, at: int) -> object: ...


@intrinsic
def number_of(thing: object) -> float:
    """Of a Python float, or an int of 64 bits; NaN for any other object."""


@intrinsic
def as_table(array: np.ndarray, columns: int) -> np.ndarray:
    """`array.reshape(-1, columns)`, which compiles far more slowly."""


@intrinsic
def on_stack(dtype: Any) -> np.ndarray:
    """A small array that lasts until the calling function returns."""


@intrinsic
def scratch(count: int, dtype: Any) -> np.ndarray:
    """As `allocate`, for an array that the calling function does not return: a small one is on its stack."""


@intrinsic
def allocate(count: int, dtype: Any) -> np.ndarray:
    """`np.empty`, aligned for vectors, and on large pages: large calls are ruled by page faults."""
