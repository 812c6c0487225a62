"""The one door for arguments: each becomes what the kernels expect, or an error that names the cause."""

import operator
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from nonmax._arrays import Array, is_tensor, to_numpy
from nonmax._cpu.screening import MAX_BOXES, to_integers

NO_LIMIT = MAX_BOXES
FLOATS = FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
INT64 = np.dtype(np.int64)
NO_LABELS = np.empty(0, INT64)


def read_choice(value: str, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def read_number(value: Any, name: str) -> float:
    if type(value) is not float and not isinstance(value, Real):
        array = to_numpy(value, name)
        if array.ndim or not _is_real(array.dtype):
            raise ValueError(f"{name} must be one number, not {value!r}")
    if value != value:
        raise ValueError(f"{name} must be a number, not NaN")
    return float(value)


def read_threshold(value: float, name: str = "iou_threshold") -> float:
    threshold = read_number(value, name)
    if not 0 <= threshold <= 1:
        hint = f": for {threshold:g}%, pass {threshold / 100:g}" if 1 < threshold <= 100 else ""
        raise ValueError(f"{name} must be from 0 to 1, not {threshold:g}{hint}")
    return threshold


def read_limit(max_detections: int | None) -> int:
    if max_detections is None:
        return NO_LIMIT
    try:
        limit = operator.index(max_detections)
    except TypeError:
        limit = -1
    if limit < 0:
        raise ValueError(f"max_detections must be a whole number from 0 up, or None, not {max_detections!r}")
    return min(limit, NO_LIMIT)


def read_floor(score_threshold: float | None, scores: Array) -> float:
    """The lowest score that passes `scores >= score_threshold`, which rounds a float to the scores' dtype."""
    if score_threshold is None:
        return -np.inf
    floor = read_number(score_threshold, "score_threshold")
    if is_tensor(scores):
        return float(scores.new_tensor(floor, device="cpu")) if scores.is_floating_point() else floor
    if isinstance(score_threshold, np.generic | np.ndarray):
        return floor
    dtype = to_numpy(scores, "scores").dtype
    with np.errstate(over="ignore"):
        return floor if dtype.kind not in "fV" else float(dtype.type(floor))


def read_reals(value: Array, name: str) -> np.ndarray:
    """As float32 where that loses nothing, else float64; laid out so that one compiled kernel serves."""
    array = to_numpy(value, name)
    if array.ndim and len(array) > MAX_BOXES:
        raise ValueError(f"{name} has {len(array):,} rows, and the limit is {MAX_BOXES:,}")
    if array.dtype in FLOATS and array.flags.carray:
        return array
    if _is_real(array.dtype):
        return array.astype(FLOAT32 if array.itemsize <= 2 or array.dtype.char == "f" else FLOAT64, order="C")
    if array.dtype == object and all(isinstance(item, Real) for item in array.flat):
        return array.astype(FLOAT64, order="C")
    raise ValueError(f"{name} must hold real numbers, not {array.dtype.name}")


def read_column(array: np.ndarray, name: str, count: int) -> np.ndarray:
    if array.shape != (count,):
        hint = f": pass {name}[:, 0]" if array.shape == (count, 1) else ""
        raise ValueError(f"{name} must have shape ({count},), one for each box, not {array.shape}{hint}")
    return array


def read_labels(value: Array, name: str, count: int) -> np.ndarray:
    """int64 codes that are equal where the labels are."""
    labels = read_column(to_numpy(value, name), name, count)
    if labels.dtype == INT64 and labels.flags.carray:
        return labels
    if labels.dtype.kind in "biu":
        return labels.astype(INT64)
    if isinstance(value, list | tuple) and not any(map(is_tensor, value[:1])):
        return _numbered(list(value), name)  # NumPy makes 1 and "1", or two huge integers, equal
    if _is_real(labels.dtype):
        codes = np.empty(count, INT64)
        if to_integers(labels.astype(FLOAT64), codes):
            return codes
    return _numbered(labels.tolist(), name)


def _numbered(labels: list[Any], name: str) -> np.ndarray:
    rule = f"{name} must be integers, whole floats or strings"
    try:
        codes = dict.fromkeys(labels, 0)
    except TypeError as error:
        raise ValueError(f"{rule} ({error})") from None
    for code, label in enumerate(codes):
        if not (isinstance(label, str | bytes) or (isinstance(label, Real) and label % 1 == 0)):
            row = next(row for row, item in enumerate(labels) if item is label)
            raise ValueError(f"{rule}, but row {row} is {label!r}")
        codes[label] = code
    return np.fromiter(map(codes.__getitem__, labels), INT64, len(labels))


def join_labels(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One code for each pair of class and group. Either may be NO_LABELS."""
    if not (len(classes) and len(groups)):
        return classes if len(classes) else groups
    (classes, kinds), (groups, _) = _from_zero(classes), _from_zero(groups)
    groups *= kinds
    groups += classes
    return groups


def _from_zero(codes: np.ndarray) -> tuple[np.ndarray, int]:
    """Equivalent codes under 2**31, and a bound on them."""
    low = codes.min()
    span = int(codes.max()) - int(low) + 1
    return (codes - low, span) if span < 2**31 else (np.unique(codes, return_inverse=True)[1], len(codes))


def _is_real(dtype: np.dtype) -> bool:
    return dtype.kind in "biuf" or (
        dtype.kind == "V" and np.can_cast(dtype, FLOAT64)
    )  # V: ml_dtypes' bfloat16
