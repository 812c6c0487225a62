"""YOLO heads whose boxes the model has already decoded: YOLOv5, YOLOv8 and their kin."""

from functools import partial

from nonmax._core.errors import Argument, InputError
from nonmax._cpu.heads.decode import Decoded
from nonmax._cpu.shapes.corners import CXCYWH
from nonmax.heads._layouts.head import Block, Head, Layout, Level, Options, Shape, count_classes, read_pair

COCO_KEYPOINTS = (17, 3)


def _fits(shapes: list[Shape], axis: int, least: int) -> bool:
    """`axis` holds the channels; a second tensor is the prototypes."""
    output, *prototypes = shapes
    if any(len(shape) != 4 or 0 in shape[1:] for shape in prototypes):
        return False
    return len(output) == 3 and output[axis] >= least + sum(shape[1] for shape in prototypes)


def _head(shapes: list[Shape], options: Options, planar: bool, extras: int | None = None) -> Head:
    channels, anchors = shapes[0][1:] if planar else shapes[0][:0:-1]
    block, first_class = Block(0, anchors, channels, planar), 4 if planar else 5
    classes = count_classes(channels - first_class, options, extras)
    return Head([Level(block, block, Decoded(CXCYWH))], first_class, classes, objectness=-1 if planar else 4)


def _segment(shapes: list[Shape], options: Options, planar: bool) -> Head:
    _, count, height, width = shapes[1]
    return _head(shapes, options, planar, count)._replace(prototypes=Block(1, height * width, count, True))


def _pose(shapes: list[Shape], options: Options) -> Head:
    given = COCO_KEYPOINTS if options.keypoint_shape is None else options.keypoint_shape
    points, columns = read_pair(given, "keypoint_shape", "(points, 2 or 3)")
    if columns not in (2, 3) or points * columns >= shapes[0][1] - 4:
        raise InputError(
            Argument("keypoint_shape"),
            f"must be (points, 2 or 3) and leave some of {shapes[0][1] - 4} channels "
            f"for the classes, not {given}",
        )
    return _head(shapes, options, True, points * columns)._replace(keypoint_shape=(points, columns))


def _oriented(shapes: list[Shape], options: Options) -> Head:
    return _head(shapes, options, True, 1)._replace(oriented=True)


_V5, _V8 = partial(_fits, axis=2, least=6), partial(_fits, axis=1, least=5)
_TAKES, _SIZE = ("normalized",), ("input_size",)
LAYOUTS = {
    "yolov5": Layout("(B, N, 5 + C)", 1, _V5, partial(_head, planar=False), _TAKES),
    "yolov5_seg": Layout(
        "(B, N, 5 + C + M) and (B, M, H, W)", 2, _V5, partial(_segment, planar=False), _TAKES, _SIZE
    ),
    "yolov8": Layout("(B, 4 + C, N)", 1, _V8, partial(_head, planar=True), _TAKES),
    "yolov8_seg": Layout(
        "(B, 4 + C + M, N) and (B, M, H, W)", 2, _V8, partial(_segment, planar=True), _TAKES, _SIZE
    ),
    "yolov8_pose": Layout(
        "(B, 4 + C + keypoints, N)", 1, partial(_fits, axis=1, least=7), _pose, (*_TAKES, "keypoint_shape")
    ),
    "yolov8_obb": Layout("(B, 4 + C + 1, N)", 1, partial(_fits, axis=1, least=6), _oriented, _TAKES),
}
