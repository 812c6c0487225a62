"""Face detectors with a tensor for each part of each level, and five landmarks: YuNet and SCRFD."""

from functools import partial

import numpy as np

from nonmax._core.errors import InputError, Option
from nonmax._cpu.heads.decode import SIDES, YOLOX, Cells
from nonmax._cpu.heads.select import Scoring
from nonmax.heads._layouts.head import OUTPUT, Blank, Head, Layout, Level, Map, Misfit, Shape
from nonmax.heads._layouts.maps import are_maps, as_maps, read_maps
from nonmax.heads._layouts.options import Options, count_classes, read_activation
from nonmax.heads._layouts.pyramids import Pyramid, cell_table

THREE, FIVE = (8, 16, 32), (8, 16, 32, 64, 128)
# By the number of tensors: the strides, the anchors of a cell, and the channels of an anchor in each part.
Variants = dict[int, tuple[tuple[int, ...], int, list[int]]]
YUNET: Variants = {12: (THREE, 1, [1, 1, 4, 10])}
SCRFD: Variants = {
    6: (THREE, 2, [1, 4]),
    9: (THREE, 2, [1, 4, 10]),
    10: (FIVE, 1, [1, 4]),
    15: (FIVE, 1, [1, 4, 10]),
}


def _from_rows(shapes: list[Shape], per_cell: int) -> list[Map]:
    """Rows of anchors are a map with its channels last, and here with one row."""
    return [
        Map(at, 1, rows // per_cell, width * per_cell, True) for at, (_, rows, width) in enumerate(shapes)
    ]


def _levels(variants: Variants, maps: list[Map]) -> list[list[Map]]:
    """The parts of each level, the finest first; or none if they are not those of the variant."""
    _, per_cell, widths = variants[len(maps)]
    ordered = sorted(maps, key=lambda one: (-one.rows * one.columns, one.channels))
    levels = [ordered[at : at + len(widths)] for at in range(0, len(maps), len(widths))]
    wanted = [width * per_cell for width in widths]
    sound = all(
        [one.channels for one in parts] == wanted and len({one[1:3] for one in parts}) == 1
        for parts in levels
    )
    return levels if sound else []


def _fits(variants: Variants, shapes: list[Shape]) -> bool:
    if len(shapes) not in variants:
        return False
    if are_maps(shapes, (3,)):
        per_cell = variants[len(shapes)][1]
        return not any(shape[1] % per_cell for shape in shapes) and bool(
            _levels(variants, _from_rows(shapes, per_cell))
        )
    return are_maps(shapes) and any(_levels(variants, as_maps(shapes, last)) for last in (False, True))


def _read(variants: Variants, pyramid: Pyramid, maps: list[Map], flat: bool = False) -> list[list[Map]]:
    if not (levels := _levels(variants, maps)):
        raise Misfit(OUTPUT, "does not have the same parts for each level")
    found = [parts[0][1:3] for parts in levels]
    if found != [(1, rows * columns) if flat else (rows, columns) for rows, columns in pyramid.grids]:
        cells, (rows, columns) = found[0][0] * found[0][1], pyramid.grids[0]
        raise InputError(
            OUTPUT,
            f"has {cells} cells in its finest level, not the {rows} x {columns} of input_size",
            f"{pyramid.size}: pass the model's",
            Option("input_size", Blank("(height, width)")),
        )
    return levels


def _head(variants: Variants, shapes: list[Shape], options: Options) -> Head:
    strides, per_cell, widths = variants[len(shapes)]
    pyramid, yunet = Pyramid(options.input_size, strides, per_cell), variants is YUNET
    read = partial(_read, variants, pyramid)
    parts = (
        read(_from_rows(shapes, per_cell), True) if len(shapes[0]) == 3 else read_maps(shapes, options, read)
    )
    levels = []
    for maps, grid, stride in zip(parts, pyramid.grids, strides, strict=True):
        blocks = [one.block(per_cell) for one in maps]
        table = np.stack([cell_table(*grid, stride, stride)] * per_cell, int(maps[0].last)).reshape(-1, 6)
        scores, objectness = blocks[0], blocks[1] if yunet else None
        coding, landmarks = Cells(YOLOX if yunet else SIDES, table), blocks[-1] if 10 in widths else None
        levels.append(Level(scores, blocks[widths.index(4)], coding, objectness, landmarks))
    activation = read_activation(options, "none", "sigmoid")
    scoring = Scoring(0, count_classes(1, options), 0 if yunet else -1, activation, geometric=yunet)
    return Head(levels, scoring, keypoint_shape=(5, 2) if 10 in widths else None)


def _layout(expected: str, variants: Variants, iou_threshold: float) -> Layout:
    return Layout(
        expected,
        None,
        partial(_fits, variants),
        partial(_head, variants),
        ("activation", "channels_last"),
        ("input_size",),
        "letterbox_top_left",
        iou_threshold,
        batchless=True,
    )


LAYOUTS = {
    "yunet": _layout("for each of 3 levels (B, N, 1) twice, (B, N, 4) and (B, N, 10)", YUNET, 0.3),
    "scrfd": _layout("for each of 3 or 5 levels (B, N, 1), (B, N, 4) and perhaps (B, N, 10)", SCRFD, 0.4),
}
