"""YOLO heads whose boxes the model has already decoded: YOLOv5, YOLOv8 and their kin."""

from functools import partial

from nonmax._core.errors import Argument, InputError
from nonmax._cpu.heads.decode import Decoded
from nonmax._cpu.heads.select import Scoring
from nonmax._cpu.shapes.corners import CXCYWH
from nonmax.heads._layouts import slips
from nonmax.heads._layouts.head import QUERIES, Block, Head, Layout, Level, Shape
from nonmax.heads._layouts.maps import are_maps, read_prototypes
from nonmax.heads._layouts.options import Options, count_classes, read_keypoint_shape


def _fits(shapes: list[Shape], axis: int, least: int) -> bool:
    """`axis` holds the channels; a second tensor is the prototypes."""
    output, *prototypes = shapes
    if len(output) != 3 or not are_maps(prototypes):
        return False
    return output[axis] >= least + sum(min(shape[1], shape[3]) for shape in prototypes)


def _head(shapes: list[Shape], options: Options, planar: bool, extras: int | None = None) -> Head:
    """YOLOv8 is `planar`, and has no objectness."""
    channels, anchors = shapes[0][1:] if planar else shapes[0][:0:-1]
    block, first_class = Block(0, anchors, channels, planar), 4 if planar else 5
    classes = count_classes(channels - first_class, options, extras)
    found, few = [], anchors in QUERIES or (not planar and anchors < slips.FEWEST_ANCHORS)
    if few and channels in (6, 6 + (extras or 0)):
        found += slips.labels_for_probabilities(block)
    if not planar and options.num_classes is None:
        found += slips.lacks_objectness(block, classes)
    if planar and options.num_classes != channels - first_class - (extras or 0):  # that leaves it no room
        found += slips.has_objectness(block, classes)
    found += slips.not_decoded(block) + slips.wrong_input_size(block, options, (1,) if planar else (3, 1))
    level, objectness = Level(block, block, Decoded(CXCYWH)), -1 if planar else 4
    return Head([level], Scoring(first_class, classes, objectness), slips=found)


def _segment(shapes: list[Shape], options: Options, planar: bool) -> Head:
    prototypes = read_prototypes(shapes[1], shapes[0][1] - 5 if planar else shapes[0][2] - 6, options)
    return _head(shapes, options, planar, prototypes.channels)._replace(prototypes=prototypes)


def _with_extras(shapes: list[Shape], options: Options, count: int, meaning: str) -> Head:
    head = _head(shapes, options, True, count)
    if options.num_classes is not None:
        return head
    found = slips.classes_for_extras(head.levels[0].scores, 4 + head.scoring.classes, meaning)
    return head._replace(slips=[*head.slips, *found])


def _pose(shapes: list[Shape], options: Options) -> Head:
    points, columns = shape = read_keypoint_shape(options)
    if points * columns >= shapes[0][1] - 4:
        raise InputError(
            Argument("keypoint_shape"),
            f"must be (points, 2 or 3) and leave some of {shapes[0][1] - 4} channels "
            f"for the classes, not {shape}",
        )
    return _with_extras(shapes, options, points * columns, "keypoints")._replace(keypoint_shape=shape)


def _oriented(shapes: list[Shape], options: Options) -> Head:
    return _with_extras(shapes, options, 1, "an angle")._replace(oriented=True)


_TAKES = "normalized", "strides"
_SEGMENT = (*_TAKES, "channels_last", "mask_format"), ("input_size",)
_V5, _V8 = partial(_fits, axis=2, least=6), partial(_fits, axis=1, least=5)
_Rows, _Planes = partial(Layout, channel_axis=2), partial(Layout, channel_axis=1)
LAYOUTS = {
    "yolov5": _Rows("(B, N, 5 + C)", 1, _V5, partial(_head, planar=False), _TAKES),
    "yolov5_seg": _Rows(
        "(B, N, 5 + C + M) and (B, M, H, W)", 2, _V5, partial(_segment, planar=False), *_SEGMENT
    ),
    "yolov8": _Planes("(B, 4 + C, N)", 1, _V8, partial(_head, planar=True), _TAKES),
    "yolov8_seg": _Planes(
        "(B, 4 + C + M, N) and (B, M, H, W)", 2, _V8, partial(_segment, planar=True), *_SEGMENT
    ),
    "yolov8_pose": _Planes(
        "(B, 4 + C + keypoints, N)", 1, partial(_V8, least=7), _pose, (*_TAKES, "keypoint_shape")
    ),
    "yolov8_obb": _Planes("(B, 4 + C + 1, N)", 1, partial(_V8, least=6), _oriented, _TAKES),
}
