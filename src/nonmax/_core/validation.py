"""Each argument becomes what the kernels expect, or an error that names the cause."""

import operator
import sys
from collections.abc import Collection
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy import ndarray

from nonmax._core.arrays import ArrayLike, is_tensor, to_numpy
from nonmax._core.errors import Argument, InputError
from nonmax._cpu.engine.checks import MAX_BOXES
from nonmax._cpu.lists import flattened

NO_LIMIT = MAX_BOXES
WIDEST_ROW = 8  # of any box format
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
FLOATS = {FLOAT32, FLOAT64}


def read_choice(value: str, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(Argument(name), f"must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def read_number(value: Any, name: str) -> float:
    if type(value) is not float and not isinstance(value, Real):
        array = to_numpy(value, name)
        if array.ndim or not is_real(array.dtype):
            raise InputError(Argument(name), f"must be one number, not {value!r}")
    if value != value:
        raise InputError(Argument(name), "must be a number, not NaN")
    return float(value)


def read_threshold(value: float, name: str = "iou_threshold") -> float:
    threshold = value if type(value) is float and value == value else read_number(value, name)
    if not 0 <= threshold <= 1:
        hint = f": for {threshold:g}%, pass {threshold / 100:g}" if 1 < threshold <= 100 else ""
        raise InputError(Argument(name), f"must be from 0 to 1, not {threshold:g}{hint}")
    return threshold


def read_limit(max_detections: int | None) -> int:
    if max_detections is None:
        return NO_LIMIT
    try:
        limit = operator.index(max_detections)
    except TypeError:
        limit = -1
    if limit < 0:
        raise InputError(
            Argument("max_detections"), f"must be a whole number from 0 up, or None, not {max_detections!r}"
        )
    return min(limit, NO_LIMIT)


def read_score_threshold(score_threshold: float | None, scores: Any) -> float:
    """The lowest score that passes `scores >= score_threshold`, which rounds a float to the scores' dtype."""
    if score_threshold is None:
        return -np.inf
    if type(score_threshold) is float and type(scores) is np.ndarray:
        return _rounded(score_threshold, scores.dtype)
    number = read_number(score_threshold, "score_threshold")
    if type(scores) is not np.ndarray and is_tensor(scores):
        return _rounded_by_torch(number, scores.dtype)
    if isinstance(score_threshold, (np.generic, np.ndarray)):
        return number
    return _rounded(number, to_numpy(scores, "scores").dtype)


@lru_cache
def _rounded(score_threshold: float, dtype: np.dtype) -> float:
    number = read_number(score_threshold, "score_threshold")
    with np.errstate(over="ignore"):
        return float(dtype.type(number)) if dtype.kind in "fV" else number


@lru_cache
def _rounded_by_torch(number: float, dtype: Any) -> float:
    torch = sys.modules["torch"]
    return float(torch.tensor(number, dtype=dtype, device="cpu")) if dtype.is_floating_point else number


def read_reals(value: ArrayLike | float, name: str) -> np.ndarray:
    """As float32 where that loses nothing, else float64; laid out so that one compiled kernel serves."""
    array = value if type(value) is ndarray else _to_array(value, name)
    if array.size > MAX_BOXES and len(array) > MAX_BOXES:
        raise InputError(Argument(name), f"has {len(array):,} rows, and the limit is {MAX_BOXES:,}")
    if array.dtype in FLOATS and array.flags.carray:
        return array
    if is_real(array.dtype):
        return _copied(array, FLOAT32 if array.itemsize <= 2 or array.dtype.char == "f" else FLOAT64)
    if array.dtype == object and all(isinstance(item, Real) for item in array.flat):
        return array.astype(FLOAT64, order="C")
    raise InputError(Argument(name), f"must hold real numbers, not {array.dtype.name}")


def _to_array(value: Any, name: str) -> np.ndarray:
    if type(value) is list and value:
        width = len(value[0]) if type(value[0]) in (list, tuple) else 0
        if width <= WIDEST_ROW and (numbers := flattened(value, width)) is not None:
            return numbers.reshape(-1, width) if width else numbers
    return to_numpy(value, name)


def _copied(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """NumPy copies a row at a time, which is slow for short rows that lie apart, as `np.argwhere`'s do."""
    if array.size < 4096 or array.ndim != 2 or array.shape[1] > 4 or not array.flags.fnc:
        return array.astype(dtype, order="C")
    return np.stack(tuple(array.T), axis=1, out=np.empty(array.shape, dtype), casting="unsafe")


def read_column(array: np.ndarray, name: str, count: int) -> np.ndarray:
    if array.shape != (count,):
        hint = f": pass {name}[:, 0]" if array.shape == (count, 1) else ""
        raise InputError(
            Argument(name), f"must have shape ({count},), one for each box, not {array.shape}{hint}"
        )
    return array


def is_real(dtype: np.dtype) -> bool:
    """The kind "V" may be ml_dtypes' bfloat16."""
    return dtype.kind in "biuf" or (dtype.kind == "V" and np.can_cast(dtype, FLOAT64))
