"""Validating raw tensors. They are large, so they are copied only if the kernels cannot read them."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from nonmax._core.arrays import ArrayLike, is_tensor, to_numpy
from nonmax._core.errors import Argument, InputError
from nonmax._core.validation import FLOAT32, FLOAT64, read_reals
from nonmax.heads._layouts import read_layout
from nonmax.heads._layouts.head import Shape

FLOAT16 = np.dtype(np.float16)
READABLE = {FLOAT32, FLOAT16, FLOAT64, np.dtype(np.int8), np.dtype(np.uint8)}


class Form(NamedTuple):
    """All that matters about a tensor but its numbers."""

    shape: Shape
    dtype: np.dtype
    swapped: bool = False  # in memory, the last two of its three axes are the other way round


def split(output: Any, layout: str) -> Any:
    """The tensors in `output`. A list of arrays is a model's outputs; nested lists are one tensor."""
    if not isinstance(output, list | tuple) or not output:
        if isinstance(output, dict):
            raise InputError(
                Argument("output"),
                f"must be a tensor or a list of them, not a dict with the keys {[*output]}",
            )
        return (output,)
    several = isinstance(output[0], np.ndarray) or is_tensor(output[0]) or read_layout(layout).tensors != 1
    return output if several else (output,)


def flatten_all(given: Any) -> tuple[list[np.ndarray], tuple[Any, ...]]:
    """Beside a float64 tensor the others become float64 too, which spares compiling for each mixture."""
    if len(given) == 1:
        flat, form = flatten(given[0])
        return [flat], (form,)
    tensors, forms = zip(*map(flatten, given), strict=True)
    if any(dtype == FLOAT64 for _, dtype, _ in forms):
        return [
            flat.view(form[1]).astype(FLOAT64, copy=False) for flat, form in zip(tensors, forms, strict=True)
        ], forms
    return list(tensors), forms


def flatten(tensor: ArrayLike) -> tuple[np.ndarray, tuple[Shape, np.dtype, bool]]:
    """A tensor's items in the order of memory, and the fields of its `Form`."""
    array, swapped = tensor if type(tensor) is ndarray else to_numpy(tensor, "output"), False
    shape, dtype = array.shape, array.dtype
    if not (dtype in READABLE and array.flags.carray):
        array, swapped = _readable(array)
        dtype = array.dtype
    flat = array.ravel()
    return flat.view(np.uint16) if dtype.char == "e" else flat, (shape, dtype, swapped)


def _readable(array: np.ndarray) -> tuple[np.ndarray, bool]:
    if array.dtype not in READABLE or not array.flags.aligned:
        return array.astype(FLOAT16) if array.dtype.char == "e" else read_reals(array, "output"), False
    if array.ndim == 3 and not array.flags.c_contiguous and array.swapaxes(1, 2).flags.c_contiguous:
        return array.swapaxes(1, 2), True
    return array, False
