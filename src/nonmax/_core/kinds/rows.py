"""The kinds whose shapes are rows of numbers."""

from collections.abc import Mapping
from operator import length_hint
from typing import Any

import numpy as np

from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import Argument, InputError, Option, Part
from nonmax._core.kinds.kind import Fault, Kind
from nonmax._core.outlines import Outlines
from nonmax._core.validation import FLOAT64, read_reals
from nonmax._cpu.methods.fusion import enclose


class RowKind(Kind):
    """Unless a subclass says otherwise, a row is a low corner and then a high one."""

    def read(self, value: Any, name: str) -> np.ndarray:
        try:
            boxes = read_reals(value, name)
        except InputError as error:
            raise InputError(*error.parts, *_object_hint(value)) from None
        if boxes.shape[1:] == (self.columns,):
            return boxes
        if boxes.shape == (0,) or (self.columns == 8 and boxes.shape[1:] == (4, 2)):
            return boxes.reshape(-1, self.columns)
        wanted = f"must have shape (N, {self.columns}) for {self.box_format!r}, not {boxes.shape}"
        raise InputError(Argument(name), wanted, *_shape_hint(boxes.shape, self.columns, name))

    def fault(self, given: np.ndarray, row: int) -> Fault:
        if not np.isfinite(given[row]).all():
            return "a NaN or infinite number", [f": {given[row].tolist()}"]
        return self.finite_fault(given, row)

    def finite_fault(self, given: np.ndarray, row: int) -> Fault:
        return "a box too large for float64", [f": {given[row].tolist()}"]

    def outlines(self, given: np.ndarray) -> Outlines:
        return Outlines.of_array(self.bounds(given).take([[0, 1], [2, 1], [2, 3], [0, 3]], axis=1))

    def to_table(self, given: np.ndarray) -> np.ndarray:
        """A float64 copy, in a form whose rows can be averaged."""
        return given.astype(FLOAT64)

    def table_shapes(self, table: np.ndarray, metric: str) -> Any:
        """Shapes that can `follow` a table."""
        return self.shapes(table, metric)

    def from_table(self, table: np.ndarray, given: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The rows `kept` of a table that was made from `given`, in its format and dtype."""
        return table.take(kept, axis=0).astype(given.dtype, copy=False)

    def union(self, given: np.ndarray, seeds: np.ndarray, kept: np.ndarray) -> np.ndarray:
        enclose(table := self.to_table(given), seeds)
        return self.from_table(table, given, kept)


def _object_hint(value: Any) -> list[Part]:
    first = next(iter(value), None) if np.iterable(value) and not isinstance(value, Outlines) else None
    if isinstance(first, Mapping) and "counts" in first:
        return [": for run lengths, pass", Option("box_format", "mask")]
    is_ring = isinstance(first, np.ndarray | list) and len(first) > 2 and length_hint(first[0]) == 2
    if is_ring or hasattr(first, "geom_type") or isinstance(value, Outlines):
        return [": for outlines, pass", Option("box_format", "polygon")]
    return []


def _shape_hint(shape: tuple[int, ...], columns: int, name: str) -> list[Part]:
    if shape == (columns,):
        return [f": for a single box, pass [{name}]"]
    if len(shape) == 3 and shape[2] == columns:
        return [": for a batch, join the images and say which is which with groups="]
    if len(shape) in (3, 4) and (shape[-1] == 2 or min(shape[-2:]) > 8):
        other = "polygon" if shape[-1] == 2 else "mask"
        return [f": for {other}s, pass", Option("box_format", other)]
    if len(shape) != 2:
        return []
    turned = [f"; if the boxes are columns, pass {name}.T"] * (shape[0] == columns)
    if shape[1] == 2:
        return [": for points, use point_nms; for intervals, pass", Option("box_format", "interval"), *turned]
    if shape[1] == 3:
        return [": for points, use point_nms", *turned]
    if shape[1] == 7 and columns != 5:  # rotated boxes come with a score and a class
        return [": for lidar boxes, pass", Option("box_format", "cxcyczlwh_rad"), *turned]
    if turned:
        return [f": if the boxes are columns, pass {name}.T"]
    if shape[1] > columns:
        fitting = " or ".join(repr(other) for other, kind in BOX_FORMATS.items() if kind.columns == shape[1])
        return [
            f": pass {name}[:, :{columns}] if scores or classes follow" + (fitting and f", or use {fitting}")
        ]
    return []
