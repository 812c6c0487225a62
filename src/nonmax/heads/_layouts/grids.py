"""YOLO heads whose boxes are still relative to the cells of a grid."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from nonmax._core.errors import Argument, InputError
from nonmax._cpu.heads.activations import SIGMOID, SOFTMAX
from nonmax._cpu.heads.decode import DARKNET, TEXTBOOK, YOLOV5, YOLOX, Cells
from nonmax.heads._layouts.head import (
    Block,
    Head,
    Layout,
    Level,
    Options,
    Shape,
    count_classes,
    read_positives,
)

YOLOX_STRIDES = (8, 16, 32, 64)  # the last only in the P6 models


def _cells(rows: int, columns: int, step: Any, size: Any, reach: float = 1.0) -> np.ndarray:
    """The table of `Cells` for a grid, row by row. A centre ranges over `reach` cells."""
    table = np.empty((rows * columns, 6))
    table[:, :2] = (np.indices((rows, columns)).reshape(2, -1)[::-1].T - (reach - 1) / 2) * step
    table[:, 2:4], table[:, 4:] = np.multiply(step, reach), size
    return table


def _textbook(shapes: list[Shape], options: Options) -> Head:
    _, rows, columns, *per_cell, channels = shapes[0]
    cell = 1 / max(columns, 1), 1 / max(rows, 1)
    table = _cells(rows, columns, cell, cell).repeat(prod(per_cell), axis=0)
    block, classes = Block(0, len(table), channels), count_classes(channels - 5, options, least=0)
    return Head([Level(block, block, Cells(TEXTBOOK, table))], 5, classes, objectness=0, fractions=True)


def _yolox(shapes: list[Shape], options: Options) -> Head:
    (_, anchors, channels), (height, width) = shapes[0], options.input_size
    grids = [(-(-height // stride), -(-width // stride), stride) for stride in YOLOX_STRIDES]
    usual, with_p6 = np.cumsum([rows * columns for rows, columns, _ in grids])[-2:]
    if anchors not in (usual, with_p6):
        raise InputError(
            Argument("layout"),
            f"'yolox' at input_size {height, width} has the shape (B, {usual}, 5 + C), not "
            f"{shapes[0]}: is that the model's input size? For boxes that are already decoded, use 'yolov5'",
        )
    table = np.vstack([_cells(rows, columns, stride, stride) for rows, columns, stride in grids])[:anchors]
    block = Block(0, anchors, channels)
    return Head(
        [Level(block, block, Cells(YOLOX, table))], 5, count_classes(channels - 5, options), objectness=4
    )


def _grid_of(shape: Shape) -> Shape:
    return shape[2:4]


def _fits_maps(shapes: list[Shape]) -> bool:
    return all(
        len(shape) in (4, 5) and shape[1 if len(shape) == 4 else 4] >= 6 and 0 not in shape[1:]
        for shape in shapes
    )


def _read_anchors(value: Any, maps: int) -> np.ndarray:
    anchors = read_positives(value, "anchors")
    if anchors.size % (2 * maps) or (anchors.ndim > 2 and anchors.shape[::2] != (maps, 2)):
        raise InputError(
            Argument("anchors"),
            f"must hold the same number of (width, height) pairs for each of the {maps} maps in "
            f"output, not the shape {anchors.shape}",
        )
    return anchors.reshape(maps, -1, 2)


def _map_block(tensor: int, shape: Shape, per_cell: int) -> Block:
    cells = prod(_grid_of(shape))
    if len(shape) == 5 and shape[1] == per_cell:
        return Block(tensor, per_cell * cells, shape[4])
    if len(shape) == 4 and shape[1] % per_cell == 0 and shape[1] // per_cell >= 6:
        return Block(tensor, cells, shape[1] // per_cell, True, per_cell)
    raise InputError(
        f"with {per_cell} anchors a cell, a map must have the shape (B, {per_cell} * (5 + C), H, W) or "
        f"(B, {per_cell}, H, W, 5 + C), not {shape}"
    )


def _stride(shape: Shape, options: Options) -> int:
    (rows, columns), (height, width) = _grid_of(shape), options.input_size
    if height % rows or height * columns != width * rows:
        raise InputError(
            f"a map of {rows} x {columns} cells does not divide input_size {height, width} into squares: "
            "sizes are (height, width), and a map's channels come before its cells"
        )
    return height // rows


def _anchor_head(blocks: list[Block], tables: list[Any], family: int, options: Options) -> Head:
    if len({block.channels for block in blocks}) > 1:
        raise InputError(f"the maps in output differ in channels: {[block.channels for block in blocks]}")
    levels = [Level(b, b, Cells(family, np.vstack(table))) for b, table in zip(blocks, tables, strict=True)]
    return Head(levels, 5, count_classes(blocks[0].channels - 5, options), objectness=4, activation=SIGMOID)


def _yolov2(shapes: list[Shape], options: Options) -> Head:
    anchors, (rows, columns) = _read_anchors(options.anchors, 1)[0], _grid_of(shapes[0])
    cell = 1 / columns, 1 / rows
    table = [_cells(rows, columns, cell, anchor * cell) for anchor in anchors]
    head = _anchor_head([_map_block(0, shapes[0], len(anchors))], [table], DARKNET, options)
    return head._replace(activation=SOFTMAX, fractions=True)


def _pyramid(shapes: list[Shape], options: Options, family: int) -> Head:
    anchors = _read_anchors(options.anchors, len(shapes))
    usual = 2 if family == YOLOV5 else 1
    reaches = read_positives(usual if options.scale_xy is None else options.scale_xy, "scale_xy")
    if reaches.shape not in ((), (len(shapes),)):
        raise InputError(
            Argument("scale_xy"), f"must be one number, or one for each of the {len(shapes)} maps"
        )
    blocks = [_map_block(tensor, shape, anchors.shape[1]) for tensor, shape in enumerate(shapes)]
    strides = [_stride(shape, options) for shape in shapes]
    # Exports disagree on the order of their maps, but the finest always has the smallest anchors.
    sets = np.empty(len(shapes), int)
    sets[np.argsort(strides, kind="stable")] = anchors.prod(2).sum(1).argsort(kind="stable")
    tables = [
        [_cells(shape[2], shape[3], stride, anchor, reach) for anchor in sizes]
        for shape, stride, sizes, reach in zip(
            shapes, strides, anchors[sets], np.broadcast_to(reaches, len(sets))[sets], strict=True
        )
    ]
    return _anchor_head(blocks, tables, family, options)


_MAP = "(B, A * (5 + C), H, W) or (B, A, H, W, 5 + C)"
_MAPS, _NEEDS = f"a list of maps, each {_MAP}", ("anchors", "input_size")
LAYOUTS = {
    "grid": Layout(
        "(B, H, W, 5 + C) or (B, H, W, A, 5 + C)",
        1,
        lambda shapes: len(shapes[0]) in (4, 5) and shapes[0][-1] >= 5,
        _textbook,
    ),
    "yolov2": Layout(_MAP, 1, _fits_maps, _yolov2, ("anchors",), ("anchors",)),
    "yolov3": Layout(
        _MAPS, None, _fits_maps, partial(_pyramid, family=DARKNET), ("anchors", "scale_xy"), _NEEDS
    ),
    "yolov5_raw": Layout(_MAPS, None, _fits_maps, partial(_pyramid, family=YOLOV5), ("anchors",), _NEEDS),
    "yolox": Layout(
        "(B, N, 5 + C)",
        1,
        lambda shapes: len(shapes[0]) == 3 and shapes[0][2] >= 6,
        _yolox,
        (),
        ("input_size",),
    ),
}
