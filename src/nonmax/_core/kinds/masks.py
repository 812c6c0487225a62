"""Masks: an (N, H, W) array, or an array of objects, which are COCO's run lengths or (H, W) arrays."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from nonmax._core.arrays import to_numpy
from nonmax._core.errors import Argument, InputError, Option, Part, Row
from nonmax._core.kinds import run_lengths
from nonmax._core.kinds.kind import Fault, Kind, as_objects, members_of
from nonmax._core.threads import parallel_map, slices
from nonmax._cpu.shapes.masks import WORD, Masks, pack_masks
from nonmax._cpu.shapes.runs import Runs

PIXELS_A_TASK = 1 << 21
SOFT: Fault = "values other than 0 and 1", [": for probabilities, pass masks > 0.5"]


class Mask(Kind):
    def read(self, value: Any, name: str) -> np.ndarray:
        if isinstance(value, Mapping):
            raise InputError(Argument(name), f"must be a list of masks: for a single one, pass [{name}]")
        if isinstance(value, list | tuple) and any(isinstance(item, Mapping) for item in value):
            return as_objects(value)
        try:
            masks = to_numpy(value, name)
        except InputError as error:
            if error.row is not None:
                raise
            return as_objects(value)  # of several sizes
        if masks.dtype == object and masks.ndim == 1:
            return masks
        if masks.shape == (0,):
            return masks.reshape(0, 0, 0)
        if masks.ndim == 4 and masks.shape[1] == 1:
            masks = masks[:, 0]
        if masks.ndim != 3 or masks.dtype.kind not in "biuf":
            wanted = "must be (N, H, W) booleans or numbers, or a list of COCO run lengths"
            raise InputError(Argument(name), f"{wanted}, not {masks.shape} of {masks.dtype.name}")
        if isinstance(value, list) and masks.shape[1] == 1 and masks.shape[2] >= 6 and masks.max() > 1:
            return as_objects(value)  # COCO's polygons, all of one length: each is then refused as such
        return masks

    def shapes(self, given: np.ndarray, metric: str = "iou") -> Masks | Runs:
        return _packed(given) if given.ndim == 3 else run_lengths.to_runs(given)

    def fault(self, given: np.ndarray, row: int) -> Fault:
        return SOFT if given.ndim == 3 else run_lengths.fault(given[row]) or SOFT

    def check_together(
        self, given: np.ndarray, shapes: Any, rows: np.ndarray, groups: np.ndarray, name: str
    ) -> None:
        if given.ndim == 3 or ((sizes := shapes.sizes[rows]) == sizes[:1]).all():
            return
        _, first, codes = np.unique(
            groups[rows] if len(groups) else 0 * rows, return_index=True, return_inverse=True
        )
        if (differs := (sizes != sizes[first[codes]]).any(axis=1)).any():
            at = differs.argmax()
            (height, width), (other_height, other_width) = sizes[at], sizes[first[codes[at]]]
            beside = f", beside one of {other_height} x {other_width}: the masks of one image have one size"
            hint: list[Part] = ["; to say which image each is of, pass", Option("groups")]
            fault = f"has a mask of {height} x {width}"
            raise InputError(Argument(name), fault, Row(rows[at]), beside, *([] if len(groups) else hint))

    def joined(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if first.shape[1:] != second.shape[1:]:
            first, second = as_objects(first), as_objects(second)
        elif first.dtype != second.dtype:  # a 255 must not become a float, which has to be 0 or 1
            first, second = (masks != 0 if masks.dtype.kind in "iu" else masks for masks in (first, second))
        return np.concatenate([first, second])

    def union(self, given: np.ndarray, seeds: np.ndarray, kept: np.ndarray) -> np.ndarray:
        clusters = members_of(seeds, kept)
        if given.ndim == 1:
            union = partial(run_lengths.union, run_lengths.to_runs(given))
            return as_objects([*map(union, clusters, given[kept])])
        united = np.zeros((len(kept), *given.shape[1:]), bool)
        for pixels, rows in zip(united, clusters, strict=True):
            for row in rows:
                np.logical_or(pixels, given[row], out=pixels)
        return united


def _packed(masks: np.ndarray) -> Masks:
    count, height, width = masks.shape
    packed = Masks(
        np.zeros((count, 4)), np.zeros((count, height, -(-width // WORD)), np.int64), np.zeros(count)
    )

    def pack(part: slice) -> None:
        pixels = masks[part] if masks.itemsize == 1 else masks[part] != 0
        pack_masks(np.ascontiguousarray(pixels).view(np.uint8), Masks(*(array[part] for array in packed)))
        if masks.dtype.kind == "f":
            packed.bounds[part][(pixels != masks[part]).any(axis=(1, 2))] = np.nan

    parallel_map(pack, slices(count, PIXELS_A_TASK // (height * width + 1) + 1))
    return packed
