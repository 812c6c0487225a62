"""Labels of any kind as int64 codes that are equal where the labels are."""

from numbers import Real
from typing import Any

import numpy as np

from nonmax._core.arrays import ArrayLike, is_tensor, to_numpy
from nonmax._core.errors import Argument, InputError, Row
from nonmax._core.validation import FLOAT64, is_real, read_column
from nonmax._cpu.engine.checks import to_integers
from nonmax._cpu.engine.rank import group_by_label, number_labels, paired

INT64 = np.dtype(np.int64)
NO_LABELS = np.empty(0, INT64)


def read_labels(value: ArrayLike, name: str, count: int) -> np.ndarray:
    labels = read_column(to_numpy(value, name), name, count)
    if labels.dtype == INT64 and labels.flags.carray:
        return labels
    if labels.dtype.kind in "biu":
        return labels.astype(INT64)
    if _is_plain_list(value):
        return _numbered(value, name)  # NumPy makes 1 and "1", or two huge integers, equal
    if is_real(labels.dtype):
        codes = np.empty(count, INT64)
        if to_integers(labels.astype(FLOAT64), codes):
            return codes
    return _numbered(labels.tolist(), name)


def factorize(value: Any, name: str, count: int) -> tuple[np.ndarray, list[Any]]:
    """Codes from 0 up, and the label that each stands for."""
    codes, firsts = number_labels(read_labels(value, name, count))
    if _is_plain_list(value):
        return codes, [value[row] for row in firsts]
    return codes, to_numpy(value, name)[firsts].tolist()


def join_labels(classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One code for each pair of codes. Either may be NO_LABELS."""
    if not (len(classes) and len(groups)):
        return classes if len(classes) else groups
    return paired(classes, groups)


def places_within(labels: np.ndarray) -> np.ndarray:
    """For each row, how many before it have its label."""
    rows, _, edges = group_by_label(labels, np.arange(len(labels), dtype=np.uint32))
    places = np.empty(len(labels), np.int64)
    places[rows] = np.arange(len(labels)) - np.repeat(edges[:-1], np.diff(edges))
    return places


def _is_plain_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and not any(map(is_tensor, value[:1]))


def _numbered(labels: Any, name: str) -> np.ndarray:
    rule = "must be integers, whole floats or strings"
    try:
        codes = dict.fromkeys(labels, 0)
    except TypeError as error:
        raise InputError(Argument(name), f"{rule} ({error})") from None
    for code, label in enumerate(codes):
        if not (isinstance(label, str | bytes) or (isinstance(label, Real) and label % 1 == 0)):
            row = next(row for row, item in enumerate(labels) if item is label)
            raise InputError(Argument(name), f"{rule}, but has {label!r}", Row(row))
        codes[label] = code
    return np.fromiter(map(codes.__getitem__, labels), INT64, len(labels))
