"""YOLO heads whose boxes are still relative to the cells of a grid."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from nonmax._core.errors import Argument, InputError, Option
from nonmax._cpu.heads.activations import NONE
from nonmax._cpu.heads.decode import DARKNET, TEXTBOOK, YOLOV5, YOLOX, Cells
from nonmax._cpu.heads.select import Scoring
from nonmax.heads._layouts import slips
from nonmax.heads._layouts.head import OUTPUT, Block, Head, Layout, Level, Map, Misfit, Shape, listed
from nonmax.heads._layouts.maps import are_maps, as_maps, read_maps, strides_of
from nonmax.heads._layouts.options import Options, count_classes, read_activation, read_positives
from nonmax.heads._layouts.pyramids import cell_table, pyramids_at, square_input


def _textbook(shapes: list[Shape], options: Options) -> Head:
    _, rows, columns, *per_cell, channels = shapes[0]
    cell = 1 / max(columns, 1), 1 / max(rows, 1)
    table = cell_table(rows, columns, cell, cell).repeat(prod(per_cell), axis=0)
    block, classes = Block(0, len(table), channels), count_classes(channels - 5, options, least=0)
    levels, activation = [Level(block, block, Cells(TEXTBOOK, table))], read_activation(options, "none")
    return Head(levels, Scoring(5, classes, objectness=0, activation=activation), first_box=1, fractions=True)


def _yolox(shapes: list[Shape], options: Options) -> Head:
    (_, anchors, channels), known = shapes[0], pyramids_at(options.input_size, options.strides)
    pyramid = next((pyramid for pyramid in known if pyramid.anchors == anchors), None)
    if pyramid is None:
        side = square_input(anchors)
        raise Misfit(
            OUTPUT,
            f"of layout 'yolox' at input_size {options.input_size} has the shape "
            f"(B, {known[0].anchors}, 5 + C), not {shapes[0]}",
            *((": if the model's input is square, pass", Option("input_size", side)) if side else ()),
        )
    grids = zip(pyramid.grids, pyramid.strides, strict=True)
    block, table = Block(0, anchors, channels), np.vstack([cell_table(*grid, s, s) for grid, s in grids])
    level, activation = Level(block, block, Cells(YOLOX, table)), read_activation(options, "none", "sigmoid")
    return _anchor_head([level], activation, options)._replace(slips=slips.already_decoded(block, [pyramid]))


def _fits_maps(shapes: list[Shape]) -> bool:
    """The maps must have the same channels, and enough."""
    return are_maps(shapes, (4, 5)) and any(
        len(channels := {one.channels for one in as_maps(shapes, last)}) == 1 and min(channels) >= 6
        for last in (False, True)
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


def _blocks(maps: list[Map], shapes: list[Shape], per_cell: int) -> list[Block]:
    if len({one.channels for one in maps}) > 1:
        raise Misfit(OUTPUT, f"has maps that differ in channels: {listed(shapes)}")
    blocks = []
    for one, shape in zip(maps, shapes, strict=True):
        channels, rest = divmod(one.channels, per_cell)
        if rest or channels < 6 or (len(shape) == 5 and shape[4] != channels):
            raise InputError(OUTPUT, f"with {per_cell} anchors a cell must have maps of {_MAP}, not {shape}")
        block = one.block(per_cell)
        blocks.append(block if len(shape) == 4 else Block(one.tensor, block.groups * block.cells, channels))
    return blocks


def _level(one: Map, block: Block, family: int, tables: list[np.ndarray], activation: int) -> Level:
    """`tables` has one for each anchor of a cell."""
    table = np.stack(tables, int(one.last)).reshape(-1, 6)
    return Level(block, block, Cells(family, table, activation != NONE))


def _anchor_head(levels: list[Level], activation: int, options: Options) -> Head:
    classes = count_classes(levels[0].scores.channels - 5, options)
    return Head(levels, Scoring(5, classes, objectness=4, activation=activation))


def _yolov2(shapes: list[Shape], options: Options) -> Head:
    anchors, activation = _read_anchors(options.anchors, 1)[0], read_activation(options, "softmax", "none")
    any_size = options._replace(input_size=None)  # its boxes are fractions
    (one,), (block,) = read_maps(shapes, any_size, lambda maps: (maps, _blocks(maps, shapes, len(anchors))))
    cell = 1 / one.columns, 1 / one.rows
    tables = [cell_table(one.rows, one.columns, cell, anchor * cell) for anchor in anchors]
    head = _anchor_head([_level(one, block, DARKNET, tables, activation)], activation, options)
    return head._replace(fractions=True)


def _pyramid(shapes: list[Shape], options: Options, family: int) -> Head:
    anchors = _read_anchors(options.anchors, len(shapes))
    activation = read_activation(options, "sigmoid", "none")
    usual = 2 if family == YOLOV5 else 1
    reaches = read_positives(usual if options.scale_xy is None else options.scale_xy, "scale_xy")
    if reaches.shape not in ((), (len(shapes),)):
        raise InputError(
            Argument("scale_xy"), f"must be one number, or one for each of the {len(shapes)} maps"
        )
    maps, blocks, strides = read_maps(
        shapes,
        options,
        lambda maps: (maps, _blocks(maps, shapes, anchors.shape[1]), strides_of(maps, options)),
    )
    # Exports disagree on the order of their maps, but the finest always has the smallest anchors.
    sets = np.empty(len(shapes), int)
    sets[np.argsort(strides, kind="stable")] = anchors.prod(2).sum(1).argsort(kind="stable")
    levels = []
    for one, block, stride, own in zip(maps, blocks, strides, sets, strict=True):
        reach = np.broadcast_to(reaches, len(sets))[own]
        tables = [cell_table(one.rows, one.columns, stride, anchor, reach) for anchor in anchors[own]]
        levels.append(_level(one, block, family, tables, activation))
    return _anchor_head(levels, activation, options)


_MAP = "(B, A * (5 + C), H, W), (B, A, H, W, 5 + C) or the same with channels last"
_MAPS, _NEEDS = f"a list of maps, each {_MAP}", ("anchors", "input_size")
_TAKES = "anchors", "activation", "channels_last"
LAYOUTS = {
    "grid": Layout(
        "(B, H, W, 5 + C) or (B, H, W, A, 5 + C)",
        1,
        lambda shapes: len(shapes[0]) in (4, 5) and shapes[0][-1] >= 5,
        _textbook,
        ("activation",),
    ),
    "yolov2": Layout(_MAP, 1, _fits_maps, _yolov2, _TAKES, ("anchors",)),
    "yolov3": Layout(
        _MAPS, None, _fits_maps, partial(_pyramid, family=DARKNET), (*_TAKES, "strides", "scale_xy"), _NEEDS
    ),
    "yolov5_raw": Layout(
        _MAPS, None, _fits_maps, partial(_pyramid, family=YOLOV5), (*_TAKES, "strides"), _NEEDS
    ),
    "yolox": Layout(
        "(B, N, 5 + C)",
        1,
        lambda shapes: len(shapes[0]) == 3 and shapes[0][2] >= 6,
        _yolox,
        ("activation", "strides"),
        ("input_size",),
        resize="letterbox_top_left",
        channel_axis=2,
    ),
}
