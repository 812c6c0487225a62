"""Heads with a row for each object, which need no NMS: end-to-end YOLO, DETR and RT-DETR."""

from functools import partial
from math import prod

from nonmax._core.errors import Argument, InputError, Option
from nonmax._cpu.heads.activations import NONE
from nonmax._cpu.heads.decode import Decoded
from nonmax._cpu.heads.select import Scoring
from nonmax._cpu.shapes.corners import CXCYWH, XYXY
from nonmax.heads._layouts import slips
from nonmax.heads._layouts.head import OUTPUT, Blank, Block, Head, Layout, Level, Misfit, Shape
from nonmax.heads._layouts.maps import are_maps, read_prototypes
from nonmax.heads._layouts.options import (
    COCO_KEYPOINTS,
    Options,
    count_classes,
    read_activation,
    read_background,
    read_keypoint_shape,
)
from nonmax.heads._layouts.pyramids import pyramids_of

SCORE, LABEL, EXTRAS = 4, 5, 6  # the columns of a row that has chosen its class
MOST_COLUMNS = 1300  # enough for the classes of LVIS; more are the anchors of another layout


def _labelled(block: Block, box_format: int) -> Head:
    level = Level(block, block, Decoded(box_format))
    return Head([level], Scoring(EXTRAS, 0, objectness=SCORE, label=LABEL), strict=True)


def _fits_end2end(shapes: list[Shape]) -> bool:
    rows, *prototypes = shapes
    return (
        len(rows) == 3 and rows[2] >= EXTRAS + len(prototypes) and len(shapes) <= 2 and are_maps(prototypes)
    )


def _end2end(shapes: list[Shape], options: Options) -> Head:
    block = Block(0, shapes[0][1], shapes[0][2])
    extras = block.channels - EXTRAS
    found = slips.probabilities_for_labels(block) + slips.already_decoded(block, pyramids_of(block.cells))
    oriented = extras == 1 and len(shapes) == 1
    head = _labelled(block, CXCYWH if oriented else XYXY)._replace(oriented=oriented, slips=found)
    if len(shapes) == 2:
        if options.input_size is None:
            raise InputError(
                Argument("layout"), "'end2end' with prototypes needs", Option("input_size", Blank("..."))
            )
        prototypes = read_prototypes(shapes[1], extras, options)
        if prototypes.channels != extras:
            raise Misfit(OUTPUT, f"has {extras} mask coefficients for {prototypes.channels} prototypes")
        return head._replace(prototypes=prototypes)
    if options.keypoint_shape is not None or extras == prod(COCO_KEYPOINTS):
        if prod(shape := read_keypoint_shape(options)) != extras:
            raise InputError(
                Argument("keypoint_shape"), f"is {shape}, but output has {extras} columns after the class"
            )
        return head._replace(keypoint_shape=shape)
    return head


def _fits_pair(shapes: list[Shape]) -> bool:
    return (
        len(shapes) == 2
        and are_maps(shapes, (3,))
        and shapes[0][:2] == shapes[1][:2]
        and 4 in (shapes[0][2], shapes[1][2])
    )


def _pair(shapes: list[Shape], options: Options, softmax: bool) -> Head:
    """If both tensors have four columns, the logits come first, as they do from the models."""
    first, second = (Block(tensor, shape[1], shape[2]) for tensor, shape in enumerate(shapes))
    scores, boxes = (first, second) if second.channels == 4 else (second, first)
    activation = read_activation(options, "softmax" if softmax else "sigmoid", "none")
    background = read_background(options, scores.channels, scores.channels - 1 if softmax else -1)
    scoring = Scoring(0, scores.channels, activation=activation, background=background)
    head = Head([Level(scores, boxes, Decoded(CXCYWH))], scoring, fractions=True, strict=True)
    if options.num_classes not in (None, scores.channels, scores.channels - softmax):
        raise InputError(
            Argument("num_classes"), f"is {options.num_classes}, but output has {scores.channels} logits"
        )
    if options.background is not None:
        return head
    found = [] if softmax else slips.softmax_for_sigmoid(scores, last=True)
    if activation != NONE:
        found += slips.lacks_background(scores) if softmax else slips.has_background(scores, boxes)
    return head._replace(slips=found)


def _fits_rtdetr(shapes: list[Shape]) -> bool:
    return _fits_pair(shapes) or (
        len(shapes) == 1 and len(shapes[0]) == 3 and 4 < shapes[0][2] < MOST_COLUMNS
    )


def _rtdetr(shapes: list[Shape], options: Options) -> Head:
    """Ultralytics gives one tensor: each row has a score and a class, or in older versions every score."""
    if len(shapes) == 2:
        return _pair(shapes, options, softmax=False)
    block = Block(0, shapes[0][1], shapes[0][2])
    if block.channels == EXTRAS and options.num_classes != 2:
        head = _labelled(block, CXCYWH)
        found = slips.probabilities_for_labels(block, Option("num_classes", 2))
    else:
        scoring = Scoring(4, count_classes(block.channels - 4, options))
        head = Head([Level(block, block, Decoded(CXCYWH))], scoring, strict=True)
        found = slips.labels_for_probabilities(block) if block.channels == EXTRAS else []
    found += slips.not_decoded(block) + slips.corners_for_sizes(block)
    found += slips.already_decoded(block, pyramids_of(block.cells))
    read_activation(options, "none")  # one tensor never has logits
    return head._replace(fractions=True, slips=found)


_PAIR, _TAKES = "logits (B, Q, C) and boxes (B, Q, 4)", ("activation", "background")
_Queries = partial(Layout, iou_threshold=None)
LAYOUTS = {
    "end2end": _Queries(
        "(B, K, 6 + extras), with prototypes (B, M, H, W) for masks",
        None,
        _fits_end2end,
        _end2end,
        ("normalized", "keypoint_shape", "channels_last", "mask_format"),
        channel_axis=2,
    ),
    "detr": _Queries(_PAIR, 2, _fits_pair, partial(_pair, softmax=True), _TAKES, resize="stretch"),
    "rtdetr": _Queries(
        f"{_PAIR}, or one (B, Q, 6) or (B, Q, 4 + C)", None, _fits_rtdetr, _rtdetr, _TAKES, resize="stretch"
    ),
}
