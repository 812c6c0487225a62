"""Validating raw tensors. They are large, so they are copied only if the kernels cannot read them."""

from typing import Any

import numpy as np
from numpy import ndarray

from nonmax._core.arrays import is_tensor, to_numpy
from nonmax._core.errors import InputError
from nonmax._core.validation import FLOAT32, FLOAT64, read_reals
from nonmax.heads._layouts import read_layout
from nonmax.heads._layouts.head import OUTPUT, Shape

FLOAT16, UINT16 = np.dtype(np.float16), np.dtype(np.uint16)
READABLE = {FLOAT32, FLOAT16, FLOAT64, np.dtype(np.int8), np.dtype(np.uint8)}
# All that matters about a tensor but its numbers. The last is whether, in memory, the last two of its three
# axes are the other way round.
Form = tuple[Shape, np.dtype, bool]


def split(output: Any, layout: str) -> Any:
    """The tensors in `output`. A list of arrays is a model's outputs; nested lists are one tensor."""
    if isinstance(output, (list, tuple)) and output:
        if isinstance(output[0], ndarray) or is_tensor(output[0]):
            return output
        if read_layout(layout).tensors != 1 and _axes(output) > 3:
            return output
    if isinstance(output, dict):
        raise InputError(OUTPUT, f"must be a tensor or a list of them, not a dict with the keys {[*output]}")
    return (output,)


def _axes(nested: Any) -> int:
    return 1 + _axes(nested[0]) if isinstance(nested, list | tuple) and nested else np.ndim(nested)


def flatten_all(given: Any) -> tuple[list[np.ndarray], tuple[Form, ...]]:
    """The items of each tensor in the order of memory, and its `Form`.

    Beside a float64 tensor the others become float64 too, which spares compiling for each mixture.
    """
    tensors, forms, doubles = [], [], 0
    for tensor in given:
        array, swapped = tensor if type(tensor) is ndarray else to_numpy(tensor, "output"), False
        shape, dtype = array.shape, array.dtype
        if not ((dtype is FLOAT32 or dtype in READABLE) and array.flags.carray):
            array, swapped = _readable(array)
            dtype = array.dtype
        if dtype is not FLOAT32:
            doubles += dtype.char == "d"
            array = array.view(UINT16) if dtype.char == "e" else array
        tensors.append(array.ravel())
        forms.append((shape, dtype, swapped))
    if doubles:
        tensors = [
            flat.view(form[1]).astype(FLOAT64, copy=False) for flat, form in zip(tensors, forms, strict=True)
        ]
    return tensors, tuple(forms)


def _readable(array: np.ndarray) -> tuple[np.ndarray, bool]:
    if array.dtype not in READABLE or not array.flags.aligned:
        return array.astype(FLOAT16) if array.dtype.char == "e" else read_reals(array, "output"), False
    if array.ndim == 3 and not array.flags.c_contiguous and array.swapaxes(1, 2).flags.c_contiguous:
        return array.swapaxes(1, 2), True
    return array, False
